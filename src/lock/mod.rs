//! A project's lock: plans that stay put.

pub mod diff;
pub mod file;

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::catalog::Folder;
use crate::common::names::Name;
use crate::project::Project;
use crate::resolve::Resolver;
use crate::resolve::plan::{Package, REQUIREMENTS};
use file::{Lock, Locked};

/// Why a lock no longer serves its project.
#[derive(Debug, PartialEq, Eq)]
pub enum Stale {
    /// The project has a profile that the lock lacks.
    Added(Name),
    /// The lock has a profile that the project lacks.
    Removed(Name),
    /// A profile's key changed: the profile, the key, the old value and the new.
    Changed(Name, &'static str, String, String),
    /// This profile's Python requirements changed.
    Requirements(Name),
    /// The project's own manifest of this package was edited.
    Manifest(Name),
}

impl std::fmt::Display for Stale {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Added(name) => write!(f, "the profile `{name}` is not in it"),
            Self::Removed(name) => write!(f, "it has the profile `{name}`, which the project no longer does"),
            Self::Changed(name, key, old, new) => {
                write!(f, "`{key}` of the profile `{name}` was `{old}` and is now `{new}`")
            }
            Self::Requirements(name) => write!(f, "the `requirements` of the profile `{name}` have changed"),
            Self::Manifest(name) => write!(f, "the project's manifest of `{name}` has changed"),
        }
    }
}

impl Lock {
    /// The first reason why this lock does not serve `project`, which has `manifests`.
    pub fn staleness(&self, project: &Project, manifests: &Folder) -> Result<Option<Stale>> {
        use crate::common::commas;
        for (name, declared) in &project.profiles {
            let Some(Locked { request: old, plans }) = self.profiles.get(name) else {
                return Ok(Some(Stale::Added(name.clone())));
            };
            let new = declared.whole_request()?;
            let keys = [
                ("spec", old.spec.sorted().to_string(), new.spec.sorted().to_string()),
                ("arch", commas(old.arch.iter()), commas(new.arch.iter())),
                ("slim", old.slim.to_string(), new.slim.to_string()),
                ("driver", commas(&old.driver), commas(&new.driver)),
                ("platforms", commas(plans.keys()), commas(&project.platforms)),
            ];
            if let Some((key, old, new)) = keys.into_iter().find(|(_, old, new)| old != new) {
                return Ok(Some(Stale::Changed(name.clone(), key, old, new)));
            }
            let mut locked =
                plans.values().map(|plan| plan.package(REQUIREMENTS).and_then(|it| it.given.requirements.as_ref()));
            if locked.any(|text| text != new.requirements.as_ref()) {
                return Ok(Some(Stale::Requirements(name.clone())));
            }
        }
        let removed = self.profiles.keys().find(|name| !project.profiles.contains_key(*name));
        let edited = self.edited(&manifests.digests()?).into_iter().next();
        Ok(removed.cloned().map(Stale::Removed).or(edited.map(Stale::Manifest)))
    }

    /// Whether any profile has the package `name`.
    pub fn has_package(&self, name: &str) -> bool {
        self.plans().any(|plan| plan.package(name).is_some())
    }

    /// Locked packages whose manifests in the project are not the ones they were locked from. A deleted one does not count.
    fn edited(&self, digests: &BTreeMap<Name, String>) -> Vec<Name> {
        let differs =
            |(name, digest): &(&Name, &String)| self.has_package(name) && self.manifests.get(*name) != Some(digest);
        digests.iter().filter(differs).map(|(name, _)| name.clone()).collect()
    }

    /// A lock for `project` that keeps this one's pins, except where they no longer fit or `moves` says so.
    ///
    /// `moves` is given a profile's name and a package's.
    pub fn renewed(
        &self,
        project: &Project,
        manifests: &Folder,
        resolver: &Resolver,
        moves: impl Fn(&Name, &Name) -> bool,
    ) -> Result<Self> {
        let digests = manifests.digests()?;
        let edited = self.edited(&digests);
        let mut lock = Self::default();
        for (name, declared) in &project.profiles {
            let mut plans = BTreeMap::new();
            for &platform in &project.platforms {
                let old = self.profiles.get(name).and_then(|locked| locked.plans.get(&platform));
                let stays = |package: &&Package| {
                    resolver.catalog.find(&package.name).is_none()
                        || !(moves(name, &package.name) || edited.contains(&package.name))
                };
                let locked: Vec<Package> =
                    old.into_iter().flat_map(|plan| &plan.packages).filter(stays).cloned().collect();
                let plan =
                    Resolver { locked: &locked, platform, ..resolver.clone() }.resolve(&declared.whole_request()?);
                plans.insert(
                    platform,
                    plan.with_context(|| format!("cannot lock the profile `{name}` for {platform}"))?,
                );
            }
            lock.profiles.insert(name.clone(), Locked { request: declared.request.clone(), plans });
        }
        lock.manifests =
            self.manifests.clone().into_iter().chain(digests).filter(|(name, _)| lock.has_package(name)).collect();
        Ok(lock)
    }
}
