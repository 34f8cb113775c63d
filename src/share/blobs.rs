//! Fetches, checks and decodes blobs on many threads, and writes their bytes into files.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};

use super::pack::{BLOB, Digest, Piece};
use crate::common::report::Progress;
use crate::store::install;
use crate::unpack::write::{buffer, write_at};

/// Reads the blob at a path, into memory that has been used before.
pub type Get<'a> = &'a (dyn Fn(&str, Vec<u8>) -> Result<Vec<u8>> + Sync);

/// Where some bytes of a blob go.
pub struct Destination {
    pub file: PathBuf,
    pub file_size: u64,
    pub at: u64,
    pub piece: Piece,
}

/// Opens a file that other threads may be writing other parts of.
pub fn open(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(path)
}

/// Writes `blobs`, starting them in order. Meanwhile it tells `written` how many of the first are complete.
pub fn write_all(
    blobs: &[(Digest, Vec<Destination>)],
    get: Get,
    progress: &Progress,
    mut written: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = |done: mpsc::Sender<usize>| {
        let mut decoder = zstd::bulk::Decompressor::new()?;
        let mut frame = Vec::new();
        let mut decoded = buffer(BLOB)?;
        loop {
            let number = next.fetch_add(1, Ordering::Relaxed);
            let Some((digest, destinations)) = blobs.get(number) else { return Ok(()) };
            let path = digest.blob_path();
            frame = get(&path, frame)?;
            ensure!(Digest::of(&frame) == *digest, "`{path}` is damaged or was altered");
            let size = decoder
                .decompress_to_buffer(&frame, &mut decoded[..])
                .with_context(|| format!("cannot decode `{path}`"))?;
            for Destination { file, file_size, at, piece: Piece(_, offset, count) } in destinations {
                let part = decoded[..size].get(*offset as usize..).and_then(|rest| rest.get(..*count as usize));
                write_at(&open(file)?, *file_size, part.context("its index points outside a blob")?, *at)?;
                progress.advance(*count as usize);
            }
            // Nobody listens after a failure.
            let _ = done.send(number);
        }
    };
    let mut follow = |done: mpsc::Receiver<usize>| {
        let mut is_done = vec![false; blobs.len()];
        let mut complete = 0;
        written(0)?;
        while let Ok(first) = done.recv() {
            [first].into_iter().chain(done.try_iter()).for_each(|number| is_done[number] = true);
            complete += is_done[complete..].iter().take_while(|it| **it).count();
            written(complete)?;
        }
        Ok(())
    };
    let stop_all = |_: &anyhow::Error| next.store(blobs.len(), Ordering::Relaxed);
    let (send, done) = mpsc::channel();
    // Each waits for the disk as well as the network.
    let senders = vec![send; (2 * install::workers()?).min(blobs.len())];
    std::thread::scope(|scope| {
        let workers: Vec<_> =
            senders.into_iter().map(|send| scope.spawn(|| work(send).inspect_err(stop_all))).collect();
        follow(done).inspect_err(stop_all)?;
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker does not panic"))
    })
}
