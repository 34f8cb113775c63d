//! File locks, which the kernel releases when their holder dies.
//!
//! Every writer shares the store lock, and `gc` and `repair` take it alone. Under it, an entry's
//! own lock lets one process build the entry, and a profile's lease says that the profile is in use.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::os::fd::{FromRawFd, OwnedFd};
use std::time::SystemTime;

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, fcntl};

use super::{Area, Store};
use crate::common::files::{children, file_name, optional};
use crate::common::names::Id;
use crate::common::report;

/// A held lock.
#[must_use]
pub struct Lock(File);

impl Lock {
    /// Keeps the lock held across `exec`, on a descriptor too high for shells and scripts to reuse.
    pub fn bequeath(self) -> Result<OwnedFd> {
        let number = fcntl(&self.0, FcntlArg::F_DUPFD(100)).or_else(|_| fcntl(&self.0, FcntlArg::F_DUPFD(10)))?;
        // SAFETY: `F_DUPFD` returned a new descriptor that nothing else owns.
        Ok(unsafe { OwnedFd::from_raw_fd(number) })
    }
}

impl Store {
    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.area(Area::Locks).join(name);
        // Open for writing, which an exclusive lock needs on NFS.
        let open = || File::options().read(true).write(true).create(true).truncate(false).open(&path);
        match open() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs_err::create_dir_all(self.area(Area::Locks)).and_then(|()| open())
            }
            // A read-only store can still be used, under shared locks.
            Err(error) => File::open(&path).map_err(|_| error),
            opened => opened,
        }
        .with_context(|| format!("cannot write to the store at `{}`", self.home.display()))
    }

    fn lock(&self, name: &str, alone: bool, waiting_for: Option<&str>) -> Result<Lock> {
        let file = self.lock_file(name)?;
        match if alone { file.try_lock() } else { file.try_lock_shared() } {
            Ok(()) => Ok(()),
            Err(TryLockError::Error(error)) => Err(error),
            Err(TryLockError::WouldBlock) => {
                waiting_for.inspect(|what| report::notice(format_args!("Waiting for {what}")));
                if alone { file.lock() } else { file.lock_shared() }
            }
        }
        .with_context(|| format!("cannot lock `{name}` in the store at `{}`", self.home.display()))?;
        Ok(Lock(file))
    }

    /// Keeps `gc` out.
    pub fn lock_shared(&self) -> Result<Lock> {
        self.lock("store", false, Some("`gc` or a repair to finish"))
    }

    /// Keeps everyone out.
    pub fn lock_alone(&self) -> Result<Lock> {
        self.lock("store", true, Some("running installs to finish"))
    }

    /// Takes the right to change the thing called `name`.
    pub fn lock_entry(&self, name: &str) -> Result<Lock> {
        self.lock(&format!("{name}.lock"), true, None)
    }

    /// Marks `id` as in use until the lock is dropped, and as last used now.
    pub fn lease(&self, id: &Id) -> Result<Lock> {
        let lease = self.lock(&format!("{id}.lease"), false, None)?;
        // Fails in a read-only store, which nobody here can collect anyway.
        let _ = lease.0.set_modified(SystemTime::now());
        Ok(lease)
    }

    /// Whether some process holds a lease on `id`.
    pub fn is_leased(&self, id: &Id) -> Result<bool> {
        Ok(self.last_used(id)?.is_some() && self.lock_file(&format!("{id}.lease"))?.try_lock().is_err())
    }

    /// Deletes the lock files that nobody holds, but for the leases of `kept`. The caller has the store alone.
    pub fn remove_idle_locks(&self, kept: &std::collections::BTreeSet<Id>) -> Result<()> {
        for path in children(&self.area(Area::Locks))? {
            let name = file_name(&path);
            let is_kept = name == "store" || name.strip_suffix(".lease").is_some_and(|id| kept.contains(id));
            if !is_kept && self.lock_file(&name)?.try_lock().is_ok() {
                fs_err::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// When `id` was last leased.
    pub fn last_used(&self, id: &Id) -> Result<Option<SystemTime>> {
        let metadata = optional(fs_err::metadata(self.area(Area::Locks).join(format!("{id}.lease"))))?;
        Ok(metadata.map(|metadata| metadata.modified()).transpose()?)
    }
}
