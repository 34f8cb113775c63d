//! Puts objects together from blobs, which are fetched, decoded and written in any order and each only once.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rayon::prelude::*;

use super::pack::{BLOB, Digest, Packed, Piece};
use crate::common::report::Progress;
use crate::store::entry::pool_name;
use crate::store::verify::file_problem;
use crate::store::{Area, Store, install};
use crate::unpack::listing::{FileInfo, Node};
use crate::unpack::write::{buffer, set_final_state, write_at};

/// The most that a blob may take before it is decoded.
pub const MAX_BLOB: u64 = 2 * BLOB as u64;

/// Reads the blob at a path.
pub type Get<'a> = &'a (dyn Fn(&str) -> Result<Bytes> + Sync);

/// Where some bytes of a blob go.
struct Place<'a> {
    file: &'a Path,
    file_size: u64,
    at: u64,
    piece: Piece,
}

/// Makes `objects`. Unless their index is `trusted`, each file is also checked against its own digest.
pub fn unpack(store: &Store, objects: &[Packed], get: Get, trusted: bool) -> Result<()> {
    let (scratch, pool) = (store.scratch()?, store.area(Area::Files));
    let mut distinct = HashMap::<String, (&FileInfo, &[Piece])>::new();
    for (object, node) in objects.iter().flat_map(|object| object.files.values().map(move |node| (object, node))) {
        if let Node::File(info) = node {
            distinct
                .insert(pool_name(info), (info, object.pieces.get(&Digest(info.blake3)).map_or(&[], Vec::as_slice)));
        }
    }
    let is_missing =
        |(name, (info, _)): &(&String, &(&FileInfo, &[Piece]))| file_problem(&pool.join(name), info).is_some();
    let missing: BTreeMap<PathBuf, _> =
        distinct.par_iter().filter(is_missing).map(|(name, file)| (scratch.path().join(name), *file)).collect();

    let mut blobs = BTreeMap::<Digest, Vec<Place>>::new();
    for (file, (info, pieces)) in &missing {
        let mut at = 0;
        for piece in *pieces {
            blobs.entry(piece.0).or_default().push(Place { file, file_size: info.size, at, piece: *piece });
            at += u64::from(piece.2);
        }
        ensure!(at == info.size, "its index does not account for all of a file");
    }
    let bytes = missing.values().fold(0, |sum: u64, (info, _)| sum.saturating_add(info.size));
    store.check_space(bytes)?;
    // In the order of the files, so that the disk writes each from start to end.
    let mut blobs: Vec<_> = blobs.into_iter().collect();
    blobs.sort_by_key(|(_, places)| (places[0].file, places[0].at));
    write_blobs(&blobs, get, &Progress::start(objects.len(), "object", bytes))?;

    missing.par_iter().try_for_each(|(file, (info, _))| {
        set_final_state(&open(file)?, info)?;
        ensure!(trusted || file_problem(file, info).is_none(), "a file is not what the index says");
        Ok(())
    })?;
    let original = |_: &_, info: &FileInfo| {
        let new = scratch.path().join(pool_name(info));
        if missing.contains_key(&new) { new } else { pool.join(pool_name(info)) }
    };
    // In sorted order, so that two processes never wait for each other.
    let mut ordered: Vec<&Packed> = objects.iter().collect();
    ordered.sort_by_key(|object| &object.id);
    ordered.dedup_by_key(|object| &object.id);
    for batch in ordered.chunks(install::batch_size()?) {
        let made = batch.iter().filter_map(|object| store.assemble(&object.id, &object.files, original).transpose());
        store.publish(made.collect::<Result<_>>()?)?;
    }
    Ok(())
}

fn open(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(path)
}

fn write_blobs(blobs: &[(Digest, Vec<Place>)], get: Get, progress: &Progress) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = || {
        let (mut decoder, mut buffer) = (zstd::bulk::Decompressor::new()?, buffer(BLOB)?);
        while let Some((digest, places)) = blobs.get(next.fetch_add(1, Ordering::Relaxed)) {
            let size = decoder.decompress_to_buffer(&get(&digest.blob_path())?, &mut buffer[..]).unwrap_or(0);
            let bytes = &buffer[..size];
            ensure!(Digest::of(bytes) == *digest, "`{}` is damaged or was altered", digest.blob_path());
            for Place { file, file_size, at, piece: Piece(_, offset, size) } in places {
                let part = bytes.get(*offset as usize..).and_then(|rest| rest.get(..*size as usize));
                write_at(&open(file)?, *file_size, part.context("its index points outside a blob")?, *at)?;
                progress.advance(*size as usize);
            }
        }
        Ok(())
    };
    let stop_all = |_: &anyhow::Error| next.store(blobs.len(), Ordering::Relaxed);
    std::thread::scope(|scope| {
        // Each waits for the disk as well as the network.
        let workers: Vec<_> =
            (0..2 * install::workers()?).map(|_| scope.spawn(|| work().inspect_err(stop_all))).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker does not panic"))
    })
}
