//! Removes what nothing keeps.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::roots::Roots;
use super::{distinct_files, entries};
use crate::common::files::{children, file_name, remove_tree};
use crate::common::names::Id;
use crate::profile::read_summary;
use crate::store::scratch::Scratch;
use crate::store::{Area, Shelf, Store};

/// What a collection removed, or would remove.
#[derive(Serialize)]
pub struct Collected {
    /// The entries.
    pub entries: Vec<PathBuf>,
    /// The bytes that only they held.
    pub bytes: u64,
}

/// Collects garbage; see [`Roots::find`] for `cutoff`.
pub fn collect(store: &Store, cutoff: Option<SystemTime>, dry_run: bool) -> Result<Collected> {
    let _lock = if dry_run { store.lock_shared() } else { store.lock_alone() }?;
    let roots = Roots::find(store, cutoff)?;
    let kept = roots.kept();
    let (live, mut dead): (Vec<_>, Vec<_>) = entries(store)?.into_iter().partition(|(_, id)| kept.contains(id));
    let staying = distinct_files(store, if dead.is_empty() { &[] } else { &live });
    let bytes = distinct_files(store, &dead)
        .iter()
        .filter(|(digest, _)| !staying.contains_key(*digest))
        .map(|(_, size)| size)
        .sum();
    // Profiles go first and objects last, so that an interrupted collection leaves nothing half there.
    dead.sort_by_cached_key(|(shelf, id)| (*shelf == Shelf::Objects, read_summary(store, *shelf, id).is_none()));
    let entries: Vec<PathBuf> = dead.iter().map(|(shelf, id)| store.path(*shelf, id)).collect();
    if !dry_run {
        entries.iter().try_for_each(|entry| store.hide(entry).map(drop))?;
        // A power cut must not bring a name back once its files are being deleted.
        if !entries.is_empty() {
            nix::unistd::syncfs(fs_err::File::open(store.home())?)?;
        }
        roots.lapsed.iter().try_for_each(|path| remove_tree(path))?;
        sweep(store, &kept)?;
    }
    Ok(Collected { entries, bytes })
}

/// Deletes hidden entries, and whatever else dead processes and dead profiles left behind.
fn sweep(store: &Store, kept: &BTreeSet<Id>) -> Result<()> {
    let mut garbage = Vec::new();
    for shelf in Shelf::ALL {
        garbage.extend(children(&store.shelf(shelf))?.into_iter().filter(|path| file_name(path).starts_with('.')));
    }
    let area = |area| children(&store.area(area));
    garbage.extend(area(Area::Downloads)?.into_iter().chain(area(Area::Memo)?));
    garbage.extend(area(Area::Scratch)?.into_iter().filter(|path| !Scratch::is_in_use(path)));
    garbage.extend(area(Area::Caches)?.into_iter().filter(|path| !kept.contains(file_name(path).as_str())));
    garbage.extend(area(Area::Hooks)?.into_iter().filter(|_| kept.is_empty()));
    garbage.par_iter().try_for_each(|path| remove_tree(path))?;

    let unshared =
        area(Area::Files)?.into_par_iter().filter(|path| path.symlink_metadata().is_ok_and(|it| it.nlink() == 1));
    unshared.try_for_each(fs_err::remove_file)?;
    store.remove_idle_locks(kept)
}
