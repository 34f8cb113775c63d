//! The one writer of trees. Whatever it is given, it writes nothing outside its folder.
//!
//! Paths are `RelPath`s, folders are only ever ones it made, files are created exclusively,
//! and links are made last, so nothing is written through one.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::listing::{FileInfo, Listing, Node};
use crate::common::files::RECORD;
use crate::common::names::RelPath;

/// Every stored file's time, and `SOURCE_DATE_EPOCH`: 2 January 1980, which zip can hold in any time zone.
pub const EPOCH: u64 = 315_619_200;

const MAX_ENTRIES: usize = 500_000;
const BUFFER: usize = 1 << 20;

/// A tree being written.
pub struct Tree {
    root: PathBuf,
    listing: Listing,
    folders: HashSet<String>,
    buffer: Vec<u8>,
}

impl Tree {
    /// Starts a tree in the existing, empty folder `root`.
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), listing: Listing::new(), folders: HashSet::new(), buffer: Vec::new() }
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

    /// Adds a file with the bytes of `content`.
    pub fn file(&mut self, path: RelPath, exec: bool, content: &mut dyn Read) -> Result<FileInfo> {
        let place = self.claim(&path)?;
        let mut info = FileInfo { size: 0, blake3: [0; 32], exec, placeholder: None };
        let mut write = || -> io::Result<()> {
            let file = File::options().write(true).create_new(true).mode(0o600).open(&place)?;
            self.buffer.resize(BUFFER, 0);
            let mut sink = Sink { file: &file, hasher: blake3::Hasher::new() };
            let count = read_full(content, &mut self.buffer)?;
            sink.write(&self.buffer[..count])?;
            if count == BUFFER {
                copy_in_parallel(content, &mut sink)?;
            }
            (info.size, info.blake3) = (sink.hasher.count(), sink.hasher.finalize().into());
            set_final_state(&file, &info)
        };
        write().with_context(|| format!("cannot write `{path}`"))?;
        self.listing.insert(path, Node::File(info.clone()));
        Ok(info)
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

struct Sink<'a> {
    file: &'a File,
    hasher: blake3::Hasher,
}

impl Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let offset = self.hasher.count();
        self.hasher.update(bytes);
        write_at(self.file, bytes, offset)
    }
}

/// Writes `bytes`, and if they are many starts the disk on them, so that little is left for the sync before publishing.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)?;
    if bytes.len() >= BUFFER {
        let [offset, count] = [offset, bytes.len() as u64].map(u64::cast_signed);
        // SAFETY: the call takes no pointers. It is only a hint, so it may fail.
        unsafe { libc::sync_file_range(file.as_raw_fd(), offset, count, libc::SYNC_FILE_RANGE_WRITE) };
    }
    Ok(())
}

/// Gives a file the mode and time of a stored one.
pub fn set_final_state(file: &File, info: &FileInfo) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(info.mode()))?;
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(EPOCH))
}

/// Fills `buffer` unless the reader ends first.
fn read_full(reader: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match reader.read(&mut buffer[filled..])? {
            0 => break,
            count => filled += count,
        }
    }
    Ok(filled)
}

/// Decodes on this thread while another hashes and writes.
fn copy_in_parallel(content: &mut dyn Read, sink: &mut Sink) -> io::Result<()> {
    let (send_full, full) = mpsc::channel::<(Vec<u8>, usize)>();
    let (send_empty, empty) = mpsc::channel();
    // Moved in, so that an early return closes the channel and the writer ends.
    std::thread::scope(move |scope| {
        let writer = scope.spawn(move || {
            full.into_iter().try_for_each(|(buffer, count)| {
                sink.write(&buffer[..count])?;
                // The reader may have finished.
                let _ = send_empty.send(buffer);
                io::Result::Ok(())
            })
        });
        for mut buffer in std::iter::repeat_with(|| vec![0; BUFFER]).take(3).chain(empty) {
            let count = read_full(content, &mut buffer)?;
            if send_full.send((buffer, count)).is_err() || count < BUFFER {
                break;
            }
        }
        drop(send_full);
        writer.join().expect("the writer does not panic")
    })
}
