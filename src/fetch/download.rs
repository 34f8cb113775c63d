//! A stream of an archive's pinned bytes that checks their digests as they pass.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use bytes::{Buf, Bytes};
use ring::digest;

use super::Observer;
use super::remote::Remote;
use crate::catalog::source::{Sha256, Source};
use crate::common::error::Hint;
use crate::common::files::optional;

const CHUNK: u64 = 256 << 10;
/// The largest archive whose size is not pinned.
const MAX_UNSIZED: u64 = 64 << 30;
/// How much of a download is timed to decide whether to keep a copy, and how long all of it must look like taking.
const SAMPLE: usize = 4 << 20;
const SLOW_SECONDS: f64 = 20.0;

/// The ranges of `source` to fetch, each with its digest.
fn spans(source: &Source) -> Vec<(Range<u64>, Sha256)> {
    if source.ranges.is_empty() {
        return vec![(0..source.size.unwrap_or(u64::MAX), source.sha256)];
    }
    source.ranges.iter().map(|range| (range.offset..range.offset.saturating_add(range.size), range.sha256)).collect()
}

/// Ranges of a local file.
struct Local {
    file: fs_err::File,
    ranges: VecDeque<Range<u64>>,
}

impl Local {
    fn next(&mut self) -> Result<Option<Bytes>> {
        while let Some(range) = self.ranges.front_mut() {
            let mut chunk = Vec::with_capacity(CHUNK as usize);
            self.file.seek(SeekFrom::Start(range.start))?;
            range.start += (&mut self.file).take(CHUNK.min(range.end - range.start)).read_to_end(&mut chunk)? as u64;
            if !chunk.is_empty() {
                return Ok(Some(chunk.into()));
            }
            self.ranges.pop_front();
        }
        Ok(None)
    }
}

/// A copy of what has arrived, for a later run to resume from. A quick download is not worth the extra writes.
enum Copy {
    Timing(Instant, Vec<Bytes>),
    Kept(fs_err::File),
    Unwanted,
}

/// The bytes of one archive, or of its pinned ranges one after another.
pub struct Download<'a> {
    local: Option<Local>,
    remote: Option<Remote>,
    copy: Copy,
    copy_path: Option<PathBuf>,
    /// Whether some bytes come from an earlier run's copy.
    pub resumed: bool,
    total: u64,
    /// The bytes left in each span, and its digest.
    spans: VecDeque<(u64, Sha256)>,
    hasher: digest::Context,
    chunk: Bytes,
    /// The reader above sees only a stand-in, and may wrap or hide it.
    failure: Option<anyhow::Error>,
    observer: Observer<'a>,
}

impl<'a> Download<'a> {
    fn new(source: &Source, observer: Observer<'a>) -> Self {
        Self {
            local: None,
            remote: None,
            copy: Copy::Unwanted,
            copy_path: None,
            resumed: false,
            total: source.transfer_size(),
            spans: spans(source).into_iter().map(|(range, sha256)| (range.end - range.start, sha256)).collect(),
            hasher: digest::Context::new(&digest::SHA256),
            chunk: Bytes::new(),
            failure: None,
            observer,
        }
    }

    pub(super) fn from_file(source: &Source, file: fs_err::File, observer: Observer<'a>) -> Result<Self> {
        let size = file.metadata()?.len();
        ensure!(source.size.is_none_or(|pinned| pinned == size), "it has {size} bytes, which is not its pinned size");
        let ranges = spans(source).into_iter().map(|(range, _)| range).collect();
        Ok(Self { local: Some(Local { file, ranges }), ..Self::new(source, observer) })
    }

    /// Starts with the bytes in `copy_path`, if there are any, and asks `connect` for the rest.
    pub(super) fn from_network(
        source: &Source,
        copy_path: PathBuf,
        connect: impl FnOnce(Vec<Range<u64>>) -> Remote,
        observer: Observer<'a>,
    ) -> Result<Self> {
        let mut download = Self { copy: Copy::Timing(Instant::now(), Vec::new()), ..Self::new(source, observer) };
        let mut have = 0;
        if let Some(file) = optional(fs_err::File::open(&copy_path))?.filter(|_| source.size.is_some()) {
            have = file.metadata()?.len();
            download.local = Some(Local { file, ranges: VecDeque::from([Range { start: 0, end: have }]) });
            download.copy = Copy::Kept(fs_err::OpenOptions::new().append(true).open(&copy_path)?);
            download.resumed = true;
        }
        let missing = spans(source).into_iter().map(|(range, _)| {
            let held = have.min(range.end - range.start);
            have -= held;
            range.start + held..range.end
        });
        Ok(Self { remote: Some(connect(missing.collect())), copy_path: Some(copy_path), ..download })
    }

