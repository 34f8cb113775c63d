//! The result of resolving: everything needed to build a profile, without the catalog.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::conda::Question;
use super::key::Inputs;
use crate::catalog::manifest::{Fits, Role, Setup, Stub};
use crate::catalog::source::{Layout, Source};
use crate::common::is_default;
use crate::common::names::{Id, Name, RelPath};
use crate::host::Platform;
use crate::spec::Request;
use crate::spec::arch::Archs;
use crate::spec::version::Version;

/// The package that a profile's Python requirements become.
pub const REQUIREMENTS: &str = "requirements";

/// The packages of one profile on one platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// The platform.
    pub platform: Platform,
    /// The packages, by role and then by name.
    pub packages: Vec<Package>,
}

impl Plan {
    /// The packages that have `role`.
    pub fn in_role(&self, role: Role) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(move |package| package.role == role)
    }

    /// The package called `name`.
    pub fn package(&self, name: &str) -> Option<&Package> {
        self.packages.iter().find(|package| &*package.name == name)
    }

    /// The same plan, with its recipes built confined.
    #[must_use]
    pub fn confined(&self) -> Self {
        let mut plan = self.clone();
        for package in plan.packages.iter_mut().filter(|package| package.setup.build.is_some()) {
            package.given.confined = true;
        }
        plan
    }

    /// The part of this plan that `package` is built with: what it names, what those name in turn, and the base.
    #[must_use]
    pub fn needed_by(&self, package: &Package) -> Self {
        let mut needed = BTreeSet::new();
        let mut open = vec![package];
        open.extend(self.in_role(Role::Base));
        while let Some(Package { name, fits, .. }) = open.pop() {
            if needed.insert(name) {
                open.extend(fits.requires.keys().chain(fits.uses.keys()).filter_map(|name| self.package(name)));
                // A preferred package is absent only if the spec named another compiler.
                let compiler = || self.in_role(Role::Compiler).next();
                open.extend(fits.prefers.keys().filter_map(|name| self.package(name).or_else(compiler)));
            }
        }
        let packages = self.packages.iter().filter(|it| needed.contains(&it.name) && it.name != package.name);
        Self { platform: self.platform, packages: packages.cloned().collect() }
    }
}

/// One release, with its rules applied and its components chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    /// Its name.
    pub name: Name,
    /// Its version.
    pub version: Version,
    /// Who packaged it.
    pub edition: Name,
    /// Where it goes.
    pub role: Role,
    /// The components asked for, by the spec or by other packages; `default` stands for the usual ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub components: BTreeSet<Name>,
    /// Whether run-time libraries were left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slim: bool,
    /// What it works with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fits: Fits,
    /// What it adds to a profile.
    #[serde(default, skip_serializing_if = "is_default")]
    pub setup: Setup,
    /// What its recipe or its solver is given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub given: Given,
    /// Link stubs for the libraries that were left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stubs: Vec<Stub>,
    /// Its store objects; with a recipe, its sources.
    #[serde(default, rename = "object", skip_serializing_if = "is_default")]
    pub objects: Vec<Object>,
}

/// The parts of a request that a package's contents depend on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Given {
    /// The GPUs to build for.
    #[serde(skip_serializing_if = "is_default")]
    pub arch: Archs,
    /// The Python requirements to install.
    #[serde(skip_serializing_if = "is_default")]
    pub requirements: Option<String>,
    /// Whether it is built confined, which makes another object than a sealed build does. A lock never says so.
    #[serde(skip_serializing_if = "is_default")]
    pub confined: bool,
    /// The `@conda` terms that it stands for, and what they were solved against.
    #[serde(skip_serializing_if = "is_default")]
    pub conda: Option<Question>,
}

impl Given {
    /// What `request` gives to the package `name`, which has `setup`.
    pub fn new(name: &str, setup: &Setup, request: &Request) -> Self {
        match setup.build {
            None => Self::default(),
            Some(_) if name == REQUIREMENTS => Self { requirements: request.requirements.clone(), ..Self::default() },
            Some(_) => Self { arch: request.arch.clone(), ..Self::default() },
        }
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}-{}@{}", self.name, self.version, self.edition))
    }
}

/// A store object that is some files of one archive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Object {
    /// The source's key in its release.
    pub name: RelPath,
    /// The archive.
    pub source: Source,
    /// Which files to keep, and where.
    #[serde(default, skip_serializing_if = "is_default")]
    pub layout: Layout,
}

impl Object {
    /// Its name in the store. Where the archive comes from is no part of the hash.
    pub fn id(&self) -> Id {
        let Source { version, sha256, ranges, .. } = &self.source;
        let label = format!("{}-{}", self.name, version.as_deref().unwrap_or("0"));
        Inputs::Archive { sha256: *sha256, conda: self.source.is_conda(), ranges, layout: &self.layout }.key(&label)
    }
}
