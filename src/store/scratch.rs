//! Scratch folders on the store's disk, which `gc` removes if their owner was killed.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::locks::Lock;
use super::{Area, Store};
use crate::common::files::remove_tree;

const LOCK: &str = ".lock";

/// A private folder, removed when dropped.
pub struct Scratch {
    path: PathBuf,
    lock: Option<File>,
    _turn: Option<Lock>,
}

impl Scratch {
    fn claim(path: PathBuf, turn: Option<Lock>) -> Result<Self> {
        let lock = File::create(path.join(LOCK))?;
        lock.lock()?;
        Ok(Self { path, lock: Some(lock), _turn: turn })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the scratch folder at `path` still has an owner.
    pub fn is_in_use(path: &Path) -> bool {
        File::options().write(true).open(path.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_err())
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
    /// Makes a scratch folder.
    pub fn scratch(&self) -> Result<Scratch> {
        let _no_gc = self.lock_shared()?;
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let path = tempfile::Builder::new()
            .prefix("run-")
            .permissions(private)
            .tempdir_in(self.make_area(Area::Scratch)?)?
            .keep();
        Scratch::claim(path, None)
    }

    /// Makes an empty scratch folder whose path is the same every time, waiting for its last user.
    pub fn named_scratch(&self, name: &str) -> Result<Scratch> {
        let _no_gc = self.lock_shared()?;
        let turn = self.lock_entry(name)?;
        let path = self.make_area(Area::Scratch)?.join(name);
        remove_tree(&path)?;
        std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o700).create(&path)?;
        Scratch::claim(path, Some(turn))
    }
}
