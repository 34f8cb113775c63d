//! Fetches and unpacks objects, many at once, while another thread syncs and publishes the finished ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, OnceLock, PoisonError, mpsc};

use anyhow::{Context, Result, ensure};
use indicatif::DecimalBytes;

use super::entry::Finished;
use super::{Area, Shelf, Store};
use crate::common::cores;
use crate::common::error::{Hint, refuse};
use crate::common::names::Id;
use crate::common::report::Progress;
use crate::fetch::{Fetcher, Observer, is_out_of_space};
use crate::resolve::plan::Object;
use crate::unpack::unpack;

/// Vendor archives unpack to at least about this many times their size.
const EXPANSION: u64 = 2;
const SPACE_HINT: &str =
    "free some with `gpustore gc`, ask for less with `--slim` or `:components`, or move `GPUSTORE_HOME`";

impl Store {
    /// Makes every one of `objects` that is absent or `damaged`. The caller holds the store lock.
    pub fn install<'a>(
        &self,
        objects: impl IntoIterator<Item = &'a Object>,
        damaged: &BTreeSet<Id>,
        fetcher: &Fetcher,
    ) -> Result<()> {
        let distinct: BTreeMap<Id, &Object> = objects.into_iter().map(|object| (object.id(), object)).collect();
        let mut queue: Vec<_> =
            distinct.into_iter().filter(|(id, _)| damaged.contains(id) || !self.has(Shelf::Objects, id)).collect();
        if queue.is_empty() {
            return Ok(());
        }
        self.check_writable()?;
        // The largest is taken first, since it finishes last.
        queue.sort_by_key(|(_, object)| object.source.transfer_size());
        let bytes = queue.iter().fold(0, |sum: u64, (_, object)| sum.saturating_add(object.source.transfer_size()));
        self.check_space(bytes.saturating_mul(EXPANSION))?;

        let progress = Progress::start(queue.len(), "archive", bytes);
        let workers = workers()?.min(queue.len());
        let queue = Mutex::new(queue);
        let failure = OnceLock::new();
        let observer = |count| {
            progress.advance(count);
            ensure!(failure.get().is_none(), "another download failed");
            Ok(())
        };
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).pop().filter(|_| failure.get().is_none());
        let (send, finished) = mpsc::sync_channel(2 * workers);
        std::thread::scope(|scope| {
            for (rank, send) in std::iter::repeat_n(send, workers).enumerate() {
                let next = &next;
                let observer = &observer;
                let failure = &failure;
                let progress = &progress;
                scope.spawn(move || {
                    if rank > 0 {
                        lower_priority();
                    }
                    while let Some((id, object)) = next() {
                        match self.make(&id, object, damaged.contains(&id), fetcher, observer) {
                            Ok(entry) => {
                                progress.finished(id.label(), object.source.transfer_size());
                                entry
                                    .into_iter()
                                    .try_for_each(|entry| send.send(entry))
                                    .expect("the publisher outlives us");
                            }
                            Err(error) => drop(failure.set(error)),
                        }
                    }
                });
            }
            while let Ok(first) = finished.recv() {
                if let Err(error) = self.publish([first].into_iter().chain(finished.try_iter()).collect()) {
                    let _ = failure.set(error);
                }
            }
        });
        failure
            .into_inner()
            .map_or(Ok(()), |error| Err(if is_out_of_space(&error) { error.hint(SPACE_HINT) } else { error }))
    }

    /// Returns `None` if another process made the object meanwhile.
    fn make(
        &self,
        id: &Id,
        object: &Object,
        damaged: bool,
        fetcher: &Fetcher,
        observer: Observer,
    ) -> Result<Option<Finished>> {
        let Some(staged) = self.stage(Shelf::Objects, id, damaged)? else { return Ok(None) };
        let Object { source, layout, .. } = object;
        let files = fetcher.fetch(source, &self.make_area(Area::Downloads)?.join(id), observer, |download| {
            unpack(source, layout, download, staged.fresh()?)
                .with_context(|| format!("cannot unpack `{}`", source.file_name()))
        })?;
        self.finish(staged, files).map(Some)
    }

    /// The bytes free on its disk. Some network file systems do not say.
    pub fn free_space(&self) -> Result<Option<u64>> {
        let disk = nix::sys::statvfs::statvfs(self.home())?;
        Ok((disk.blocks() > 0).then(|| disk.blocks_available().saturating_mul(disk.fragment_size())))
    }

    /// Fails if the disk has less than `needed` bytes free.
    pub fn check_space(&self, needed: u64) -> Result<()> {
        if let Some(free) = self.free_space()?.filter(|free| *free < needed) {
            let needed = DecimalBytes(needed);
            let free = DecimalBytes(free);
            let home = self.home().display();
            refuse!("this needs about {needed}, but `{home}` has {free} free"; "{SPACE_HINT}");
        }
        Ok(())
    }
}

/// Lowers this thread's priority. The largest archive decodes on one core, so it must not also wait for one.
fn lower_priority() {
    // On Linux this changes only the calling thread, and those that it starts.
    let _ = rustix::process::nice(5);
}

/// Enough to hide the network's delays and fill the cores, as far as the limit on open files allows.
pub fn workers() -> Result<usize> {
    const FILES_PER_WORKER: u64 = 16;
    let (open_files, _) = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE)?;
    let affordable = usize::try_from(open_files.saturating_sub(16) / FILES_PER_WORKER)?;
    Ok(cores().clamp(4, 16).min(affordable).max(1))
}

/// How many entries may be staged at once, since each holds a lock file open.
pub fn batch_size() -> Result<usize> {
    Ok(8 * workers()?)
}
