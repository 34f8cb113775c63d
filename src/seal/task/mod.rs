//! Declared builds, whose outputs are store objects keyed by everything that the build can see.

pub(super) mod files;
pub(super) mod outputs;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::recipe::Substitute;
use super::{Kind, Openings};
use crate::activate::{JOB_COUNTS, Settings};
use crate::common::error::refuse;
use crate::common::files::{Format, children, read_json, write_atomic};
use crate::common::names::{Id, Name, RelPath};
use crate::common::{commas, report};
use crate::lock::generations::History;
use crate::lock::project::Task;
use crate::store::{Shelf, Store};
use crate::unpack::listing::Listing;
use files::{Inputs, Selection};

/// What a task last did in one project.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LastRun {
    format: Format,
    /// The object that it delivered, which `gc` keeps.
    object: Option<Id>,
    delivered: Listing,
    /// The inputs' fingerprint, and the digest that they had with it.
    known_inputs: Option<(String, String)>,
}

impl LastRun {
    /// The objects that a project's tasks last delivered.
    pub fn objects(history: &History) -> Result<Vec<Id>> {
        Ok(children(&history.tasks_folder())?.iter().filter_map(|path| read_json::<Self>(path).ok()?.object).collect())
    }
}

/// One task, ready to run.
pub struct Run<'a> {
    /// The store.
    pub store: &'a Store,
    /// The project's folder.
    pub project: &'a Path,
    /// The task's name.
    pub name: &'a Name,
    /// The task.
    pub task: &'a Task,
    /// Its profile, which need not be installed unless the task must be built.
    pub profile: &'a Id,
    /// The profile's settings, with the task's variables.
    pub settings: &'a Settings,
    /// The kind of sandbox.
    pub kind: Kind,
    /// What the sandbox lets in.
    pub openings: &'a Openings,
    /// The file that holds its [`LastRun`].
    pub state: &'a Path,
    /// Gets objects that were built elsewhere.
    pub substitute: Substitute<'a>,
}

impl Run<'_> {
    /// Delivers the task's outputs, building them if the store lacks them, and returns an exit status.
    ///
    /// `build` runs the task's command in the folder it is given. With `check`, a second build must match the first.
    pub fn run(&self, check: bool, build: impl Fn(&Path) -> Result<u8>) -> Result<u8> {
        let last: LastRun = read_json(self.state).unwrap_or_default();
        let inputs = self.inputs().context("cannot read the task's inputs")?;
        let fingerprint = inputs.fingerprint();
        let digest = match last.known_inputs.as_ref().filter(|(known, _)| Some(known) == fingerprint.as_ref()) {
            Some((_, digest)) => digest.clone(),
            None => inputs.digest_at(self.project)?,
        };
        let (id, cacheable) = (self.key(&digest), !self.openings.admit_host());
        let _in_use = self.store.lock_shared().and_then(|_no_gc| self.store.lease(&id))?;
        if cacheable {
            (self.substitute)(&[&id])?;
        }
        let is_stored = || cacheable && self.store.has(Shelf::Objects, &id);

        // The same path every time, since a confined build sees it. Two runs of one task take turns.
        let scratch = (check || !is_stored()).then(|| self.store.named_scratch(&id)).transpose()?;
        let attempt = |into: &str| {
            let scratch = scratch.as_ref().context("the task's object was removed meanwhile; run it again")?.path();
            self.attempt(&inputs, &digest, &scratch.join("build"), &scratch.join(into), &build)
                .map(|it| (scratch.join(into), it))
        };
        let (folder, files) = if is_stored() {
            report::notice(format_args!("Task {} is up to date", self.name));
            (self.store.path(Shelf::Objects, &id), self.store.record(Shelf::Objects, &id)?.files)
        } else {
            match attempt("first")? {
                (folder, Ok(files)) => (folder, files),
                (_, Err(code)) => return Ok(code),
            }
        };
        if cacheable && !is_stored() {
            self.publish(&id, &folder, &files)?;
        }
        if check {
            match attempt("second")?.1 {
                Ok(again) => self.compare(&files, &again)?,
                Err(code) => return Ok(code),
            }
        }
        outputs::deliver(&files, &last.delivered, &folder, self.project)?;
        let known_inputs = fingerprint.map(|fingerprint| (fingerprint, digest));
        let now = LastRun { format: Format, object: cacheable.then_some(id), delivered: files, known_inputs };
        if now != last {
            write_atomic(self.state, serde_json::to_vec(&now)?)?;
        }
        Ok(0)
    }

    fn inputs(&self) -> Result<Inputs<'_>> {
        let (seen, outputs) = (SystemTime::now(), Selection::new(&self.task.outputs)?);
        if let Some(both) = self.task.inputs.iter().find(|input| outputs.contains(input)) {
            refuse!("`{both}` is both an input and an output"; "have the task write its outputs somewhere else");
        }
        let store = self.store.home().strip_prefix(self.project).ok();
        let left_out = |path: &RelPath| outputs.contains(path) || store == Some(path.as_ref());
        Ok(Inputs {
            root: self.project,
            files: Selection::new(&self.task.inputs)?.find(self.project, true, left_out)?,
            seen,
        })
    }

    fn key(&self, inputs: &str) -> Id {
        let mut env = self.openings.declared();
        for (name, value) in &self.settings.env {
            env.entry(name.to_string()).or_insert_with(|| value.clone());
        }
        env.retain(|name, _| !JOB_COUNTS.contains(&name.as_str()));
        let key = serde_json::json!({
            "format": Format, "profile": self.profile, "arch": self.settings.arch, "env": env, "sandbox": self.kind,
            "inputs": inputs, "run": self.task.run, "outputs": self.task.outputs,
        });
        Id::of(&key, &format!("task-{}", self.name))
    }

    /// Builds once in `work`, and copies the outputs to `into`. The inner error is the command's exit status.
    fn attempt(
        &self,
        inputs: &Inputs,
        digest: &str,
        work: &Path,
        into: &Path,
        build: impl Fn(&Path) -> Result<u8>,
    ) -> Result<Result<Listing, u8>> {
        crate::common::files::remove_tree(work)?;
        inputs.copy_to(work)?;
        if inputs.digest_at(work)? != digest {
            crate::common::files::remove_tree(self.state)?;
            refuse!("the task's inputs changed while they were being read"; "run it again");
        }
        Ok(match build(work)? {
            0 => {
                fs_err::create_dir(into)?;
                Ok(outputs::collect(&Selection::new(&self.task.outputs)?, work, into)?)
            }
            code => Err(code),
        })
    }

    fn publish(&self, id: &Id, folder: &Path, files: &Listing) -> Result<()> {
        let _no_gc = self.store.lock_shared()?;
        self.store.publish(self.store.assemble(id, files, |path, _| folder.join(path))?.into_iter().collect())
    }

    fn compare(&self, first: &Listing, second: &Listing) -> Result<()> {
        let differing: BTreeSet<&RelPath> =
            first.keys().chain(second.keys()).filter(|path| first.get(*path) != second.get(*path)).collect();
        if !differing.is_empty() {
            refuse!(
                "task {} is not reproducible; these differ: {}", self.name, commas(differing);
                "look for timestamps, random numbers and unsorted file lists in the build"
            );
        }
        report::notice(format_args!("Task {} is reproducible: all {} outputs match", self.name, first.len()));
        Ok(())
    }
}
