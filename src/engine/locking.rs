//! Keeps a project's lock up to date, and its generations in step with it.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

use super::snapshot::Snapshot;
use super::{Engine, cached};
use crate::common::error::{Hint, refuse};
use crate::common::files::{read_text, write_atomic};
use crate::common::names::{Name, path_hash};
use crate::common::report;
use crate::lock::diff;
use crate::lock::file::{FILE, Lock};
use crate::project::{self, Project};
use crate::store::Store;
use crate::store::locks::FileLock;

/// The right to change one project's files and history.
pub struct Turn {
    _locks: Vec<FileLock>,
    _folder: Option<File>,
}

impl Turn {
    /// Waits for those who use the same store. One that cannot be changed has nobody to wait for.
    fn in_store(store: &Store, root: &Path) -> Result<Self> {
        let mut locks = vec![store.lock_shared()?];
        if can_change(store)? {
            locks.push(store.lock_entry(&path_hash(root))?);
        }
        Ok(Self { _locks: locks, _folder: None })
    }

    /// Waits for those who use other stores too, where the project's file system can lock a folder.
    pub fn for_editing(store: &Store, root: &Path) -> Result<Self> {
        let folder = File::open(root).ok().filter(|folder| folder.lock().is_ok());
        Ok(Self { _folder: folder, ..Self::in_store(store, root)? })
    }
}

fn can_change(store: &Store) -> Result<bool> {
    Ok(store.is_writable() && store.lock_shared()?.is_held())
}

/// A lock that serves the project.
pub struct Current {
    pub lock: Lock,
    pub text: String,
}

/// A lock that has been worked out and not yet written.
pub struct Renewal {
    /// Its text is the old one's own, if nothing in it changed.
    pub new: Current,
    /// What differs from the old one.
    pub changes: Vec<String>,
}

fn is_ci() -> bool {
    std::env::var("CI").is_ok_and(|value| !["", "0", "false", "no"].contains(&value.trim().to_lowercase().as_str()))
}

impl Snapshot {
    /// Whether the project file and the lock on disk are still those that were read.
    pub fn is_unchanged(&self) -> Result<bool> {
        let project_text = read_text(&self.project.root.join(project::FILE))?;
        let is_same_project = project_text.is_none_or(|text| text == self.project.text);
        Ok(is_same_project && read_text(&self.lock_path())?.as_deref() == self.lock_text()?)
    }
}

impl Engine {
    /// The project's turn, unless this command has it already.
    fn take_turn(&self) -> Result<Option<Turn>> {
        match self.turn {
            Some(_) => Ok(None),
            None => Turn::in_store(self.store()?, &self.project()?.root).map(Some),
        }
    }

    /// Notes `project` and its `lock` in the store, if that can be changed, which then keeps what they use.
    pub(super) fn remember(&self, project: &Project, lock: &str) -> Result<Option<u32>> {
        let history = self.history()?;
        if let Some(number) = history.recorded(project, lock) {
            return Ok(Some(number));
        }
        if !can_change(self.store()?)? {
            return Ok(None);
        }
        let _turn = self.take_turn()?;
        history.record(project, lock).map(Some)
    }

    /// Notes the project as it is on disk, and returns the number of that generation.
    pub fn current_generation(&self) -> Result<u32> {
        let snapshot = self.snapshot()?;
        let text = snapshot.lock_text()?.context("the project has no lock").hint("run `gpustore lock`")?;
        snapshot.lock()?;
        if let Some(number) = self.remember(&snapshot.project, text)? {
            return Ok(number);
        }
        // Taking a lock fails with the cause.
        let _right = self.store()?.lock_entry(&path_hash(&snapshot.project.root))?;
        self.history()?.record(&snapshot.project, text)
    }

    /// The lock as it is on disk, or an empty one.
    pub fn stored_lock(&self) -> Result<Lock> {
        self.snapshot.as_ref().map_or_else(|| Ok(Lock::default()), Snapshot::lock)
    }

    /// Locks `project`, keeping the pins that `moves` does not pick; see [`Lock::renewed`].
    pub(super) fn renew(&self, project: &Project, moves: impl Fn(&Name, &Name) -> bool) -> Result<Renewal> {
        let snapshot = self.snapshot()?;
        let old = snapshot.lock()?;
        let lock = old.renewed(project, &snapshot.manifests, &self.resolver()?, moves)?;
        let text = match snapshot.lock_text()? {
            Some(text) if lock == old => text.to_owned(),
            _ if self.policy.locked => refuse!("`{FILE}` would have to change"; "leave `--locked` out"),
            _ => lock.to_text()?,
        };
        Ok(Renewal { changes: diff::describe(&old, &lock), new: Current { lock, text } })
    }

    /// The lock as it would be if it were up to date. This writes nothing.
    pub(super) fn preview_lock(&self) -> Result<Current> {
        let snapshot = self.snapshot()?;
        let lock = snapshot.lock()?;
        let problem = match (snapshot.lock_text()?, lock.staleness(&snapshot.project, &snapshot.manifests)?) {
            (Some(text), None) => return Ok(Current { lock, text: text.to_owned() }),
            (Some(_), Some(reason)) => format!("is stale: {reason}"),
            (None, _) => "does not exist".to_owned(),
        };
        if self.policy.locked || (is_ci() && self.turn.is_none()) {
            let why = if self.policy.locked { "`--locked`" } else { "`CI` being set" };
            refuse!("`{FILE}` {problem}"; "{why} forbids changing it; run `gpustore lock` and commit the result");
        }
        let renewal = self.renew(&snapshot.project, |_, _| false)?;
        renewal.changes.iter().for_each(report::notice);
        Ok(renewal.new)
    }

    /// The lock, brought up to date and noted in the store.
    pub(super) fn current_lock(&self) -> Result<&Current> {
        cached(&self.current, || {
            let snapshot = self.snapshot()?;
            let current = self.preview_lock()?;
            if snapshot.lock_text()? != Some(&current.text) {
                let _turn = self.take_turn()?;
                // Whoever changed the project meanwhile has the last word; this command goes on with what it read.
                if !snapshot.is_unchanged()? {
                    return Ok(current);
                }
                write_atomic(&snapshot.lock_path(), &current.text)?;
            }
            self.remember(&snapshot.project, &current.text)?;
            Ok(current)
        })
    }
}
