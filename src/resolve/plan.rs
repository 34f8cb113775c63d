//! The result of resolving: everything needed to build a profile, with no catalog at hand.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::catalog::manifest::{Fits, Role, Setup};
use crate::catalog::source::{Layout, Source};
use crate::common::files::Format;
use crate::common::is_default;
use crate::common::names::{Id, Name, RelPath};
use crate::host::Platform;
use crate::spec::version::Version;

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
    /// Its store objects.
    #[serde(default, rename = "object", skip_serializing_if = "is_default")]
    pub objects: Vec<Object>,
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}-{}@{}", self.name, self.version, self.edition))
    }
}

/// The recipe for a store object: some files of one archive.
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
        let inputs = serde_json::json!({
            "format": Format, "label": label, "sha256": sha256, "conda": self.source.is_conda(),
            "ranges": ranges, "layout": self.layout,
        });
        Id::of(&inputs, &label)
    }
}
