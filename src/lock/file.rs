//! `gpustore.lock`: every profile's plan, with packages that several share written once.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::common::error::Hint;
use crate::common::files::parse_versioned;
use crate::common::formats::{LockFormat, Versioned};
use crate::common::is_default;
use crate::common::names::{Id, Name};
use crate::common::toml_out::to_toml;
use crate::host::Platform;
use crate::resolve::plan::{Package, Plan};
use crate::spec::Request;

/// The lock's file name.
pub const FILE: &str = "gpustore.lock";
const HEADER: &str = "# Written by `gpustore lock`. Commit it; do not edit it.\n";

/// A project's pins.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lock {
    /// By profile.
    pub profiles: BTreeMap<Name, Locked>,
    /// The digest of the project's own manifests of each locked package, so that editing one is noticed.
    pub manifests: BTreeMap<Name, String>,
}

/// One profile's pins.
#[derive(Clone, Debug, PartialEq)]
pub struct Locked {
    /// What the project file asked for.
    pub request: Request,
    /// What it got on each platform.
    pub plans: BTreeMap<Platform, Plan>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct OnDisk {
    format: LockFormat,
    #[serde(default, skip_serializing_if = "is_default")]
    manifests: BTreeMap<Name, String>,
    #[serde(default)]
    profiles: BTreeMap<Name, ProfileOnDisk>,
    #[serde(default)]
    packages: BTreeMap<String, Package>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ProfileOnDisk {
    request: Request,
    packages: BTreeMap<Platform, Vec<String>>,
}

impl Versioned for OnDisk {
    type Format = LockFormat;
}

impl Lock {
    /// Reads the text of the lock at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let OnDisk { manifests, profiles, packages, .. } = parse_versioned(text, path)?;
        let package = |key: &String| {
            let found = packages
                .get(key)
                .cloned()
                .with_context(|| format!("`{}` names `{key}` but does not hold it", path.display()));
            found.hint("restore it from version control, or delete it and run `gpustore lock`")
        };
        let is_confined = |package: &Package| package.given.confined;
        anyhow::ensure!(
            !packages.values().any(is_confined),
            "`{}` names a kind of sandbox, which no lock does",
            path.display()
        );
        let mut lock = Self { manifests, profiles: BTreeMap::new() };
        for (name, ProfileOnDisk { request, packages }) in profiles {
            let plan = |(platform, keys): (Platform, Vec<String>)| {
                Ok((platform, Plan { platform, packages: keys.iter().map(package).collect::<Result<_>>()? }))
            };
            lock.profiles
                .insert(name, Locked { request, plans: packages.into_iter().map(plan).collect::<Result<_>>()? });
        }
        Ok(lock)
    }

    /// The lock's text.
    pub fn to_text(&self) -> Result<String> {
        let mut packages = BTreeMap::new();
        let mut key = |package: &Package| {
            let key = format!("{package}#{}", &Id::of(package, "").digits()[..8]);
            packages.insert(key.clone(), package.clone());
            key
        };
        let mut profiles = BTreeMap::new();
        for (name, Locked { request, plans }) in &self.profiles {
            let keys = plans.iter().map(|(platform, plan)| (*platform, plan.packages.iter().map(&mut key).collect()));
            let request = Request { spec: request.spec.sorted(), ..request.clone() };
            profiles.insert(name.clone(), ProfileOnDisk { request, packages: keys.collect() });
        }
        let is_new =
            packages.values().any(|package| package.setup.needs_lock_format_2() || package.given.conda.is_some());
        let format = if is_new { LockFormat::NEWEST } else { LockFormat::FIRST };
        Ok(HEADER.to_owned() + &to_toml(&OnDisk { format, manifests: self.manifests.clone(), profiles, packages })?)
    }

    /// Every plan of every profile.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.profiles.values().flat_map(|locked| locked.plans.values())
    }
}
