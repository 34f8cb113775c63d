//! Reads and writes a project's lock, and keeps its generations in step.

use anyhow::Result;

use super::context::Context;
use crate::common::error::refuse;
use crate::common::files::{read_text, write_atomic};
use crate::common::names::Name;
use crate::common::report;
use crate::lock::diff;
use crate::lock::file::{FILE, Lock};
use crate::lock::project::Project;

/// The project's lock and its text, if it has one.
pub fn read(project: &Project) -> Result<Option<(Lock, String)>> {
    let path = project.root.join(FILE);
    read_text(&path)?.map(|text| Ok((Lock::parse(&text, &path)?, text))).transpose()
}

/// Notes the project and its lock's `text` in the store, which then keeps what they use.
pub fn remember(context: &Context, text: &str) -> Result<u32> {
    let (store, history) = (context.store()?, context.history()?);
    let _locks = (store.lock_shared()?, store.lock_entry(&crate::common::files::file_name(history.folder()))?);
    history.record(context.project()?, text)
}

/// The project's lock, brought up to date unless `locked` forbids that.
pub fn current(context: &Context, locked: bool) -> Result<Lock> {
    let project = context.project()?;
    let problem = match read(project)? {
        None => "does not exist".to_owned(),
        Some((lock, text)) => match lock.staleness(project)? {
            Some(reason) => format!("is stale: {reason}"),
            None => return remember(context, &text).map(|_| lock),
        },
    };
    if locked {
        let why = if context.flags.locked { "`--locked`" } else { "`CI` being set" };
        refuse!("`{FILE}` {problem}"; "{why} forbids changing it; run `gpustore lock` and commit the result");
    }
    let renewal = Renewal::new(context, |_, _| false)?;
    renewal.changes.iter().for_each(report::notice);
    renewal.save(context)
}

/// A lock that has been worked out and not yet written.
pub struct Renewal {
    lock: Lock,
    /// Its text; the old one's own, if nothing in it changed.
    text: String,
    is_new: bool,
    /// What differs from the old one.
    pub changes: Vec<String>,
}

impl Renewal {
    /// Locks the context's project, keeping the pins that `moves` does not pick; see [`Lock::renewed`].
    pub fn new(context: &Context, moves: impl Fn(&Name, &Name) -> bool) -> Result<Self> {
        let project = context.project()?;
        let (old, old_text) = read(project)?.unzip();
        let old = old.unwrap_or_default();
        let lock = old.renewed(project, context.catalog()?, moves)?;
        let kept_text = old_text.filter(|_| lock == old);
        if kept_text.is_none() && context.flags.locked {
            refuse!("`{FILE}` would have to change"; "leave `--locked` out");
        }
        let is_new = kept_text.is_none();
        Ok(Self {
            changes: diff::describe(&old, &lock),
            text: kept_text.map_or_else(|| lock.to_text(), Ok)?,
            is_new,
            lock,
        })
    }

    /// Writes the lock.
    pub fn save(self, context: &Context) -> Result<Lock> {
        let project = context.project()?;
        // A lock from a checkout may never have been seen here, and `rollback` should find it.
        if let Some((_, text)) =
            read(project)?.filter(|(old, _)| self.is_new && old.staleness(project).is_ok_and(|it| it.is_none()))
        {
            remember(context, &text)?;
        }
        if self.is_new {
            write_atomic(&project.root.join(FILE), &self.text)?;
        }
        remember(context, &self.text)?;
        Ok(self.lock)
    }
}

/// Gives the project file the new `text` and locks it. Nothing is written unless it resolves.
pub fn rewrite(old: &Context, root: &std::path::Path, text: String) -> Result<()> {
    let new = Context::with_project(old.flags, Some(Project::parse(root, text)?))?;
    let renewal = Renewal::new(&new, |_, _| false)?;
    if let Some((_, text)) = old.project.as_ref().map(read).transpose()?.flatten() {
        remember(old, &text)?;
    }
    write_atomic(&root.join(crate::lock::project::FILE), &new.project()?.text)?;
    renewal.changes.iter().for_each(report::notice);
    renewal.save(&new).map(drop)
}
