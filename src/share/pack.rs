//! Cuts objects into blobs: independent zstd frames, each named by its digest.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zstd::zstd_safe::{CParameter, ParamSwitch};

use crate::common::error::refuse;
use crate::common::formats::PackFormat;
use crate::common::names::Id;
use crate::store::{Shelf, Store};
use crate::unpack::listing::{Listing, Node};

/// The most that a blob decodes to. Small files share one, and large ones take many.
pub const BLOB: usize = 4 << 20;
/// The most that a blob may take before it is decoded.
pub const MAX_BLOB: u64 = 2 * BLOB as u64;
/// The most that an index may take, packed or not.
pub const MAX_INDEX: u64 = 256 << 20;
const LEVEL: i32 = 7;

/// A BLAKE3 digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// Where the blob with this digest is, in a cache or a bundle.
    pub fn blob_path(self) -> String {
        format!("blobs/{}", hex::encode(self.0))
    }
}

/// Some bytes of a file: a blob, an offset in it, and a length.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Piece(pub Digest, pub u32, pub u32);

/// How to put one object together from blobs.
#[derive(Serialize, Deserialize)]
pub struct Packed {
    pub format: PackFormat,
    pub id: Id,
    pub files: Listing,
    /// For each distinct file that is not empty, its pieces in order.
    pub pieces: BTreeMap<Digest, Vec<Piece>>,
}

/// `value` as compressed JSON.
pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(&serde_json::to_vec(value)?, LEVEL)?)
}

/// The reverse of [`encode`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut json = Vec::new();
    zstd::Decoder::with_buffer(bytes)?.take(MAX_INDEX + 1).read_to_end(&mut json)?;
    ensure!(json.len() as u64 <= MAX_INDEX, "its index is larger than the limit of 256 MiB");
    Ok(serde_json::from_slice(&json)?)
}

/// Writes a blob at its path.
pub type Put<'a> = &'a (dyn Fn(&str, Vec<u8>) -> Result<()> + Sync);

/// A run of one file's bytes that is to go into a blob.
struct Cut {
    file: Digest,
    path: PathBuf,
    offset: u64,
    size: usize,
}

/// Packs objects, writing each distinct file once.
#[derive(Default)]
pub struct Packer {
    /// The files that are in blobs already.
    pub known: HashMap<Digest, Vec<Piece>>,
}

impl Packer {
    pub fn pack(&mut self, store: &Store, id: &Id, put: Put) -> Result<Packed> {
        if !store.verify(&[(Shelf::Objects, id.clone())])?.is_empty() {
            refuse!("{id} is damaged"; "run `gpustore verify --repair`");
        }
        let root = store.path(Shelf::Objects, id);
        let files = store.record(Shelf::Objects, id)?.files;
        let mut blobs = Vec::<Vec<Cut>>::new();
        let mut room = 0;
        let mut own = BTreeSet::new();
        for (path, node) in &files {
            let Node::File(info) = node else { continue };
            let file = Digest(info.blake3);
            if !own.insert(file) || self.known.contains_key(&file) {
                continue;
            }
            for offset in (0..info.size).step_by(BLOB) {
                let size = BLOB.min(usize::try_from(info.size - offset)?);
                if size > room {
                    blobs.push(Vec::new());
                    room = BLOB;
                }
                room -= size;
                blobs.last_mut().context("a blob was started")?.push(Cut { file, path: root.join(path), offset, size });
            }
        }
        let digests: Vec<Digest> = blobs.par_iter().map(|cuts| write_blob(cuts, put)).collect::<Result<_>>()?;
        for (cuts, blob) in blobs.iter().zip(digests) {
            let mut offset = 0;
            for cut in cuts {
                self.known.entry(cut.file).or_default().push(Piece(blob, offset, cut.size.try_into()?));
                offset += u32::try_from(cut.size)?;
            }
        }
        let pieces = own.into_iter().filter_map(|file| Some((file, self.known.get(&file)?.clone()))).collect();
        Ok(Packed { format: PackFormat::NEWEST, id: id.clone(), files, pieces })
    }
}

fn write_blob(cuts: &[Cut], put: Put) -> Result<Digest> {
    let mut bytes = Vec::new();
    for Cut { path, offset, size, .. } in cuts {
        let start = bytes.len();
        bytes.resize(start + size, 0);
        fs_err::File::open(path)?.file().read_exact_at(&mut bytes[start..], *offset)?;
    }
    let frame = compress(&bytes)?;
    let digest = Digest::of(&frame);
    put(&digest.blob_path(), frame)?;
    Ok(digest)
}

/// A blob is packed once and decoded often. Long matches and plain literals decode in 60% of the time that zstd's
/// defaults take, and a high level wins back half of the bytes that they cost.
fn compress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = zstd::bulk::Compressor::new(LEVEL)?;
    encoder.set_parameter(CParameter::MinMatch(7))?;
    encoder.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Disable))?;
    encoder.compress(bytes)
}
