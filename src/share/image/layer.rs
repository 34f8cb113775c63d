//! Writes an image's layers: tar files that depend on their contents alone, compressed on every core.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use flate2::write::GzEncoder;
use rayon::prelude::*;
use ring::digest::{Context, SHA256};
use tar::{EntryType, Header};

use super::Blob;
use crate::common::cores;
use crate::common::names::Id;
use crate::profile::SEALED_ROOT;
use crate::store::entry::pool_name;
use crate::store::{Shelf, Store};
use crate::unpack::listing::Node;
use crate::unpack::write::EPOCH;

/// The bytes in one gzip member. gzip is the one format that every runtime reads.
const MEMBER: usize = 2 << 20;

struct Gzip {
    file: tempfile::NamedTempFile,
    pending: Vec<u8>,
    plain: Context,
    packed: Context,
}

impl Write for Gzip {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Whole members only, so that the result does not depend on the number of cores.
        let count = bytes.len().min(4 * cores().min(16) * MEMBER - self.pending.len());
        self.pending.extend_from_slice(&bytes[..count]);
        if count < bytes.len() {
            self.compress()?;
        }
        if count == 0 && !bytes.is_empty() { self.write(bytes) } else { Ok(count) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Gzip {
    fn compress(&mut self) -> io::Result<()> {
        let member = |bytes: &[u8]| {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(2));
            encoder.write_all(bytes).and_then(|()| encoder.finish())
        };
        let (members, ()) = rayon::join(
            || self.pending.par_chunks(MEMBER).map(member).collect::<io::Result<Vec<_>>>(),
            || self.plain.update(&self.pending),
        );
        self.pending.clear();
        members?.iter().try_for_each(|bytes| self.file.write_all(bytes).map(|()| self.packed.update(bytes)))
    }
}

/// A layer being written. Paths may start with `/`.
pub struct Layer {
    tar: tar::Builder<io::BufWriter<Gzip>>,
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
        let (file, plain, packed) =
            (tempfile::NamedTempFile::new_in(folder)?, Context::new(&SHA256), Context::new(&SHA256));
        let gzip = io::BufWriter::with_capacity(MEMBER, Gzip { file, pending: Vec::new(), plain, packed });
        Ok(Self { tar: tar::Builder::new(gzip), folders: BTreeSet::from([PathBuf::new()]) })
    }

    pub fn folder(&mut self, path: &Path, mode: u32) -> Result<()> {
        if !self.folders.contains(relative(path)) {
            self.add(path, header(EntryType::Directory, mode, 0), io::empty())?;
            self.folders.insert(relative(path).into());
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, mut header: Header, content: impl Read) -> Result<()> {
        path.parent().map(|folder| self.folder(folder, 0o755)).transpose()?;
        Ok(self.tar.append_data(&mut header, relative(path), content)?)
    }

    pub fn file(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.add(path, header(EntryType::Regular, 0o444, bytes.len() as u64), bytes)
    }

    pub fn link(&mut self, path: &Path, target: &Path) -> Result<()> {
        path.parent().map(|folder| self.folder(folder, 0o755)).transpose()?;
        Ok(self.tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), relative(path), target)?)
    }

    /// Adds the sealed entry `id`, at its place under `/gpustore`.
    pub fn entry(&mut self, store: &Store, id: &Id) -> Result<()> {
        let (root, mut first_names) = (store.path(Shelf::Sealed, id), HashMap::<String, PathBuf>::new());
        // A plan says where its archives came from, which is no part of the profile.
        for (path, node) in
            store.record(Shelf::Sealed, id)?.files.iter().filter(|(path, _)| &***path != crate::profile::PLAN)
        {
            let inside = Path::new(SEALED_ROOT).join(id).join(path);
            match node {
                Node::Link(text) => self.link(&inside, text.as_ref())?,
                Node::File(info) if let Some(first) = first_names.get(&pool_name(info)) => {
                    inside.parent().map(|folder| self.folder(folder, 0o755)).transpose()?;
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
        let mut gzip = self.tar.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        gzip.compress()?;
        Ok((Blob::new(gzip.file, gzip.packed.finish())?, super::digest_text(gzip.plain.finish())))
    }
}