    /// Reads whatever is left and gives the verdict: every pinned byte arrived, and has its digest.
    pub fn finish(mut self) -> Result<()> {
        while let Ok(count @ 1..) = self.fill_buf().map(<[u8]>::len) {
            self.consume(count);
        }
        match self.failure.take() {
            Some(error) => Err(error),
            None => self.discard_copy(),
        }
    }

    fn discard_copy(&mut self) -> Result<()> {
        if let (Copy::Kept(_), Some(path)) = (std::mem::replace(&mut self.copy, Copy::Unwanted), &self.copy_path) {
            optional(fs_err::remove_file(path))?;
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<Bytes> {
        let mut chunk = None;
        if let Some(local) = &mut self.local {
            chunk = local.next()?;
        }
        if chunk.is_none()
            && let Some(remote) = &mut self.remote
        {
            chunk = remote.next()?;
            chunk.iter().try_for_each(|chunk| self.keep(chunk))?;
        }
        let chunk = chunk.unwrap_or_default();
        (self.observer)(chunk.len())?;
        if let Err(error) = self.check(&chunk) {
            self.discard_copy()?;
            return Err(error);
        }
        Ok(chunk)
    }

    fn keep(&mut self, chunk: &Bytes) -> Result<()> {
        match (&mut self.copy, &self.copy_path) {
            (Copy::Kept(file), _) => file.write_all(chunk)?,
            (Copy::Timing(start, chunks), Some(path)) => {
                chunks.push(chunk.clone());
                let bytes = chunks.iter().map(Bytes::len).sum::<usize>();
                let seconds = start.elapsed().as_secs_f64();
                if bytes >= SAMPLE || seconds > 1.0 {
                    let is_slow = seconds > 1.0 || seconds * self.total as f64 / bytes as f64 > SLOW_SECONDS;
                    self.copy = if is_slow {
                        let mut file = fs_err::File::create(path)?;
                        chunks.iter().try_for_each(|chunk| file.write_all(chunk))?;
                        Copy::Kept(file)
                    } else {
                        Copy::Unwanted
                    };
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Hashes a chunk; an empty one is the end of the stream.
    fn check(&mut self, mut chunk: &[u8]) -> Result<()> {
        let ended = chunk.is_empty();
        while let Some((left, pinned)) = self.spans.front_mut() {
            let (part, rest) = chunk.split_at(chunk.len().min(usize::try_from(*left)?));
            self.hasher.update(part);
            *left -= part.len() as u64;
            chunk = rest;
            let is_unsized = *left > u64::MAX / 2;
            ensure!(!is_unsized || u64::MAX - *left <= MAX_UNSIZED, "it is larger than the limit of 64 GiB");
            if *left > 0 && !ended {
                return Ok(());
            } else if *left > 0 && !is_unsized {
                bail!("it ends {left} bytes early");
            }
            let actual =
                Sha256::from(std::mem::replace(&mut self.hasher, digest::Context::new(&digest::SHA256)).finish());
            if actual != *pinned {
                let error = anyhow!("its SHA-256 is {actual}, but {pinned} is pinned");
                return Err(error.hint("the copy there is damaged or was replaced; none of it was installed"));
            }
            self.spans.pop_front();
        }
        ensure!(chunk.is_empty(), "it is longer than its pinned size");
        Ok(())
    }
}

impl BufRead for Download<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunk.is_empty() && self.failure.is_none() && !self.spans.is_empty() {
            match self.receive() {
                Ok(chunk) => self.chunk = chunk,
                Err(error) => self.failure = Some(error),
            }
        }
        if self.failure.is_some() { Err(io::Error::other("the download failed")) } else { Ok(&self.chunk) }
    }

    fn consume(&mut self, count: usize) {
        self.chunk.advance(count);
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
