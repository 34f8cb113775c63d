//! Puts objects together from blobs, which are fetched only for the files that the store lacks.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::blobs::{self, Destination, Get};
use super::pack::{Digest, Packed, Piece};
use crate::common::names::Id;
use crate::common::report::Progress;
use crate::store::entry::pool_name;
use crate::store::verify::file_problem;
use crate::store::{Area, Store, install};
use crate::unpack::listing::{FileInfo, Node};
use crate::unpack::write::set_final_state;

/// An object that is to be made.
struct Wanted<'a> {
    packed: &'a Packed,
    /// The files that neither the store nor an earlier object has.
    new: Vec<(PathBuf, &'a FileInfo)>,
    /// It is whole once this many blobs are written.
    blobs: usize,
}

fn files(object: &Packed) -> impl Iterator<Item = &FileInfo> {
    object.files.values().filter_map(|node| if let Node::File(info) = node { Some(info) } else { None })
}

fn size<'a>(files: impl Iterator<Item = &'a FileInfo>) -> u64 {
    files.fold(0, |sum, info| sum.saturating_add(info.size))
}

/// Whether an index was signed by a key that the user trusts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Index {
    /// Each object is published as soon as it is whole.
    Signed,
    /// None is published before every file has been checked against its own digest.
    Unsigned,
}

/// Makes `objects`.
pub fn assemble(store: &Store, objects: &[Packed], get: Get, index: Index) -> Result<()> {
    let scratch = store.scratch()?;
    let mut work = Work::new(store, scratch.path(), objects);
    // The small ones have most of the files, which are linked and synced while the large ones arrive.
    let mut ordered: Vec<&Packed> = objects.iter().collect();
    ordered.sort_by_cached_key(|object| (size(files(object)), &object.id));
    for packed in ordered {
        work.add(packed)?;
    }
    let bytes = size(work.wanted.iter().flat_map(|object| &object.new).map(|(_, info)| *info));
    store.check_space(bytes)?;

    let mut published = 0;
    blobs::write_all(&work.blobs, get, &Progress::start(objects.len(), "object", bytes), |written| {
        if index == Index::Signed || written == work.blobs.len() {
            let whole = work.wanted.partition_point(|object| object.blobs <= written);
            work.publish(&work.wanted[published..whole], index)?;
            published = whole;
        }
        Ok(())
    })
}

/// Which blobs to fetch, and where their bytes go.
struct Work<'a> {
    store: &'a Store,
    scratch: &'a Path,
    /// The names in the pool of the files that the store has.
    pooled: HashSet<String>,
    /// The names in `scratch` of the files that it lacks.
    planned: HashSet<String>,
    wanted: Vec<Wanted<'a>>,
    blobs: Vec<(Digest, Vec<Destination>)>,
    /// Each blob's place in `blobs`.
    numbers: HashMap<Digest, usize>,
}

impl<'a> Work<'a> {
    fn new(store: &'a Store, scratch: &'a Path, objects: &[Packed]) -> Self {
        let pool = store.area(Area::Files);
        let distinct: HashMap<String, &FileInfo> =
            objects.iter().flat_map(files).map(|it| (pool_name(it), it)).collect();
        let is_pooled = |(name, info): &(String, &FileInfo)| file_problem(&pool.join(name), info).is_none();
        Self {
            store,
            scratch,
            pooled: distinct.into_par_iter().filter(is_pooled).map(|(name, _)| name).collect(),
            planned: HashSet::new(),
            wanted: Vec::new(),
            blobs: Vec::new(),
            numbers: HashMap::new(),
        }
    }

    fn add(&mut self, packed: &'a Packed) -> Result<()> {
        let first_blob = self.blobs.len();
        let mut new = Vec::new();
        for info in files(packed) {
            let name = pool_name(info);
            if !self.pooled.contains(&name) && self.planned.insert(name.clone()) {
                let file = self.scratch.join(name);
                self.add_file(packed, &file, info)?;
                new.push((file, info));
            }
        }
        // Most file systems let one thread at a time write to a file, so an object's files advance side by side.
        let progress = |first: &Destination| first.at / (first.file_size / 1024 + 1);
        self.blobs[first_blob..].sort_by_key(|(_, destinations)| progress(&destinations[0]));
        self.numbers.extend(self.blobs.iter().enumerate().skip(first_blob).map(|(number, (blob, _))| (*blob, number)));
        self.wanted.push(Wanted { packed, new, blobs: self.blobs.len() });
        Ok(())
    }

    fn add_file(&mut self, packed: &Packed, file: &Path, info: &FileInfo) -> Result<()> {
        let mut at = 0;
        for piece in packed.pieces.get(&Digest(info.blake3)).into_iter().flatten() {
            let Piece(blob, _, length) = *piece;
            let number = *self.numbers.entry(blob).or_insert(self.blobs.len());
            if number == self.blobs.len() {
                self.blobs.push((blob, Vec::new()));
            }
            self.blobs[number].1.push(Destination { file: file.into(), file_size: info.size, at, piece: *piece });
            at += u64::from(length);
        }
        ensure!(at == info.size, "its index does not account for all of a file");
        Ok(())
    }

    /// Where the bytes of a file are, once its blobs are written.
    fn original(&self, info: &FileInfo) -> PathBuf {
        let name = pool_name(info);
        if self.pooled.contains(&name) { self.store.area(Area::Files).join(name) } else { self.scratch.join(name) }
    }

    fn publish(&self, whole: &[Wanted], index: Index) -> Result<()> {
        whole.par_iter().flat_map(|object| &object.new).try_for_each(|(file, info)| {
            set_final_state(&blobs::open(file)?, info)?;
            ensure!(index == Index::Signed || file_problem(file, info).is_none(), "a file is not what the index says");
            Ok(())
        })?;
        for batch in whole.chunks(install::batch_size()?) {
            // In sorted order, so that two processes never wait for each other.
            let batch: BTreeMap<&Id, &Packed> = batch.iter().map(|object| (&object.packed.id, object.packed)).collect();
            let mut made = Vec::new();
            for (id, packed) in batch {
                made.extend(self.store.assemble(id, &packed.files, |_, info| self.original(info))?);
            }
            self.store.publish(made)?;
        }
        Ok(())
    }
}
