//! The one writer of trees. Whatever it is given, it writes nothing outside its folder.
//!
//! Paths are `RelPath`s, folders are only ever ones it made, files are created exclusively,
//! and links are made last, so nothing is written through one.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::listing::{FileInfo, Listing, Node};
use super::write::{self, set_final_state};
use crate::common::files::RECORD;
use crate::common::names::RelPath;

const MAX_ENTRIES: usize = 500_000;

/// A tree being written.
pub struct Tree {
    root: PathBuf,
    listing: Listing,
    folders: HashSet<String>,
    buffers: Vec<memmap2::MmapMut>,
}

impl Tree {
    /// Starts a tree in the existing, empty folder `root`.
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), listing: Listing::new(), folders: HashSet::new(), buffers: Vec::new() }
    }

    /// What has been added so far.
    pub fn listing(&mut self) -> &mut Listing {
        &mut self.listing
    }

    /// Checks that `path` is free, makes the folders above it, and returns its place on disk.
    fn claim(&mut self, path: &RelPath) -> Result<PathBuf> {
        ensure!(
            self.listing.len() + self.folders.len() < MAX_ENTRIES,
            "it has more than the limit of {MAX_ENTRIES} entries"
        );
        ensure!(!path.is_empty() && path.below(RECORD).is_none(), "the name `{path}` is reserved");
        ensure!(!self.listing.contains_key(path) && !self.folders.contains(&**path), "`{path}` appears twice");
        let missing: Vec<&str> = path.folders().take_while(|folder| !self.folders.contains(*folder)).collect();
        for folder in missing.into_iter().rev() {
            ensure!(
                !self.listing.contains_key(folder),
                "`{path}` would be written through `{folder}`, which is no folder"
            );
            fs_err::create_dir(self.root.join(folder))?;
            self.folders.insert(folder.to_owned());
        }
        Ok(self.root.join(path))
    }

    /// Adds a file with these bytes.
    pub fn bytes(&mut self, path: RelPath, exec: bool, mut bytes: &[u8]) -> Result<()> {
        self.file(path, exec, bytes.len() as u64, &mut bytes)
    }

    /// Adds a file with the bytes of `content`, which must be `size` in number.
    pub fn file(&mut self, path: RelPath, exec: bool, size: u64, content: &mut dyn Read) -> Result<()> {
        let place = self.claim(&path)?;
        let mut info = FileInfo { size, blake3: [0; 32], exec, placeholder: None };
        let mut write = || -> Result<()> {
            let file = File::options().write(true).create_new(true).mode(0o600).open(&place)?;
            // One byte more, so that a longer file shows and a checksum at its end is reached.
            let hasher = write::copy(&mut content.take(size.saturating_add(1)), size, &file, &mut self.buffers)?;
            ensure!(hasher.count() == size, "it does not have the {size} bytes that were declared");
            info.blake3 = hasher.finalize().into();
            Ok(set_final_state(&file, &info)?)
        };
        write().with_context(|| format!("cannot write `{path}`"))?;
        self.listing.insert(path, Node::File(info));
        Ok(())
    }

    /// Adds the stored file `original`, which `info` describes: by a hard link, else a reflink, else a copy.
    pub fn share(&mut self, path: RelPath, original: &Path, info: FileInfo) -> Result<()> {
        let place = self.claim(&path)?;
        if std::fs::hard_link(original, &place).is_err() {
            reflink_copy::reflink_or_copy(original, &place)
                .with_context(|| format!("cannot copy `{}`", original.display()))?;
            set_final_state(&File::open(&place)?, &info)?;
        }
        self.listing.insert(path, Node::File(info));
        Ok(())
    }

    /// Adds a second name for a file of this tree.
    pub fn alias(&mut self, path: RelPath, original: &RelPath) -> Result<()> {
        let Some(Node::File(info)) = self.listing.get(original).cloned() else {
            anyhow::bail!("`{path}` is a hard link to `{original}`, which is not a file kept before it");
        };
        self.share(path, &self.root.join(original), info)
    }

    /// Adds a symbolic link with this text.
    pub fn link(&mut self, path: RelPath, text: String) -> Result<()> {
        self.claim(&path)?;
        self.listing.insert(path, Node::Link(text));
        Ok(())
    }

    /// Makes the links, and returns what the tree holds.
    pub fn finish(self) -> Result<Listing> {
        for (path, node) in &self.listing {
            if let Node::Link(text) = node {
                fs_err::os::unix::fs::symlink(text, self.root.join(path))?;
            }
        }
        Ok(self.listing)
    }
}
