//! One file that holds whole profiles: a zip file of blobs, and an index.

use std::collections::{BTreeSet, HashSet};
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::assemble::{self, assemble};
use super::pack::{self, Digest, MAX_BLOB, MAX_INDEX, Packed, Packer};
use crate::common::files::write_atomic_with;
use crate::common::formats::BundleFormat;
use crate::common::names::Id;
use crate::resolve::plan::Plan;
use crate::store::{Shelf, Store};

const INDEX: &str = "index.json.zst";

#[derive(Serialize, Deserialize)]
struct Index {
    format: BundleFormat,
    plans: Vec<Plan>,
    objects: Vec<Packed>,
}

/// Writes `plans` and the objects `ids` to `path`. Returns the index's digest, which vouches for all the rest.
pub fn write(store: &Store, plans: Vec<Plan>, ids: &BTreeSet<Id>, path: &Path) -> Result<String> {
    write_atomic_with(path, |file| {
        let zip = Mutex::new((ZipWriter::new(BufWriter::new(file)), HashSet::new()));
        let put = |name: &str, bytes: Vec<u8>| {
            let (zip, names) = &mut *zip.lock().unwrap_or_else(PoisonError::into_inner);
            if names.insert(name.to_owned()) {
                zip.start_file(name, SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored))?;
                zip.write_all(&bytes)?;
            }
            Ok(())
        };
        let mut packer = Packer::default();
        let objects = ids.iter().map(|id| packer.pack(store, id, &put)).collect::<Result<_>>()?;
        let index = pack::encode(&Index { format: BundleFormat::NEWEST, plans, objects })?;
        let digest = hex::encode(Digest::of(&index).0);
        put(INDEX, index)?;
        zip.into_inner().unwrap_or_else(PoisonError::into_inner).0.finish()?.flush()?;
        Ok(digest)
    })
}

/// Checks the bundle at `path`, against `digest` too if given, and makes its objects. Returns its plans.
pub fn read(store: &Store, path: &Path, digest: Option<&str>) -> Result<Vec<Plan>> {
    let zip = Mutex::new(
        ZipArchive::new(BufReader::new(fs_err::File::open(path)?)).context("it is not a bundle, or it is cut short")?,
    );
    let get = |name: &str, limit: u64, mut bytes: Vec<u8>| -> Result<Vec<u8>> {
        let mut zip = zip.lock().unwrap_or_else(PoisonError::into_inner);
        bytes.clear();
        let member = zip.by_name(name).with_context(|| format!("it has no `{name}`"))?;
        member.take(limit + 1).read_to_end(&mut bytes).with_context(|| format!("`{name}` is damaged"))?;
        ensure!(bytes.len() as u64 <= limit, "`{name}` is larger than the limit of {limit} bytes");
        Ok(bytes)
    };
    let index = get(INDEX, MAX_INDEX, Vec::new())?;
    let actual = hex::encode(Digest::of(&index).0);
    ensure!(
        digest.is_none_or(|it| it.trim().eq_ignore_ascii_case(&actual)),
        "its digest is {actual}, which is not the one given"
    );
    let Index { plans, mut objects, .. } = pack::decode(&index).context("cannot read its index")?;
    objects.retain(|object| !store.has(Shelf::Objects, &object.id));
    if !objects.is_empty() {
        assemble(store, &objects, &|name, memory| get(name, MAX_BLOB, memory), assemble::Index::Unsigned)?;
    }
    Ok(plans)
}
