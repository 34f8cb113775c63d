//! Scratch folders on the store's disk, which `gc` removes if their owner was killed.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::locks::{FileLock, is_unsupported};
use super::{Area, Store};
use crate::common::files::{children, file_name, remove_tree};
use crate::common::names::Id;

const LOCK: &str = ".lock";
/// How a name starts that goes on with six random characters.
const PREFIX: &str = "run-";

/// A private folder, removed when dropped.
pub struct Scratch {
    path: PathBuf,
    lock: Option<File>,
    _turn: Option<FileLock>,
}

impl Scratch {
    fn claim(path: PathBuf, turn: Option<FileLock>) -> Result<Self> {
        let lock = File::create(path.join(LOCK))?;
        match lock.lock() {
            // Without locks, `gc` cannot run either.
            Err(error) if is_unsupported(&error) => {}
            other => other?,
        }
        Ok(Self { path, lock: Some(lock), _turn: turn })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `path` is a scratch folder whose owner has died.
    pub fn is_abandoned(path: &Path) -> bool {
        let name = file_name(path);
        let is_random = name.strip_prefix(PREFIX).is_some_and(|rest| rest.len() == 6);
        if !is_random && name.parse::<Id>().is_err() {
            return false;
        }
        match File::options().write(true).open(path.join(LOCK)) {
            Ok(lock) => lock.metadata().is_ok_and(|it| it.len() == 0) && lock.try_lock().is_ok(),
            Err(_) => children(path).is_ok_and(|inside| inside.is_empty()),
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // On NFS an open file keeps its folder from being removed.
        self.lock.take();
        // If this fails, `gc` removes it.
        let _ = remove_tree(&self.path);
    }
}

impl Store {
    /// Makes a scratch folder; for a read-only store, among the system's temporary files.
    pub fn scratch(&self) -> Result<Scratch> {
        let _no_gc = self.lock_shared()?;
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let parent =
            if self.is_writable() { self.make_area(Area::Scratch)? } else { std::env::temp_dir().canonicalize()? };
        let path = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?.keep();
        Scratch::claim(path, None)
    }

    /// Makes an empty scratch folder whose path is the same every time, waiting for its last user.
    pub fn named_scratch(&self, name: &Id) -> Result<Scratch> {
        let _no_gc = self.lock_shared()?;
        let turn = self.lock_entry(name)?;
        let path = self.make_area(Area::Scratch)?.join(name);
        remove_tree(&path)?;
        std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700).create(&path)?;
        Scratch::claim(path, Some(turn))
    }
}
