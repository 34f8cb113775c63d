//! Turns a chosen release into a package: picks its sources and fills in its rules.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::plan::{Given, Object, Package};
use crate::catalog::Family;
use crate::catalog::manifest::{Pick, Release};
use crate::catalog::source::{Layout, Source};
use crate::common::error::{nearest, refuse};
use crate::common::names::{Name, RelPath};
use crate::common::{commas, fill, globs};
use crate::host::Platform;
use crate::spec::Request;

/// The component that stands for a package's usual ones.
pub const DEFAULT: &str = "default";
/// The component that is always installed.
const CORE: &str = "core";

/// Fills `{{version}}`, `{{cpu}}` and the like in every string and key of `value`.
pub fn expand<T: Serialize + DeserializeOwned>(value: &T, release: &Release, platform: Platform) -> Result<T> {
    // The values are names and versions, which need no JSON escapes.
    let filled = fill(&serde_json::to_string(value)?, |name| {
        Some(match name {
            "version" => release.version.to_string(),
            "major" => release.version.fields(1).to_owned(),
            "series" => release.version.fields(2).to_owned(),
            "cpu" => platform.cpu().to_owned(),
            "nvidia-cpu" => platform.nvidia().to_owned(),
            "conda-platform" => platform.conda().to_owned(),
            _ => return None,
        })
    });
    Ok(serde_json::from_str(&filled)?)
}

/// The archive behind a key: its own pin, or for `name/part` the pin of `name`.
fn source<'a>(release: &'a Release, key: &RelPath) -> Option<&'a Source> {
    release.sources.get(key).or_else(|| release.sources.get(key.folders().last()?))
}

/// The layout of the source `key`.
pub fn layout(pick: &Pick, key: &RelPath) -> Layout {
    let mut layout = pick.layout.clone();
    if let Some(own) = pick.layouts.get(key) {
        layout.overlay(own);
    }
    layout
}

/// The store object of the source `key`, if `release` pins it.
pub fn object(pick: &Pick, release: &Release, key: RelPath) -> Option<Object> {
    let mut source = source(release, &key)?.clone();
    source.version.get_or_insert_with(|| release.version.to_string());
    if !release.sources.contains_key(&key) {
        // The ranges were pinned for another selection.
        source.ranges.clear();
    }
    Some(Object { layout: layout(pick, &key), name: key, source })
}

/// The components that `release` has: those whose first source it pins.
pub fn components<'a>(pick: &'a Pick, release: &Release) -> Vec<&'a Name> {
    let pinned = |keys: &Vec<RelPath>| keys.first().is_some_and(|key| source(release, key).is_some());
    pick.components.iter().filter(|(name, keys)| &***name == CORE || pinned(keys)).map(|(name, _)| name).collect()
}

fn source_keys(pick: &Pick, release: &Release, wanted: &BTreeSet<Name>, slim: bool) -> Result<BTreeSet<RelPath>> {
    let is_wanted = |name: &Name| {
        &**name == CORE || wanted.contains(name) || (wanted.contains(DEFAULT) && pick.default.contains(name))
    };
    let mut keys: BTreeSet<RelPath> = if pick.components.is_empty() {
        release.sources.keys().cloned().collect()
    } else {
        pick.components.iter().filter(|(name, _)| is_wanted(name)).flat_map(|(_, keys)| keys.clone()).collect()
    };
    if slim {
        let runtime = globs(&pick.runtime)?;
        keys.retain(|key| !runtime.is_match(key));
    }
    for (whole, parts) in &pick.covers {
        if release.sources.contains_key(whole) && parts.iter().all(|part| keys.contains(part)) {
            keys.retain(|key| !parts.contains(key));
            keys.insert(whole.clone());
        }
    }
    Ok(keys)
}

/// Builds the package with the components `wanted`, of which the user typed `typed`.
pub fn build(
    family: &Family,
    release: &Release,
    platform: Platform,
    wanted: BTreeSet<Name>,
    typed: &BTreeSet<Name>,
    request: &Request,
) -> Result<Package> {
    let slim = request.slim;
    let rule = family.rule(release, platform);
    let pick = expand(&rule.pick, release, platform)?;
    let known = components(&pick, release);
    if let Some(unknown) = typed.iter().find(|name| &***name != DEFAULT && !known.contains(name)) {
        let message = format!("{}-{}@{} has no component `{unknown}`", family.name, release.version, release.edition);
        match nearest(unknown, known.iter().map(|name| &***name)) {
            Some(near) => refuse!("{message}"; "did you mean `{near}`? It has {}", commas(&known)),
            None if known.is_empty() => bail!("{message}; it comes in one piece"),
            None => refuse!("{message}"; "it has {}", commas(&known)),
        }
    }
    let objects = source_keys(&pick, release, &wanted, slim)?.into_iter().filter_map(|key| object(&pick, release, key));
    Ok(Package {
        name: family.name.clone(),
        version: release.version.clone(),
        edition: release.edition.clone(),
        role: family.role,
        objects: objects.collect(),
        components: wanted,
        slim,
        given: Given::new(&family.name, &rule.setup, request),
        stubs: if slim { release.stubs.clone() } else { Vec::new() },
        fits: rule.fits,
        setup: expand(&rule.setup, release, platform)?,
    })
}
