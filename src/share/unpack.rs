//! Puts objects together from blobs, which are fetched only for the files that the store lacks.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::blobs::{self, Get, Place};
use super::pack::{Digest, Packed};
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

/// Makes `objects`, publishing each as soon as it is whole.
///
/// Unless their index is `trusted`, none is published before every file has been checked against its own digest.
pub fn unpack(store: &Store, objects: &[Packed], get: Get, trusted: bool) -> Result<()> {
    let (scratch, pool) = (store.scratch()?, store.area(Area::Files));
    let distinct: HashMap<String, &FileInfo> = objects.iter().flat_map(files).map(|it| (pool_name(it), it)).collect();
    let is_pooled = |(name, info): &(String, &FileInfo)| file_problem(&pool.join(name), info).is_none();
    let pooled: HashSet<String> = distinct.into_par_iter().filter(is_pooled).map(|(name, _)| name).collect();
    let original = |_: &_, info: &FileInfo| {
        let name = pool_name(info);
        if pooled.contains(&name) { pool.join(name) } else { scratch.path().join(name) }
    };

    // The small ones have most of the files, which are linked and synced while the large ones arrive.
    let mut ordered: Vec<&Packed> = objects.iter().collect();
    ordered.sort_by_cached_key(|object| (size(files(object)), &object.id));
    let (mut wanted, mut seen) = (Vec::new(), pooled.clone());
    let (mut blobs, mut numbers) = (Vec::<(Digest, Vec<Place>)>::new(), HashMap::new());
    for packed in ordered {
        let new = files(packed).filter(|info| seen.insert(pool_name(info)));
        let new: Vec<_> = new.map(|info| (scratch.path().join(pool_name(info)), info)).collect();
        for (file, info) in &new {
            let mut at = 0;
            for piece in packed.pieces.get(&Digest(info.blake3)).into_iter().flatten() {
                let number = *numbers.entry(piece.0).or_insert_with(|| {
                    blobs.push((piece.0, Vec::new()));
                    blobs.len() - 1
                });
                blobs[number].1.push(Place { file: file.clone(), file_size: info.size, at, piece: *piece });
                at += u64::from(piece.2);
            }
            ensure!(at == info.size, "its index does not account for all of a file");
        }
        wanted.push(Wanted { packed, new, blobs: blobs.len() });
    }
    // Most file systems let one thread at a time write to a file, so an object's files advance side by side.
    let mut first = 0;
    for object in &wanted {
        blobs[first..object.blobs].sort_by_key(|(_, places)| places[0].at / (places[0].file_size / 1024 + 1));
        first = object.blobs;
    }
    let bytes = size(wanted.iter().flat_map(|object| &object.new).map(|(_, info)| *info));
    store.check_space(bytes)?;

    let mut waiting = &wanted[..];
    blobs::write_all(&blobs, get, &Progress::start(objects.len(), "object", bytes), |written| {
        if !trusted && written < blobs.len() {
            return Ok(());
        }
        let whole;
        (whole, waiting) = waiting.split_at(waiting.partition_point(|object| object.blobs <= written));
        whole.par_iter().flat_map(|object| &object.new).try_for_each(|(file, info)| {
            set_final_state(&blobs::open(file)?, info)?;
            ensure!(trusted || file_problem(file, info).is_none(), "a file is not what the index says");
            Ok(())
        })?;
        for batch in whole.chunks(install::batch_size()?) {
            // In sorted order, so that two processes never wait for each other.
            let mut batch: Vec<&Packed> = batch.iter().map(|object| object.packed).collect();
            batch.sort_by_key(|object| &object.id);
            batch.dedup_by_key(|object| &object.id);
            let made = batch.iter().filter_map(|it| store.assemble(&it.id, &it.files, original).transpose());
            store.publish(made.collect::<Result<_>>()?)?;
        }
        Ok(())
    })
}
