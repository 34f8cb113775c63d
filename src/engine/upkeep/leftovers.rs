//! What gpustore left in the store besides entries, and no longer needs.
//!
//! A store may share its folder with the user's own `downloads` or `projects`. So a path counts only if its name, and
//! where a name is not enough also its kind or a lock file, shows that gpustore made it.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::roots::Roots;
use crate::activate::embedded;
use crate::common::files::{SPARE, children, file_name};
use crate::common::names::{Id, is_hex};
use crate::engine::history::History;
use crate::store::entry::is_unpublished;
use crate::store::scratch::Scratch;
use crate::store::{Area, Shelf, Store, verify};
use crate::unpack::write::EPOCH;

/// The length of the names of the folders of embedded files.
const EMBEDDED_DIGITS: usize = 16;

/// What dead processes, dead profiles and lapsed roots left behind.
pub fn find(store: &Store, roots: &Roots, kept: &BTreeSet<Id>) -> Result<Vec<PathBuf>> {
    let area = |area| children(&store.area(area));
    let id_of = |path: &Path| file_name(path).parse::<Id>().ok();
    let mut paths = roots.lapsed.clone();
    for history in &roots.lapsed_histories {
        paths.extend(own_parts(history.folder(), History::is_own_file));
    }
    for shelf in Shelf::ALL {
        paths.extend(children(&store.shelf(shelf))?.into_iter().filter(|path| is_unpublished(&file_name(path))));
    }
    let is_download =
        |path: &PathBuf| path.is_file() && id_of(path).is_some_and(|id| store.has_lock_file(&id, Shelf::Objects));
    paths.extend(area(Area::Downloads)?.into_iter().filter(is_download));
    let is_memo = |path: &PathBuf| {
        is_hex(&file_name(path), Id::HASH_DIGITS) && path.read_link().is_ok_and(|it| id_of(&it).is_some())
    };
    paths.extend(area(Area::Memo)?.into_iter().filter(is_memo));
    paths.extend(area(Area::Scratch)?.into_iter().filter(|path| Scratch::is_abandoned(path)));
    let is_dead_profile = |id: Id| !kept.contains(&id) && store.has_lock_file(&id, Shelf::Profiles);
    paths.extend(area(Area::Caches)?.into_iter().filter(|path| id_of(path).is_some_and(is_dead_profile)));
    for notes in [Area::Keepers, Area::Installed] {
        paths.extend(area(notes)?.into_iter().filter(|path| file_name(path).starts_with(SPARE)));
    }
    if kept.is_empty() {
        for folder in area(Area::Embedded)?.iter().filter(|folder| is_hex(&file_name(folder), EMBEDDED_DIGITS)) {
            paths.extend(own_parts(folder, embedded::is_own_file));
        }
    }
    // Last, since they are the evidence for some of the above.
    let idle = store
        .lock_files()?
        .into_iter()
        .filter(|lock| !lock.is_held && !lock.leases.as_ref().is_some_and(|id| kept.contains(id)));
    paths.extend(idle.map(|lock| lock.path));
    Ok(paths)
}

/// `folder`, if all the files in it are gpustore's; otherwise those that are.
fn own_parts(folder: &Path, is_own: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|found| !found.file_type().is_dir());
    let (own, others): (Vec<_>, Vec<_>) =
        files.map(walkdir::DirEntry::into_path).partition(|path| path.strip_prefix(folder).is_ok_and(&is_own));
    if others.is_empty() { vec![folder.into()] } else { own }
}

/// The links in the pool to files that are not among those `staying`.
///
/// When nothing else is about to be removed, the count of links tells, and no record need be read.
pub fn in_pool(store: &Store, staying: Option<&HashMap<[u8; 32], u64>>) -> Result<Vec<PathBuf>> {
    let is_unused = |path: &PathBuf| {
        let Ok(digest): Result<[u8; 32], _> = hex::FromHex::from_hex(file_name(path).trim_end_matches('x')) else {
            return false;
        };
        let Ok(metadata) = path.symlink_metadata() else { return false };
        // A copy of the store may have lost its times.
        let is_stored_file = || metadata.mtime().cast_unsigned() == EPOCH || verify::digest(path).ok() == Some(digest);
        let is_unused = metadata.nlink() == 1 || staying.is_some_and(|files| !files.contains_key(&digest));
        metadata.is_file() && is_unused && is_stored_file()
    };
    Ok(children(&store.area(Area::Files))?.into_par_iter().filter(is_unused).collect())
}
