//! Makes damaged entries again, fetching only the damaged objects.

use std::collections::BTreeSet;

use anyhow::Result;

use super::closure;
use crate::catalog::manifest::Role;
use crate::common::files::remove_tree;
use crate::common::names::Id;
use crate::common::report;
use crate::fetch::Fetcher;
use crate::profile::compose::Profile;
use crate::profile::{self, View};
use crate::store::verify::Damage;
use crate::store::{Shelf, Store};

/// Mends `damage`. The caller has the store alone.
pub fn repair(store: &Store, damage: &[Damage], fetcher: &Fetcher) -> Result<()> {
    let mut damaged: BTreeSet<(Shelf, Id)> = damage.iter().map(|it| (it.shelf, it.entry.clone())).collect();
    for (shelf, summary) in profile::all(store)? {
        let plan = profile::read_plan(store, shelf, &summary.id).ok();
        // A plan that no longer gives the profile's hash is itself damaged.
        let Some(rebuilt) = plan.as_ref().map(Profile::new).filter(|it| it.summary.id == summary.id) else { continue };
        let has_base = summary.prefix(Role::Base).is_some_and(|base| store.has(shelf, &base.id));
        let view = match shelf {
            Shelf::Sealed => View::Sealed,
            _ if has_base => View::Confined,
            _ => View::Host,
        };
        // A sandbox cannot start while the store is held alone, so what was built from source is only removed.
        let is_lost = |id: &Id| damaged.contains(&(Shelf::Objects, id.clone())) || !store.has(Shelf::Objects, id);
        if rebuilt.builds.iter().any(|build| is_lost(&build.id)) {
            continue;
        }
        let mut shown = rebuilt.summary.clone();
        shown.prefixes.retain(|prefix| view.shows(prefix.role));
        let mut take =
            |id: &&Id| [Shelf::Objects, shelf].into_iter().any(|shelf| damaged.remove(&(shelf, (*id).clone())));
        let own: BTreeSet<Id> = closure(&shown).filter(&mut take).cloned().collect();
        if !own.is_empty() {
            rebuilt.realise(store, view, &own, fetcher)?;
        }
    }
    for (shelf, id) in damaged {
        report::notice(format_args!("Removed {id}, which is made again when next needed"));
        remove_tree(&store.hide(&store.path(shelf, &id))?)?;
    }
    Ok(())
}
