//! The packages that gpustore knows: the embedded manifests, and the user's.

pub mod detect;
mod folder;
pub mod manifest;
mod scripts;
pub mod source;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::common::error::{nearest, refuse};
use crate::common::files::parse_toml;
use crate::common::names::Name;
use crate::host::Platform;
pub use folder::Folder;
use manifest::{Detect, Fits, Manifest, Overlay, Release, Role, Rule};
use source::Origin;

/// The package, path and text of each embedded manifest, rules before pins.
const EMBEDDED: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/manifests.rs"));

/// All that the manifests of one name say.
pub struct Family {
    /// The package's name.
    pub name: Name,
    /// One line about it.
    pub summary: String,
    /// Where it goes in a profile.
    pub role: Role,
    /// The package that stands in for it when no version is asked for.
    pub part_of: Option<Name>,
    /// How to recognise a copy that was installed by other means.
    pub detect: Option<Detect>,
    /// Its releases, best first.
    pub releases: Vec<Release>,
    rules: Vec<Rule>,
}

impl Family {
    fn new(name: Name, manifests: &[&Manifest]) -> Self {
        let mut releases: Vec<Release> = manifests.iter().rev().flat_map(|file| file.releases.clone()).collect();
        // Within a series the edition outranks the patch level; a user's own edition comes first.
        let rank = |release: &Release| Origin::named(&release.edition);
        releases.sort_by_cached_key(|release| {
            (std::cmp::Reverse(release.version.series()), rank(release), std::cmp::Reverse(release.version.clone()))
        });
        if manifests.iter().any(|file| file.oldest_first) {
            releases.sort_by_cached_key(|release| release.version.series());
        }
        Self {
            name,
            summary: manifests.iter().rev().find_map(|file| file.summary.clone()).unwrap_or_default(),
            role: manifests.iter().rev().find_map(|file| file.role).unwrap_or_default(),
            part_of: manifests.iter().find_map(|file| file.part_of.clone()),
            detect: manifests.iter().rev().find_map(|file| file.detect.clone()),
            releases,
            rules: manifests.iter().flat_map(|file| file.rules.clone()).map(scripts::fill_in).collect(),
        }
    }

    /// The releases for `platform`, best first.
    pub fn releases_for(&self, platform: Platform) -> impl Iterator<Item = &Release> {
        self.releases.iter().filter(move |release| release.platform.is_none_or(|only| only == platform))
    }

    /// What `release` works with.
    pub fn fits(&self, release: &Release, platform: Platform) -> Fits {
        let mut fits = Fits::default();
        for rule in self.rules.iter().filter(|rule| rule.when.matches(release, platform)) {
            fits.overlay(&rule.fits);
        }
        fits.overlay(&release.fits);
        fits
    }

    /// Every rule that matches `release`, merged into one.
    pub fn rule(&self, release: &Release, platform: Platform) -> Rule {
        let mut merged = Rule { fits: self.fits(release, platform), ..Rule::default() };
        for rule in self.rules.iter().filter(|rule| rule.when.matches(release, platform)) {
            merged.pick.overlay(&rule.pick);
            merged.setup.overlay(&rule.setup);
            merged.import.overlay(&rule.import);
        }
        merged
    }
}

/// Every known package. Embedded manifests are parsed only when their package is asked for.
pub struct Catalog {
    families: BTreeMap<Name, OnceCell<Family>>,
    own: Vec<Manifest>,
}

impl Catalog {
    /// Reads the manifests in `folders` over the embedded ones.
    pub fn open<'a>(folders: impl IntoIterator<Item = &'a Folder>) -> Result<Self> {
        let mut own = Vec::new();
        for folder in folders {
            own.extend(folder.manifests()?);
        }
        let embedded = EMBEDDED.iter().map(|(name, ..)| name.parse().expect("embedded names are valid"));
        let names = embedded.chain(own.iter().map(|manifest| manifest.name.clone()));
        Ok(Self { families: names.map(|name| (name, OnceCell::new())).collect(), own })
    }

    /// The names of all packages.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.families.keys()
    }

    /// Every package.
    pub fn families(&self) -> impl Iterator<Item = &Family> {
        self.names().filter_map(|name| self.find(name))
    }

    /// The package called `name`, if there is one.
    pub fn find(&self, name: &str) -> Option<&Family> {
        let (name, family) = self.families.get_key_value(name)?;
        Some(family.get_or_init(|| {
            let embedded: Vec<Manifest> = EMBEDDED
                .iter()
                .filter(|(package, ..)| *package == &**name)
                .map(|(_, path, text)| parse_toml(text, Path::new(path)).expect("embedded manifests are valid"))
                .collect();
            let own = self.own.iter().filter(|manifest| manifest.name == *name);
            Family::new(name.clone(), &embedded.iter().chain(own).collect::<Vec<_>>())
        }))
    }

    /// The package called `name`, or an error that suggests the nearest.
    pub fn get(&self, name: &str) -> Result<&Family> {
        if let Some(family) = self.find(name) {
            return Ok(family);
        }
        match nearest(name, self.names().map(|name| &**name)) {
            Some(near) => {
                refuse!("there is no package `{name}`"; "did you mean `{near}`? `gpustore search` lists them all, and `{name}@conda` asks conda-forge")
            }
            None => {
                refuse!("there is no package `{name}`"; "`gpustore search` lists them all, and `{name}@conda` asks conda-forge")
            }
        }
    }
}

/// Whether a release has been installed and made to build a program; see `manifests/data/tested.txt`.
pub fn is_build_tested(release: &str, platform: Platform) -> bool {
    let line = format!("{release} {platform}");
    include_str!("../../manifests/data/tested.txt").lines().any(|tested| tested == line)
}
