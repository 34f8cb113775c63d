//! Mends damaged entries: in place if it can, and otherwise by making them again. It never removes an only copy.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;

use super::roots::{Original, Roots};
use crate::catalog::manifest::Role;
use crate::common::error::{one_line, refuse};
use crate::common::files::remove_tree;
use crate::common::names::Id;
use crate::common::{commas, report};
use crate::engine::installed::Installed;
use crate::fetch::Fetcher;
use crate::profile::compose::Profile;
use crate::profile::summary::Summary;
use crate::profile::{self, View};
use crate::store::verify::{Damage, digest};
use crate::store::{Shelf, Store};
use crate::unpack::listing::Node;

type Entries = BTreeSet<(Shelf, Id)>;

fn entries_of(damage: &[Damage]) -> Entries {
    damage.iter().map(|it| (it.shelf, it.entry.clone())).collect()
}

/// Mends `damage`. The caller has the store alone.
pub fn repair(store: &Store, damage: &[Damage], fetcher: &Fetcher) -> Result<()> {
    let touched: Vec<_> = entries_of(damage).into_iter().collect();
    for (shelf, id) in &touched {
        store.rescue_strays(*shelf, id)?;
        restore_modes(store, *shelf, id, damage)?;
    }
    let mut damaged = entries_of(&store.verify(&touched)?);
    // What is not made again here is removed below, unless that would be a loss.
    let mut staying = BTreeSet::new();
    let report = |error: anyhow::Error| report::warn(one_line(&error));
    for Installed { objects, id, .. } in Installed::all(store)?.into_iter().filter(|it| !it.objects.is_empty()) {
        if damaged.contains(&(Shelf::Objects, id.clone()))
            && store.install(&objects, &[id.clone()].into(), fetcher).map_err(report).is_ok()
        {
            damaged.remove(&(Shelf::Objects, id));
        }
    }
    for (shelf, summary) in profile::all(store)? {
        if remake(store, shelf, &summary, &mut damaged, fetcher).map_err(report).is_err() {
            staying.extend(summary.closure().cloned());
        }
    }
    let roots = Roots::find(store, None)?;
    let only_copies =
        roots.live.iter().filter(|root| root.original != Original::Available).flat_map(|root| &root.keeps);
    let only_copies: BTreeSet<&Id> = only_copies.collect();
    let mut unmended = BTreeSet::new();
    for (shelf, id) in damaged {
        if staying.contains(&id) || (shelf == Shelf::Objects && only_copies.contains(&id)) {
            unmended.insert(id.label().to_owned());
        } else {
            report::notice(format_args!("Removed {id}, which is made again when next needed"));
            remove_tree(&store.hide(&store.path(shelf, &id))?)?;
        }
    }
    if !unmended.is_empty() {
        refuse!(
            "cannot mend {}, which stays as it is", commas(unmended);
            "put its original or its mirror back and repair again, or give it up with `gpustore uninstall`"
        );
    }
    Ok(())
}

/// Puts back the mode of each damaged file whose bytes are right.
fn restore_modes(store: &Store, shelf: Shelf, id: &Id, damage: &[Damage]) -> Result<()> {
    let Ok(record) = store.record(shelf, id) else { return Ok(()) };
    for Damage { path, .. } in damage.iter().filter(|it| it.shelf == shelf && it.entry == *id) {
        let file = store.path(shelf, id).join(path);
        if let Some(Node::File(info)) = record.files.get(path.as_str())
            && file.symlink_metadata().is_ok_and(|it| it.is_file())
            && digest(&file).is_ok_and(|actual| actual == info.blake3)
        {
            fs_err::set_permissions(file, Permissions::from_mode(info.mode()))?;
        }
    }
    Ok(())
}

/// Makes the `damaged` parts of one profile again, and takes them off that list.
fn remake(store: &Store, shelf: Shelf, summary: &Summary, damaged: &mut Entries, fetcher: &Fetcher) -> Result<()> {
    let Ok(plan) = profile::read_plan(store, shelf, &summary.id) else { return Ok(()) };
    let profile = Profile::new(&plan);
    let is_damaged = |shelf, id: &Id| damaged.contains(&(shelf, id.clone()));
    // A sandbox cannot start while the store is held alone, so what was built from source is only removed.
    let is_lost = |id: Id| is_damaged(Shelf::Objects, &id) || !store.has(Shelf::Objects, &id);
    // A plan that no longer gives the profile's hash is itself damaged.
    if profile.summary.id != summary.id || profile.recipes.iter().any(|recipe| is_lost(recipe.id())) {
        return Ok(());
    }
    let view = match shelf {
        Shelf::SealedProfiles => View::SEALED,
        _ if summary.prefix(Role::Base).is_some_and(|base| store.has(shelf, &base.id)) => View::CONFINED,
        _ => View::Host,
    };
    let objects: BTreeSet<Id> = summary.objects(view).filter(|id| is_damaged(Shelf::Objects, id)).cloned().collect();
    let parts: BTreeSet<Id> =
        summary.parts(view).chain([&summary.id]).filter(|id| is_damaged(shelf, id)).cloned().collect();
    if objects.is_empty() && parts.is_empty() {
        return Ok(());
    }
    store.install(profile.archives(view), &objects, fetcher)?;
    profile.compose(store, view, &parts)?;
    damaged.retain(|(on, id)| {
        !(if *on == Shelf::Objects { objects.contains(id) } else { *on == shelf && parts.contains(id) })
    });
    Ok(())
}
