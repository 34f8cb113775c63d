//! Rust crates that are too old for the profile's toolkit.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::Finding;
use crate::common::files::read_text;
use crate::resolve::plan::Plan;
use crate::spec::version::Version;

/// A row of `manifests/data/crates.toml`.
#[derive(Deserialize)]
struct Bindings {
    toolkit: String,
    since: BTreeMap<Version, Version>,
}

#[derive(Deserialize)]
struct CargoLock {
    package: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: String,
    version: String,
}

/// The crates in the nearest `Cargo.lock` at or above `folder` that do not know `plan`'s toolkit.
pub fn too_old(folder: &Path, plan: &Plan) -> Vec<Finding> {
    let table: BTreeMap<String, Bindings> =
        toml::from_str(include_str!("../../manifests/data/crates.toml")).expect("crates.toml is valid");
    // A lock that cannot be read is cargo's to report.
    let text = folder.ancestors().find_map(|folder| read_text(&folder.join("Cargo.lock")).ok()?);
    let lock = text.and_then(|text| toml::from_str::<CargoLock>(&text).ok());
    let judge = |Locked { name, version }| {
        let Bindings { toolkit, since } = table.get(&name)?;
        let version = version.parse::<Version>().ok()?;
        let ours = plan.package(toolkit)?.version.series();
        let needed = since.get(&ours).filter(|needed| **needed > version)?;
        let (newest, _) = since.iter().rfind(|(_, first)| **first <= version)?;
        let text = format!("{name} {version} knows {toolkit} up to {newest}, and the profile has {ours}");
        Some(Finding::warning("crates", text, format!("use {name} {needed} or later, or `{toolkit}-{newest}`")))
    };
    lock.into_iter().flat_map(|lock| lock.package).filter_map(judge).collect()
}
