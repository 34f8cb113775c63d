//! Gets pinned archives from origins and mirrors.

mod apt;
pub mod bases;
mod credentials;
mod download;
pub mod folder;
mod http;
mod remote;

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::BinaryBytes;
use tokio::runtime::{Handle, Runtime};
use url::Url;

use crate::catalog::source::{Location, Source};
use crate::common::error::{Hint, refuse};
use crate::common::files::optional;
use crate::common::urls::redacted;
use crate::common::{cores, report};
use bases::{Bases, Wheels};
pub use credentials::Credentials;
pub use download::Download;
use http::{Client, Cursor, RETRIES};
use remote::Remote;

/// Told of each chunk's size as it arrives; an error stops the download.
pub type Observer<'a> = &'a (dyn Fn(usize) -> Result<()> + Sync);

/// Fetches archives. It starts no thread until the network is needed.
pub struct Fetcher {
    bases: Bases,
    offline: bool,
    credentials: Arc<Credentials>,
    network: Mutex<Option<(Runtime, Client)>>,
}

impl Fetcher {
    /// When `offline`, only local files are read.
    pub fn new(bases: Bases, credentials: Credentials, offline: bool) -> Self {
        Self { bases, offline, credentials: Arc::new(credentials), network: Mutex::new(None) }
    }

    fn network(&self) -> Result<(Handle, Client)> {
        self.check_online()?;
        let mut network = self.network.lock().unwrap_or_else(PoisonError::into_inner);
        let (runtime, client) = match &mut *network {
            Some(started) => started,
            none => {
                let runtime =
                    tokio::runtime::Builder::new_multi_thread().worker_threads(cores().min(4)).enable_all().build()?;
                none.insert((runtime, Client::new(Arc::clone(&self.credentials))?))
            }
        };
        Ok((runtime.handle().clone(), client.clone()))
    }

    /// Where Python wheels may be had, unless that needs the network and it is forbidden.
    pub fn wheels(&self) -> Result<Wheels> {
        let wheels = self.bases.wheels()?;
        if !matches!(&wheels, Wheels::Folder(url) | Wheels::Index(Some(url)) if url.scheme() == "file") {
            self.check_online()?;
        }
        Ok(wheels)
    }

    /// Fails under `--offline`.
    fn check_online(&self) -> Result<()> {
        if self.offline {
            refuse!("it is not in the store, and `--offline` forbids the network"; "run once without `--offline`");
        }
        Ok(())
    }

