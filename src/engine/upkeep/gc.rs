//! Removes what gpustore made, could make again, and nothing keeps.
//!
//! It first lists all of that, and then removes just what is on the list, so a dry run cannot differ from a real one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::roots::Roots;
use super::{distinct_files, leftovers};
use crate::common::files::{RECORD, is_own, remove_tree};
use crate::common::names::Id;
use crate::profile::read_summary;
use crate::store::{Shelf, Store};

/// What a collection removes.
#[derive(Serialize)]
pub struct Garbage {
    /// The entries' folders.
    pub entries: Vec<PathBuf>,
    /// The bytes that only they hold.
    pub bytes: u64,
    /// The links in the pool to files that no other entry has.
    pub pooled: Vec<PathBuf>,
    /// Partial downloads, scratch folders, tools' caches, lock files and lapsed records.
    pub leftovers: Vec<PathBuf>,
    #[serde(skip)]
    dead: Vec<(Shelf, Id)>,
}

/// In a store that several users write, each can remove only their own files.
fn can_remove(path: &Path) -> bool {
    nix::unistd::geteuid().is_root() || path.symlink_metadata().is_ok_and(|metadata| is_own(&metadata))
}

/// Collects garbage; see [`Roots::find`] for `cutoff`.
pub fn collect(store: &Store, cutoff: Option<SystemTime>, dry_run: bool) -> Result<Garbage> {
    let _lock = if dry_run { store.lock_shared() } else { store.lock_alone() }?;
    let roots = Roots::find(store, cutoff)?;
    let kept = roots.kept();
    let garbage = Garbage::new(store, |id| !kept.contains(id), leftovers::find(store, &roots, &kept)?)?;
    if !dry_run {
        garbage.remove(store)?;
    }
    Ok(garbage)
}

impl Garbage {
    /// The entries that `is_dead` picks, with `leftovers`.
    pub(super) fn new(store: &Store, is_dead: impl Fn(&Id) -> bool, mut leftovers: Vec<PathBuf>) -> Result<Self> {
        // Only a record shows that a folder is an entry.
        let can_go = |(shelf, id): &(Shelf, Id)| {
            is_dead(id) && {
                let path = store.path(*shelf, id);
                path.join(RECORD).exists() && can_remove(&path)
            }
        };
        let (mut dead, live): (Vec<_>, Vec<_>) = store.entries()?.into_iter().partition(can_go);
        leftovers.retain(|path| can_remove(path));
        let frees_files = !dead.is_empty() || leftovers.iter().any(|path| path.is_dir());
        let staying = distinct_files(store, if frees_files { &live } else { &[] });
        let freed = distinct_files(store, &dead).into_iter().filter(|(digest, _)| !staying.contains_key(digest));
        let bytes = freed.map(|(_, size)| size).sum();
        let mut pooled = leftovers::in_pool(store, frees_files.then_some(&staying))?;
        pooled.retain(|path| can_remove(path));
        // Profiles go first and objects last, so that an interrupted collection leaves nothing half there.
        dead.sort_by_cached_key(|(shelf, id)| (*shelf == Shelf::Objects, read_summary(store, *shelf, id).is_none()));
        let entries = dead.iter().map(|(shelf, id)| store.path(*shelf, id)).collect();
        Ok(Self { entries, bytes, pooled, leftovers, dead })
    }

    /// Removes it. The caller has the store alone.
    pub(super) fn remove(&self, store: &Store) -> Result<()> {
        self.dead.par_iter().try_for_each(|(shelf, id)| store.rescue_strays(*shelf, id))?;
        let hidden = self.entries.iter().map(|entry| store.hide(entry)).collect::<Result<BTreeSet<_>>>()?;
        // A power cut must not bring a name back once its files are being deleted.
        if !hidden.is_empty() {
            nix::unistd::syncfs(fs_err::File::open(store.home())?)?;
        }
        hidden.par_iter().chain(&self.pooled).try_for_each(|path| remove_tree(path))?;
        Ok(self.leftovers.iter().try_for_each(|path| remove_tree(path))?)
    }
}
