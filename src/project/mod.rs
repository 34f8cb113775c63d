//! `gpustore.toml`: a project's profiles and tasks.

pub mod edit;
mod requirements;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use toml::Spanned;

use crate::common::commas;
use crate::common::config::OneOrMany;
use crate::common::error::{nearest, refuse};
use crate::common::files::parse_versioned;
use crate::common::formats::{ProjectFormat, Versioned};
use crate::common::names::{Name, RelPath, Variable};
use crate::host::Platform;
use crate::spec::arch::Archs;
use crate::spec::version::Version;
use crate::spec::{Request, Spec, Term};
use requirements::Requirements;

/// The project file's name.
pub const FILE: &str = "gpustore.toml";
/// The profile that commands use when none is named.
pub const DEFAULT_PROFILE: &str = "default";
const MAX_PROFILES: usize = 256;

/// Variables as a user writes them.
pub type Variables = BTreeMap<Variable, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "format")]
    _format: ProjectFormat,
    platforms: Option<BTreeSet<Platform>>,
    #[serde(default)]
    profiles: BTreeMap<Name, Spanned<ProfileTable>>,
    #[serde(default)]
    tasks: BTreeMap<Name, Task>,
    #[serde(default)]
    mirrors: BTreeMap<String, OneOrMany>,
    #[serde(default)]
    caches: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProfileTable {
    spec: Option<Spec>,
    #[serde(default)]
    arch: Archs,
    #[serde(default)]
    slim: bool,
    driver: Option<Version>,
    /// A file of Python requirements, each pinned by its hash.
    requirements: Option<RelPath>,
    #[serde(default)]
    env: Variables,
    /// Versions by package; each combination is a profile.
    #[serde(default)]
    matrix: BTreeMap<Name, Vec<String>>,
}

impl Versioned for File {
    type Format = ProjectFormat;
}

impl ProfileTable {
    fn expand(&self, name: &Name, root: &Path) -> Result<Vec<(Name, ProjectProfile)>> {
        let requirements = self.requirements.as_ref().map(|path| Rc::new(Requirements::at(root.join(path))));
        let mut cells = vec![(name.to_string(), self.spec.as_ref().map_or(Vec::new(), |spec| spec.terms().to_vec()))];
        for (package, versions) in &self.matrix {
            ensure!(!versions.is_empty(), "the matrix lists no version of `{package}`");
            ensure!(
                cells.len() * versions.len() <= MAX_PROFILES,
                "the matrix has more than {MAX_PROFILES} combinations"
            );
            let terms =
                versions.iter().map(|version| format!("{package}-{version}").parse()).collect::<Result<Vec<Term>>>()?;
            ensure!(
                terms.iter().all(|term| term.version.is_some()),
                "each matrix entry of `{package}` must start with a version"
            );
            let extend = |(name, others): &(String, Vec<Term>), term: &Term| {
                let others = others.iter().filter(|other| other.name != term.name).chain([term]);
                (format!("{name}-{}{}", term.name, commas(&term.version)), others.cloned().collect())
            };
            cells = cells.iter().flat_map(|cell| terms.iter().map(|term| extend(cell, term))).collect();
        }
        let declare = |(name, terms): (String, Vec<Term>)| {
            let spec = Spec::new(terms).context("it has no `spec`")?;
            let request =
                Request { arch: self.arch.clone(), slim: self.slim, driver: self.driver.clone(), ..spec.into() };
            Ok((name.parse()?, ProjectProfile { request, env: self.env.clone(), requirements: requirements.clone() }))
        };
        cells.into_iter().map(declare).collect()
    }
}

/// A profile as a project declares it.
#[derive(Clone, Debug)]
pub struct ProjectProfile {
    /// Its packages, without the Python requirements.
    pub request: Request,
    /// Its further variables.
    pub env: Variables,
    requirements: Option<Rc<Requirements>>,
}

impl ProjectProfile {
    /// Its packages, with the Python requirements.
    pub fn whole_request(&self) -> Result<Request> {
        let mut request = self.request.clone();
        if let Some(file) = &self.requirements {
            request.requirements = Some(file.text()?.to_owned());
        }
        Ok(request)
    }
}

/// A declared, cached build.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// The profile it runs in.
    pub profile: Option<Name>,
    /// The files, folders and patterns that it can see.
    pub inputs: Vec<RelPath>,
    /// A bash command.
    pub run: String,
    /// The files, folders and patterns that it makes.
    pub outputs: Vec<RelPath>,
    /// Its further variables.
    #[serde(default)]
    pub env: Variables,
}

/// A project file, read and checked.
pub struct Project {
    /// The folder that holds it.
    pub root: PathBuf,
    /// The file as it was saved.
    pub text: String,
    /// The platforms to lock for.
    pub platforms: BTreeSet<Platform>,
    /// Its profiles, with matrices expanded.
    pub profiles: BTreeMap<Name, ProjectProfile>,
    /// Its tasks.
    pub tasks: BTreeMap<Name, Task>,
    /// Its mirrors.
    pub mirrors: BTreeMap<String, OneOrMany>,
    /// Its binary caches.
    pub caches: Vec<String>,
}

impl Project {
    /// Reads `text` as the project file of `root`.
    pub fn parse(root: &Path, text: String) -> Result<Self> {
        let path = root.join(FILE);
        let file: File = parse_versioned(&text, &path)?;
        let mut profiles = BTreeMap::new();
        for (name, table) in &file.profiles {
            let line = || {
                text.replace("\r\n", "\n").bytes().take(table.span().start).filter(|byte| *byte == b'\n').count() + 1
            };
            let place = || format!("cannot read the profile `{name}` at line {} of `{}`", line(), path.display());
            for (name, declared) in table.get_ref().expand(name, root).with_context(place)? {
                ensure!(profiles.insert(name.clone(), declared).is_none(), "{}: `{name}` is declared twice", place());
                ensure!(
                    profiles.len() <= MAX_PROFILES,
                    "{}: a project may have at most {MAX_PROFILES} profiles",
                    place()
                );
            }
        }
        let platforms = file.platforms.unwrap_or_else(|| [Platform::X86_64].into());
        Ok(Self {
            root: root.into(),
            text,
            platforms,
            profiles,
            tasks: file.tasks,
            mirrors: file.mirrors,
            caches: file.caches,
        })
    }

    /// The profile called `name`; with no name, `default` or the only one.
    pub fn profile(&self, name: Option<&Name>) -> Result<(&Name, &ProjectProfile)> {
        match (name, self.profiles.first_key_value()) {
            (None, Some(only)) if self.profiles.len() == 1 => Ok(only),
            _ => pick("profile", &self.profiles, name.map_or(DEFAULT_PROFILE, |name| name), "-p"),
        }
    }

    /// The task called `name`.
    pub fn task(&self, name: &Name) -> Result<&Task> {
        Ok(pick("task", &self.tasks, name, "--task")?.1)
    }
}

fn pick<'a, T>(kind: &str, all: &'a BTreeMap<Name, T>, name: &str, flag: &str) -> Result<(&'a Name, &'a T)> {
    if let Some(found) = all.get_key_value(name) {
        return Ok(found);
    }
    let message = format!("`{FILE}` has no {kind} `{name}`");
    match nearest(name, all.keys().map(|name| &**name)) {
        _ if all.is_empty() => refuse!("{message}"; "declare it under `[{kind}s.{name}]`"),
        Some(near) => refuse!("{message}"; "did you mean `{flag} {near}`? It has {}", commas(all.keys())),
        None => refuse!("{message}"; "pick one with `{flag}`: {}", commas(all.keys())),
    }
}
