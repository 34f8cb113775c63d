//! Terms that name any package of conda-forge. Together they become one package, solved against the rest of the plan.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::plan::{Object, Package};
use crate::catalog::manifest::Role;
use crate::catalog::source::{Layout, Location, Source};
use crate::common::error::refuse;
use crate::common::names::{Name, RelPath};
use crate::common::{fill, globs, is_default};
use crate::host::Platform;
use crate::spec::Term;

/// The package that they become.
pub const PACKAGE: &str = "conda-forge";

/// What `manifests/data/conda-terms.toml` says.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Table {
    never: Vec<String>,
    shared: Vec<String>,
    no_newer: Vec<String>,
    skip: Vec<String>,
    skip_unless_named: BTreeMap<String, Vec<String>>,
    beside: BTreeMap<Name, Beside>,
}

/// What a package of the catalog means to the solver.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Beside {
    constraints: Vec<String>,
    assumed: Vec<String>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../manifests/data/conda-terms.toml")).expect("conda-terms.toml is valid")
});

/// All that a solution depends on, besides the channel's index.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    /// The terms, in order of name.
    pub terms: Vec<Term>,
    /// Conda specs that hold for whichever of their packages is in the solution.
    #[serde(skip_serializing_if = "is_default")]
    pub constraints: Vec<String>,
    /// Virtual packages besides those of every machine, as `NAME VERSION`.
    #[serde(skip_serializing_if = "is_default")]
    pub assumed: Vec<String>,
    /// Packages that the profile has already.
    #[serde(skip_serializing_if = "is_default")]
    pub provided: Vec<String>,
}

/// The archives that answer a question, by package name.
pub type Solution = BTreeMap<RelPath, Source>;

/// Whatever has the channel's index.
pub trait Solve {
    /// Answers `question`, with as many of the archives `previous` as still fit.
    fn solve(&self, platform: Platform, question: &Question, previous: &Solution) -> Result<Solution>;
}

impl Question {
    /// What `terms` ask beside `packages`.
    pub fn new(mut terms: Vec<Term>, packages: &[Package]) -> Result<Self> {
        let never = globs(&TABLE.never)?;
        if let Some(term) = terms.iter().find(|term| never.is_match(&term.name)) {
            refuse!(
                "`{term}` would be a second compiler or toolkit";
                "name the profile's own, as in `+gcc-13`, `+gfortran` or `cuda-12.9:default,cufile`"
            );
        }
        terms.sort_by(|a, b| a.name.cmp(&b.name));
        let mut question = Self { terms, ..Self::default() };
        let shared = globs(&TABLE.shared)?;
        for package in packages {
            let with_version =
                |text: &String| fill(text, |name| (name == "series").then(|| package.version.fields(2).to_owned()));
            if let Some(beside) = TABLE.beside.get(&package.name) {
                question.constraints.extend(beside.constraints.iter().map(with_version));
                question.assumed.extend(beside.assumed.iter().map(with_version));
            }
            for Object { name, source, .. } in &package.objects {
                if package.role <= Role::Library && shared.is_match(name) {
                    question.provided.push(name.to_string());
                }
                if package.role == Role::Compiler && TABLE.no_newer.iter().any(|it| **it == **name) {
                    question.constraints.extend(source.version.iter().map(|version| format!("{name} <={version}")));
                }
            }
        }
        Ok(question)
    }

    /// Patterns of the packages that the solution leaves to the profile, with all that only they need.
    pub fn left_out(&self) -> impl Iterator<Item = &String> {
        TABLE.never.iter().chain(&self.provided)
    }

    /// Whether one of the terms names the package `name`.
    pub fn names(&self, name: &str) -> bool {
        self.terms.iter().any(|term| *term.name == *name)
    }

    /// The store objects of `solution`.
    pub fn objects(&self, solution: Solution) -> Result<Vec<Object>> {
        let python = solution.get("python").and_then(|python| python.version.as_deref()?.parse().ok());
        let modules =
            python.map(|it: crate::spec::version::Version| format!("lib/python{}/site-packages", it.fields(2)));
        let mut objects = Vec::new();
        for (name, source) in solution {
            let mut layout = Layout { skip: TABLE.skip.clone(), ..Layout::default() };
            layout.skip.extend(
                TABLE.skip_unless_named.get(&*name).filter(|_| !self.names(&name)).cloned().unwrap_or_default(),
            );
            let is_for_any_python = matches!(&source.from, Location::Origin(_, path) if path.contains("/noarch/"));
            if let Some(modules) = modules.as_ref().filter(|_| is_for_any_python) {
                layout.moves.insert("site-packages".parse()?, modules.parse()?);
                layout.moves.insert("python-scripts".parse()?, "bin".parse()?);
            }
            objects.push(Object { name, source, layout });
        }
        Ok(objects)
    }
}

impl Package {
    /// Its archives, as the solution that they were.
    pub fn solution(&self) -> Solution {
        self.objects.iter().map(|object| (object.name.clone(), object.source.clone())).collect()
    }
}
