//! `profile.json`: the little that activating or collecting a profile needs to read.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::View;
use crate::catalog::manifest::{DriverNeeds, Role, Variant};
use crate::common::formats::StoreFormat;
use crate::common::is_default;
use crate::common::names::{Id, Name, RelPath, Variable};
use crate::spec::arch::{Archs, Style};
use crate::spec::version::{Range, Version};

/// A profile, less what its prefixes are made of.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Summary {
    /// The format's version.
    pub format: StoreFormat,
    /// The profile's name in the store.
    pub id: Id,
    /// Its packages.
    pub packages: Vec<Member>,
    /// Its prefixes.
    pub prefixes: Vec<PrefixSummary>,
    /// Its variables. `{{shelf}}` stands for the folder that holds its prefixes.
    pub variables: Variables,
    /// Whether its large run-time libraries were left out.
    pub slim: bool,
    /// The drivers that run its programs.
    pub driver: Option<DriverNeeds>,
    /// The host's own compiler, where that stands in for ours.
    pub host_compiler: Option<HostCompiler>,
}

impl Summary {
    /// The prefix that has `role`; for tools, the first.
    pub fn prefix(&self, role: Role) -> Option<&PrefixSummary> {
        self.prefixes.iter().find(|prefix| prefix.role == role)
    }

    /// The package that has `role`; for libraries and tools, the first.
    pub fn member(&self, role: Role) -> Option<&Member> {
        self.packages.iter().find(|package| package.role == role)
    }

    /// The prefix that sandboxes run on.
    pub fn base(&self) -> anyhow::Result<&Id> {
        Ok(&self.prefix(Role::Base).context("the catalog has no `base` for this platform, which a sandbox needs")?.id)
    }

    /// The prefixes that `view` has, and their folders of commands.
    pub fn parts(&self, view: View) -> impl Iterator<Item = &Id> {
        let shown = self.prefixes.iter().filter(move |prefix| view.shows(prefix.role));
        shown.flat_map(|prefix| [&prefix.id].into_iter().chain(&prefix.commands))
    }

    /// All of its parts, and then its own folder.
    pub fn entries(&self) -> impl Iterator<Item = &Id> {
        self.parts(View::SEALED).chain([&self.id])
    }

    /// The names of the profile and of all that it is made of.
    pub fn closure(&self) -> impl Iterator<Item = &Id> {
        self.entries().chain(self.objects(View::SEALED))
    }

    /// The objects that `view` is made of.
    pub fn objects(&self, view: View) -> impl Iterator<Item = &Id> {
        self.prefixes.iter().filter(move |prefix| view.shows(prefix.role)).flat_map(|prefix| &prefix.objects)
    }
}

/// A package in a profile.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Its name.
    pub name: Name,
    /// Its version.
    pub version: Version,
    /// Who packaged it.
    pub edition: Name,
    /// Where it goes.
    pub role: Role,
}

/// One prefix of a profile.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PrefixSummary {
    /// Its name in the store.
    pub id: Id,
    /// The name of its folder of commands. Where a compiler or tool has none, the profile's own `bin` serves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commands: Option<Id>,
    /// The role of its main package.
    pub role: Role,
    /// What it is made of.
    pub objects: Vec<Id>,
    /// Paths that lead to it in a sealed build.
    pub sealed_at: BTreeSet<RelPath>,
    /// Variables that name an environment whose commands outrank its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub yields_to: BTreeSet<Variable>,
}

/// What a profile does to the environment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Variables {
    /// Set.
    pub env: BTreeMap<Variable, String>,
    /// Put first in lists.
    pub paths: BTreeMap<Variable, Vec<String>>,
    /// Set unless the user has.
    pub defaults: BTreeMap<Variable, String>,
    /// Put first in variables that hold flags.
    pub flags: BTreeMap<Variable, String>,
    /// Unset.
    pub clear: BTreeSet<Variable>,
    /// Given the architecture list.
    pub arch_env: BTreeMap<Variable, Style>,
    /// For some of those, the only architectures that its reader knows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub known_archs: BTreeMap<Variable, Archs>,
    /// Added where the compiler uses the host's C library.
    #[serde(default, skip_serializing_if = "is_default")]
    pub with_host_libc: Variant,
    /// Added where it uses the pinned sysroot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub with_sysroot: Variant,
    /// The list when there is no other.
    pub default_archs: Archs,
}

/// A compiler that the host supplies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostCompiler {
    /// Its command.
    pub program: Name,
    /// The versions of it that the toolkit accepts.
    pub accepted: Option<Range>,
}
