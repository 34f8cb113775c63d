//! Keeps a bare spec working with no network after the catalog has changed what it installs.

use anyhow::Result;

use super::Engine;
use super::history::History;
use super::installed::Installed;
use super::target::Target;
use crate::lock::file::Lock;
use crate::profile::compose::Profile;
use crate::profile::{self, View};
use crate::resolve::Resolver;
use crate::resolve::plan::Plan;
use crate::store::{Shelf, Store};

fn releases(plan: &Plan) -> Vec<String> {
    plan.packages.iter().map(ToString::to_string).collect()
}

/// Whether `profile` may be a project's making. No project has a say in a bare spec.
fn is_a_projects(store: &Store, profile: &Profile) -> Result<bool> {
    if Installed::all(store)?.iter().any(|installed| installed.id == profile.summary.id) {
        return Ok(false);
    }
    for history in History::all(store.home())? {
        for (number, path) in history.numbers()? {
            let lock = Lock::parse(&history.get(number)?.lock, &path)?;
            if lock.plans().any(|plan| releases(plan) == releases(profile.plan)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

impl Engine {
    /// A stored plan that has the releases of `wanted`, serves the bare spec of `target`, and needs no download.
    pub(super) fn earlier_plan(&self, target: &Target, wanted: &Profile, view: View) -> Result<Option<Plan>> {
        let stores = self.stores()?;
        let is_whole = |profile: &Profile| {
            profile.summary.objects(view).all(|id| stores.iter().any(|store| store.has(Shelf::Objects, id)))
        };
        if target.spec.is_none() || is_whole(wanted) {
            return Ok(None);
        }
        let request = self.request(target)?;
        for store in &stores {
            for (shelf, summary) in profile::all(store)? {
                let Ok(stored) = profile::read_plan(store, shelf, &summary.id) else { continue };
                let resolver = Resolver { locked: &stored.packages, ..self.resolver()? };
                let earlier = Profile::new(&stored);
                if releases(&stored) == releases(wanted.plan)
                    && is_whole(&earlier)
                    && resolver.resolve(&request).is_ok_and(|plan| plan == stored)
                    && !is_a_projects(store, &earlier)?
                {
                    return Ok(Some(stored));
                }
            }
        }
        Ok(None)
    }
}
