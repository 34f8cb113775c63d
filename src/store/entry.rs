//! Making an entry: lock, recheck, stage, record, sync, rename.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::locks::FileLock;
use super::verify::file_problem;
use super::{Area, Shelf, Store};
use crate::common::files::{RECORD, read_json, remove_tree};
use crate::common::formats::StoreFormat;
use crate::common::names::{Id, RelPath};
use crate::unpack::listing::{FileInfo, Listing, Node};
use crate::unpack::tree::Tree;

/// How the name of an entry's folder starts while it is made, and while it is deleted.
const STAGED: &str = ".tmp-";
const HIDDEN: &str = ".old-";

/// Whether `name`, on a shelf, is that of an entry which is being made or deleted.
pub fn is_unpublished(name: &str) -> bool {
    name.strip_prefix(STAGED).or(name.strip_prefix(HIDDEN)).is_some_and(|id| id.parse::<Id>().is_ok())
}

/// What an entry held when it was published.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The format's version.
    pub format: StoreFormat,
    /// Its files and links.
    pub files: Listing,
}

/// An entry being made, in a hidden folder beside its place. Dropping it leaves no trace.
pub struct Staged {
    shelf: Shelf,
    folder: PathBuf,
    place: PathBuf,
    /// Whether a damaged entry is in its place.
    replaces: bool,
    _lock: FileLock,
}

impl Staged {
    /// Empties the folder to build in, and returns it.
    pub fn fresh(&self) -> Result<&Path> {
        remove_tree(&self.folder)?;
        fs_err::create_dir_all(&self.folder)?;
        Ok(&self.folder)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // If this fails, `gc` or the next attempt removes it.
        let _ = remove_tree(&self.folder);
    }
}

/// A complete entry that is not yet published.
pub struct Finished(Staged);

impl Store {
    /// Reads an entry's record.
    pub fn record(&self, shelf: Shelf, id: &Id) -> Result<Record> {
        read_json(&self.path(shelf, id).join(RECORD))
    }

    /// Takes the right to make an entry, or returns `None` once it exists. `damaged` entries are made again.
    pub fn stage(&self, shelf: Shelf, id: &Id, damaged: bool) -> Result<Option<Staged>> {
        let lock = self.lock_entry(&format!("{}-{id}", shelf.name()))?;
        if !damaged && self.has(shelf, id) {
            return Ok(None);
        }
        let folder = self.shelf(shelf).join(format!("{STAGED}{id}"));
        Ok(Some(Staged { shelf, folder, place: self.path(shelf, id), replaces: damaged, _lock: lock }))
    }

    /// Makes an object of files that are on disk already, where `original` says; `None` if it exists.
    pub fn assemble(
        &self,
        id: &Id,
        files: &Listing,
        original: impl Fn(&RelPath, &FileInfo) -> PathBuf,
    ) -> Result<Option<Finished>> {
        let Some(staged) = self.stage(Shelf::Objects, id, false)? else { return Ok(None) };
        let mut tree = Tree::new(staged.fresh()?);
        for (path, node) in files {
            match node {
                Node::File(info) => tree.share(path.clone(), &original(path, info), info.clone())?,
                Node::Link(text) => tree.link(path.clone(), path.link_text(&path.follow(text)?))?,
            }
        }
        self.finish(staged, tree.finish()?).map(Some)
    }

    /// Records what was built and makes it read-only.
    pub fn finish(&self, staged: Staged, files: Listing) -> Result<Finished> {
        if staged.shelf == Shelf::Objects {
            let pool = self.make_area(Area::Files)?;
            for (path, node) in &files {
                if let Node::File(info) = node {
                    store_once(&pool, &staged.folder, path, info)?;
                }
            }
        }
        let record = Record { format: StoreFormat::NEWEST, files };
        let record_path = staged.folder.join(RECORD);
        fs_err::write(&record_path, serde_json::to_vec(&record)?)?;
        fs_err::set_permissions(&record_path, Permissions::from_mode(0o444))?;
        let folders: BTreeSet<&str> = record.files.keys().flat_map(RelPath::folders).chain([""]).collect();
        // A seal mounts its entries read-only, and `cp -r` would pass a folder's mode on to the build's own copy.
        let mode = if staged.shelf == Shelf::SealedProfiles { 0o755 } else { 0o555 };
        for folder in folders {
            fs_err::set_permissions(staged.folder.join(folder), Permissions::from_mode(mode))?;
        }
        Ok(Finished(staged))
    }

    /// Publishes entries in the order given. One sync covers them all, so a power cut cannot leave a hollow one.
    #[expect(clippy::needless_pass_by_value, reason = "dropping them releases their locks")]
    pub fn publish(&self, entries: Vec<Finished>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        nix::unistd::syncfs(fs_err::File::open(&self.home)?)
            .map_err(std::io::Error::from)
            .context("cannot sync the store")?;
        for Finished(staged) in &entries {
            if staged.replaces && staged.place.exists() {
                self.unpublish(&staged.place)?;
            }
            match fs_err::rename(&staged.folder, &staged.place) {
                // An NFS client may not have seen that another node published it.
                Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {}
                other => other?,
            }
        }
        let shelves: BTreeSet<Shelf> = entries.iter().map(|Finished(staged)| staged.shelf).collect();
        shelves.into_iter().try_for_each(|shelf| Ok(fs_err::File::open(self.shelf(shelf))?.sync_all()?))
    }

    /// Hides an entry in one step, and returns where it now is, for the caller to delete.
    pub fn hide(&self, entry: &Path) -> Result<PathBuf> {
        let hidden = entry.with_file_name(format!("{HIDDEN}{}", crate::common::files::file_name(entry)));
        remove_tree(&hidden)?;
        fs_err::rename(entry, &hidden)?;
        Ok(hidden)
    }

    fn unpublish(&self, entry: &Path) -> Result<()> {
        Ok(remove_tree(&self.hide(entry)?)?)
    }
}

/// The name in the pool of files with these bytes and this mode.
pub fn pool_name(info: &FileInfo) -> String {
    format!("{}{}", hex::encode(info.blake3), if info.exec { "x" } else { "" })
}

/// Makes a new file share its inode with an equal one in the store, or offers it to later ones.
///
/// This only saves space, so a file system that refuses a link is no error.
fn store_once(pool: &Path, root: &Path, path: &RelPath, info: &FileInfo) -> Result<()> {
    let pooled = pool.join(pool_name(info));
    let file = root.join(path);
    if !std::fs::hard_link(&file, &pooled).is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
        return Ok(());
    }
    if fs_err::metadata(&file)?.ino() == pooled.metadata().map_or(0, |it| it.ino()) {
        return Ok(());
    }
    // The pooled file may have been damaged, or left hollow by a power cut.
    if file_problem(&pooled, info).is_some() {
        let _ = std::fs::remove_file(&pooled).and_then(|()| std::fs::hard_link(&file, &pooled));
        return Ok(());
    }
    // The record's name is the one that is sure to be free.
    let spare = root.join(RECORD);
    if std::fs::hard_link(&pooled, &spare).is_ok() {
        fs_err::rename(&spare, &file)?;
    }
    Ok(())
}
