//! File locks, which the kernel releases when their owner dies.
//!
//! Every writer shares the store lock, and `gc` and `repair` take it alone. Under it, an entry's
//! own lock lets one process build the entry, and a profile's lease says that the profile is in use.
//!
//! Where no lock can be had, the shared ones are done without: nobody there can take one alone either.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use super::{Area, Shelf, Store, USE_AS_SITE};
use crate::common::error::{Hint, refuse};
use crate::common::files::{children, file_name, optional};
use crate::common::names::{Id, is_hex};
use crate::common::report;

const STORE: &str = "store";
const LEASE: &str = ".lease";
/// The lock that one puller from caches takes at a time.
pub const PULL: &str = "pull";
/// Under `relatime`, Linux notes a file's next read only after this long.
const ACCESS_TIME_STEP: Duration = Duration::from_hours(24);

/// A lock, or nothing where a shared one cannot be had.
#[must_use]
pub struct FileLock(Option<File>);

impl FileLock {
    /// Whether it really is a lock.
    pub fn is_held(&self) -> bool {
        self.0.is_some()
    }

    /// A copy that stays open across `exec`, on a descriptor too high for shells and scripts to reuse.
    pub fn keep_across_exec(&self) -> Result<Option<OwnedFd>> {
        let Some(file) = &self.0 else { return Ok(None) };
        let copy = fcntl_dupfd_cloexec(file, 100).or_else(|_| fcntl_dupfd_cloexec(file, 10))?;
        fcntl_setfd(&copy, FdFlags::empty())?;
        Ok(Some(copy))
    }
}

/// Whether `error` says that the file system has no locks.
pub fn is_unsupported(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::ENOLCK | libc::EOPNOTSUPP))
}

/// Whether a file in the folder of locks is named as gpustore names them.
fn is_lock_name(name: &str) -> bool {
    let Some(stem) = name.strip_suffix(".lock").or(name.strip_suffix(LEASE)) else { return false };
    let on_shelf = Shelf::ALL.into_iter().find_map(|shelf| stem.strip_prefix(shelf.name())?.strip_prefix('-'));
    stem == PULL || is_hex(stem, Id::HASH_DIGITS) || on_shelf.unwrap_or(stem).parse::<Id>().is_ok()
}

impl Store {
    fn lock_file(&self, name: &str) -> io::Result<File> {
        let path = self.area(Area::Locks).join(name);
        // Open for writing, which an exclusive lock needs on NFS.
        let open = || File::options().read(true).write(true).create(true).truncate(false).open(&path);
        match open() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                std::fs::create_dir_all(self.area(Area::Locks)).and_then(|()| open())
            }
            Err(error) => File::open(&path).map_err(|_| error),
            opened => opened,
        }
    }

    fn share(&self, name: &str) -> Result<FileLock> {
        let file = match self.lock_file(name) {
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
                return Ok(FileLock(None));
            }
            opened => opened.with_context(|| format!("cannot write to the store at `{}`", self.home.display()))?,
        };
        match file.try_lock_shared() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) if is_unsupported(&error) => return Ok(FileLock(None)),
            Err(TryLockError::Error(error)) => return Err(error).context(self.cannot_lock(name)),
            Err(TryLockError::WouldBlock) => {
                report::notice("Waiting for `gc` or a repair to finish");
                file.lock_shared().context(self.cannot_lock(name))?;
            }
        }
        Ok(FileLock(Some(file)))
    }

    fn take(&self, name: &str, on_waiting: impl FnOnce()) -> Result<FileLock> {
        self.check_writable()?;
        let file =
            self.lock_file(name).with_context(|| format!("cannot write to the store at `{}`", self.home.display()));
        let file = file.hint(USE_AS_SITE)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) if is_unsupported(&error) => refuse!(
                "cannot change the store at `{}`: its file system has no file locks ({error})", self.home.display();
                "mount it with `flock`, or {USE_AS_SITE}"
            ),
            Err(TryLockError::Error(error)) => return Err(error).context(self.cannot_lock(name)),
            Err(TryLockError::WouldBlock) => {
                on_waiting();
                file.lock().context(self.cannot_lock(name))?;
            }
        }
        Ok(FileLock(Some(file)))
    }

    fn cannot_lock(&self, name: &str) -> String {
        format!("cannot lock `{name}` in the store at `{}`", self.home.display())
    }

    /// Keeps `gc` out.
    pub fn lock_shared(&self) -> Result<FileLock> {
        self.share(STORE)
    }

    /// Keeps everyone out.
    pub fn lock_alone(&self) -> Result<FileLock> {
        self.take(STORE, || report::notice("Waiting for running installs to finish"))
    }

    /// Takes the right to change the thing called `name`.
    pub fn lock_entry(&self, name: &str) -> Result<FileLock> {
        self.take(&format!("{name}.lock"), || {})
    }

    /// Marks `id` as in use until the lock is dropped, and as last used now.
    pub fn lease(&self, id: &Id) -> Result<FileLock> {
        let lease = self.share(&format!("{id}{LEASE}"))?;
        if let Some(mut file) = lease.0.as_ref()
            && file.set_modified(SystemTime::now()).is_err()
        {
            // All that another user can change is the time of the last read.
            let _ = file.read(&mut [0]);
        }
        Ok(lease)
    }

    /// Whether `id` has been leased, or locked on `shelf`, since `gc` last removed such files.
    pub fn has_lock_file(&self, id: &Id, shelf: Shelf) -> bool {
        let names = [format!("{id}{LEASE}"), format!("{}-{id}.lock", shelf.name())];
        names.iter().any(|name| self.area(Area::Locks).join(name).exists())
    }

    /// Every lock file but the store's own.
    pub fn lock_files(&self) -> Result<Vec<LockFile>> {
        let mut files = Vec::new();
        for path in children(&self.area(Area::Locks))?.into_iter().filter(|path| is_lock_name(&file_name(path))) {
            let Some(metadata) = optional(fs_err::symlink_metadata(&path))? else { continue };
            if !metadata.is_file() || metadata.len() > 0 {
                continue;
            }
            let name = file_name(&path);
            let own_use = metadata.modified()?;
            let others_use = metadata.accessed()?;
            files.push(LockFile {
                leases: name.strip_suffix(LEASE).and_then(|id| id.parse().ok()),
                is_held: !self.lock_file(&name).is_ok_and(|file| file.try_lock().is_ok()),
                last_used: if others_use > own_use { others_use + ACCESS_TIME_STEP } else { own_use },
                path,
            });
        }
        Ok(files)
    }
}

/// A file in the folder of locks.
pub struct LockFile {
    /// Where it is.
    pub path: PathBuf,
    /// The profile or task that it is the lease of, if it is one.
    pub leases: Option<Id>,
    /// Whether some process has it.
    pub is_held: bool,
    /// The latest time at which it may last have been taken.
    pub last_used: SystemTime,
}