    /// Ends the network's threads, so that none is busy when a sandbox is forked.
    pub fn disconnect(&self) {
        self.network.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Tries each address of `location` until `attempt` succeeds at one.
    fn first_that_works<T>(&self, location: &Location, mut attempt: impl FnMut(&Url) -> Result<T>) -> Result<T> {
        let mut last = None;
        for url in self.bases.urls(location)? {
            if let Some(error) = last.take() {
                report::notice(format_args!("{}; trying the next mirror", crate::common::error::one_line(&error)));
            }
            match attempt(&url) {
                Ok(value) => return Ok(value),
                Err(error) => last = Some(error.context(format!("cannot fetch {}", redacted(&url)))),
            }
        }
        let error = last.unwrap_or_else(|| anyhow!("`[mirrors]` has an empty list for `{location}`"));
        Err(match location {
            Location::File(_) | Location::Folder(_) => {
                error.hint("put it back, or run `gpustore adopt` on a copy of it")
            }
            _ if self.offline => error,
            _ => error.hint(self.bases.advice()),
        })
    }

    /// Checks quickly that `source` can be had, by asking for its first byte.
    pub fn probe(&self, source: &Source) -> Result<()> {
        self.first_that_works(&source.from, |url| {
            if url.scheme() == "file" {
                std::fs::metadata(file_path(url)?)?;
            } else {
                let (runtime, client) = self.network()?;
                runtime.block_on(Cursor::new(client, url.clone(), 0..1).next(1))?;
            }
            Ok(())
        })
    }

    /// Reads a file that has no pinned digest, such as an index of packages.
    pub fn read_index(&self, location: &Location) -> Result<Vec<u8>> {
        self.first_that_works(location, |url| self.read_url(url, 1 << 30, Vec::new())?.context("there is no such file"))
    }

    /// The whole file at `url`, if there is one, in the memory of `bytes`. It may have at most `limit` bytes.
    pub fn read_url(&self, url: &Url, limit: u64, mut bytes: Vec<u8>) -> Result<Option<Vec<u8>>> {
        bytes.clear();
        if url.scheme() == "file" {
            let Some(file) = optional(fs_err::File::open(file_path(url)?))? else { return Ok(None) };
            bytes.reserve(file.metadata()?.len().min(limit).try_into()?);
            file.take(limit + 1).read_to_end(&mut bytes)?;
        } else {
            let (runtime, client) = self.network()?;
            let mut cursor = Cursor::new(client, url.clone(), 0..u64::MAX);
            // A task of its own takes each chunk without waking another thread.
            let read = runtime.block_on(runtime.spawn(async move {
                loop {
                    match cursor.next(RETRIES).await {
                        Ok(Some(chunk)) if bytes.len() as u64 <= limit => bytes.extend_from_slice(&chunk),
                        Ok(_) => return Ok(Some(bytes)),
                        Err(_) if cursor.is_absent => return Ok(None),
                        Err(error) => return Err(error),
                    }
                }
            }));
            let Some(whole) = read?? else { return Ok(None) };
            bytes = whole;
        }
        ensure!(bytes.len() as u64 <= limit, "it is larger than the limit of {}", BinaryBytes(limit));
        Ok(Some(bytes))
    }

    /// The runtime for other clients' requests.
    pub fn runtime(&self) -> Result<Handle> {
        Ok(self.network()?.0)
    }

    /// Streams `source` into `consume`, and returns its result only if every byte had its pinned digest.
    ///
    /// `consume` sees unverified bytes, and starts over for each mirror. A slow download is copied to
    /// `partial`, from which a later call resumes.
    pub fn fetch<T>(
        &self,
        source: &Source,
        partial: &Path,
        observer: Observer,
        mut consume: impl FnMut(&mut Download) -> Result<T>,
    ) -> Result<T> {
        self.first_that_works(&source.from, |url| {
            loop {
                let mut download = if url.scheme() == "file" {
                    let path = file_path(url)?;
                    let file = match (&source.from, partial.parent()) {
                        (Location::Folder(_), Some(spool)) => {
                            fs_err::File::from_parts(folder::pack(&path, spool)?, path)
                        }
                        _ => fs_err::File::open(path)?,
                    };
                    Download::from_file(source, file, observer)?
                } else {
                    let (runtime, client) = self.network()?;
                    let connect = |ranges| Remote::new(runtime, client, url.clone(), ranges);
                    Download::from_network(source, partial.into(), connect, observer)?
                };
                let consumed = consume(&mut download);
                if consumed.as_ref().is_err_and(is_out_of_space) {
                    return Ok(consumed);
                }
                // The verdict comes first: a damaged download also makes decoders fail, less clearly.
                let resumed = download.resumed;
                match download.finish() {
                    Ok(()) => return Ok(consumed),
                    // The copy was discarded, and may have been the damaged part.
                    Err(_) if resumed && !partial.exists() => {}
                    Err(error) => return Err(error),
                }
            }
        })?
    }
}

fn file_path(url: &Url) -> Result<std::path::PathBuf> {
    url.to_file_path().ok().context("a file URL cannot name a host; write `file:///path`")
}

/// Whether an error comes from a full disk or an exhausted quota.
pub fn is_out_of_space(error: &anyhow::Error) -> bool {
    use std::io::ErrorKind::{QuotaExceeded, StorageFull};
    let kinds = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>()).map(std::io::Error::kind);
    kinds.into_iter().any(|kind| matches!(kind, StorageFull | QuotaExceeded))
}
