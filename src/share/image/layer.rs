//! Writes an image's layers: tar files that depend on their contents alone, compressed on every core.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use gzp::deflate::Gzip;
use gzp::par::compress::{ParCompress, ParCompressBuilder};
use gzp::{Compression, ZWriter};
use ring::digest::{Context, SHA256};
use tar::{EntryType, Header};
use tempfile::NamedTempFile;

use super::Blob;
use crate::common::cores;
use crate::common::names::Id;
use crate::profile::SEALED_ROOT;
use crate::store::entry::pool_name;
use crate::store::{Shelf, Store};
use crate::unpack::listing::Node;
use crate::unpack::write::EPOCH;

/// The bytes that one thread compresses at a time. It is fixed, so the result does not depend on the number of cores.
const BLOCK: usize = 2 << 20;

/// A writer that digests what passes through it.
struct Hashed<W> {
    inner: W,
    digest: Context,
}

impl<W> Hashed<W> {
    fn new(inner: W) -> Self {
        Self { inner, digest: Context::new(&SHA256) }
    }
}

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.inner.write(bytes)?;
        self.digest.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// gzip is the one format that every runtime reads.
type Compressor = ParCompress<'static, Gzip, Hashed<NamedTempFile>>;

/// A layer being written. Paths may start with `/`.
pub struct Layer {
    tar: tar::Builder<Hashed<Compressor>>,
    folders: BTreeSet<PathBuf>,
}

pub fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(EPOCH);
    header
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

impl Layer {
    pub fn new(folder: &Path) -> Result<Self> {
        let builder = ParCompressBuilder::new().compression_level(Compression::new(2)).buffer_size(BLOCK)?;
        let gzip =
            Hashed::new(builder.num_threads(cores().min(16))?.from_writer(Hashed::new(NamedTempFile::new_in(folder)?)));
        Ok(Self { tar: tar::Builder::new(gzip), folders: BTreeSet::from([PathBuf::new()]) })
    }

    pub fn folder(&mut self, path: &Path, mode: u32) -> Result<()> {
        if !self.folders.contains(relative(path)) {
            self.add(path, header(EntryType::Directory, mode, 0), io::empty())?;
            self.folders.insert(relative(path).into());
        }
        Ok(())
    }

    fn folder_of(&mut self, path: &Path) -> Result<()> {
        path.parent().map_or(Ok(()), |folder| self.folder(folder, 0o755))
    }

    fn add(&mut self, path: &Path, mut header: Header, content: impl Read) -> Result<()> {
        self.folder_of(path)?;
        Ok(self.tar.append_data(&mut header, relative(path), content)?)
    }

    pub fn file(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.add(path, header(EntryType::Regular, 0o444, bytes.len() as u64), bytes)
    }

    pub fn link(&mut self, path: &Path, target: &Path) -> Result<()> {
        self.folder_of(path)?;
        Ok(self.tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), relative(path), target)?)
    }

    /// Adds the sealed entry `id`, at its place under `/gpustore`.
    pub fn entry(&mut self, store: &Store, id: &Id) -> Result<()> {
        let root = store.path(Shelf::SealedProfiles, id);
        let mut first_names = HashMap::<String, PathBuf>::new();
        // A plan says where its archives came from, which is no part of the profile.
        for (path, node) in
            store.record(Shelf::SealedProfiles, id)?.files.iter().filter(|(path, _)| &***path != crate::profile::PLAN)
        {
            let inside = Path::new(SEALED_ROOT).join(id).join(path);
            match node {
                Node::Link(text) => self.link(&inside, text.as_ref())?,
                Node::File(info) if let Some(first) = first_names.get(&pool_name(info)) => {
                    self.folder_of(&inside)?;
                    let mut header = header(EntryType::Link, info.mode(), 0);
                    self.tar.append_link(&mut header, relative(&inside), relative(first))?;
                }
                Node::File(info) => {
                    let file = fs_err::File::open(root.join(path))?;
                    self.add(&inside, header(EntryType::Regular, info.mode(), info.size), file)?;
                    first_names.insert(pool_name(info), inside);
                }
            }
        }
        Ok(())
    }

    /// The compressed layer, and the digest of its tar file.
    pub fn finish(self) -> Result<(Blob, String)> {
        let mut plain = self.tar.into_inner()?;
        let packed = plain.inner.finish()?;
        Ok((Blob::new(packed.inner, packed.digest.finish())?, super::digest_text(plain.digest.finish())))
    }
}
