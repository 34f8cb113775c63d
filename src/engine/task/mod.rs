//! Declared builds, whose outputs are store objects keyed by everything that the build can see.

mod delivery;
pub mod inputs;
pub mod last_run;
pub mod outputs;
mod selection;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::Engine;
use super::realise::Derivation;
use super::target::Target;
use crate::activate::{Activation, JOB_COUNTS, Settings};
use crate::common::error::refuse;
use crate::common::files::{file_name, write_atomic};
use crate::common::formats::StoreFormat;
use crate::common::names::{Id, Name, RelPath};
use crate::common::{commas, first_few, report};
use crate::profile::View;
use crate::project::Task;
use crate::resolve::key::{self, Isolation};
use crate::seal::{self, Openings, Purpose, Sandbox};
use crate::store::Shelf;
use crate::unpack::listing::Listing;
use delivery::{Delivery, is_there};
use inputs::Inputs;
use last_run::LastRun;
use selection::Selection;

/// The task's own command failed, with this exit status, and has said why.
#[derive(Debug)]
struct Exited(u8);

impl std::fmt::Display for Exited {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the task ended with status {}", self.0)
    }
}

impl std::error::Error for Exited {}

/// One task, with all that its outputs depend on.
pub struct TaskBuild<'a> {
    engine: &'a Engine,
    name: &'a Name,
    task: &'a Task,
    target: Target,
    /// Its profile, which need not be installed unless the task must be built.
    profile: Id,
    /// The profile's settings, with the task's variables.
    settings: Settings,
    isolation: Isolation,
    openings: &'a Openings,
    inputs: Inputs<'a>,
    fingerprint: Option<String>,
    inputs_digest: String,
    last: LastRun,
}

impl Engine {
    /// Delivers a task's outputs, building them if they cannot be had, and returns an exit status.
    ///
    /// With `check`, a second build must match the first.
    pub fn run_task(&self, name: &Name, target: &Target, openings: &Openings, check: bool) -> Result<u8> {
        let build = TaskBuild::new(self, name, target, openings)?;
        let Err(error) = build.make_and_deliver(check) else { return Ok(0) };
        let Exited(status) = error.downcast()?;
        let unseen = build.unseen(&Listing::new(), &[]);
        if !unseen.is_empty() {
            report::notice(format_args!(
                "note: the task did not see {}, which `outputs` names too",
                first_few(&unseen)
            ));
        }
        Ok(status)
    }
}

impl<'a> TaskBuild<'a> {
    fn new(engine: &'a Engine, name: &'a Name, target: &Target, openings: &'a Openings) -> Result<Self> {
        let project = engine.project()?;
        let task = project.task(name)?;
        let target = Target { profile: target.profile.clone().or(task.profile.clone()), ..target.clone() };
        let isolation = seal::choose()?;
        let mut settings = engine.settings(&target)?;
        settings.env.extend(task.env.clone());
        let profile = engine.profile_id(&target)?;
        // A task that is run in several profiles keeps its last result in each.
        let last = LastRun::read(&engine.history()?.task_path(name, project.profile(target.profile.as_ref())?.0));
        let inputs =
            Inputs::of_task(task, &project.root, engine.store()?.home()).context("cannot read the task's inputs")?;
        let fingerprint = inputs.fingerprint();
        let inputs_digest = match &last.known_inputs {
            Some((known, digest)) if Some(known) == fingerprint.as_ref() => digest.clone(),
            _ => inputs.digest_at(&project.root)?,
        };
        Ok(Self {
            engine,
            name,
            task,
            target,
            profile,
            settings,
            isolation,
            openings,
            inputs,
            fingerprint,
            inputs_digest,
            last,
        })
    }

    /// The object that it makes.
    pub fn id(&self) -> Id {
        let mut env = self.openings.declared();
        for (name, value) in &self.settings.env {
            env.entry(name.to_string()).or_insert_with(|| value.clone());
        }
        env.retain(|name, _| !JOB_COUNTS.contains(&name.as_str()));
        let inputs = key::Inputs::Task {
            run: &self.task.run,
            profile: &self.profile,
            inputs: &self.inputs_digest,
            outputs: &self.task.outputs,
            arch: &self.settings.arch,
            env,
            sandbox: self.isolation,
            surroundings: seal::view::surroundings(),
        };
        inputs.key(&format!("task-{}", self.name))
    }

    fn make_and_deliver(&self, check: bool) -> Result<()> {
        let store = self.engine.store()?;
        let id = self.id();
        let _in_use = store.lock_shared().and_then(|_no_gc| store.lease(&id))?;
        // What the host gives to a build is in no key, so such a result is never stored.
        if self.openings.admit_host() {
            let first =
                if check { Some(self.engine.in_build_folders(&id, |work, into| self.run(work, into))?) } else { None };
            return self.engine.in_build_folders(&id, |work, into| {
                let files = self.run(work, into)?;
                first.map_or(Ok(()), |first| self.compare(&first, &files))?;
                self.deliver(files, into, None)
            });
        }
        if store.has(Shelf::Objects, &id) {
            report::notice(format_args!("Task {} is up to date", self.name));
        }
        self.engine.realise(&[Derivation::Task(self)])?;
        let files = store.record(Shelf::Objects, &id)?.files;
        if check {
            self.compare(&files, &self.engine.in_build_folders(&id, |work, into| self.run(work, into))?)?;
        }
        self.deliver(files, &store.path(Shelf::Objects, &id), Some(id))
    }

    /// Builds once in the empty folder `work`, and copies the outputs to `into`.
    pub fn run(&self, work: &Path, into: &Path) -> Result<Listing> {
        self.inputs.copy_to(work)?;
        if self.inputs.digest_at(work)? != self.inputs_digest {
            self.save(&LastRun { known_inputs: None, ..self.last.clone() })?;
            refuse!("the task's inputs changed while they were being read"; "run it again");
        }
        let ready = self.engine.ready(&self.target, View::Inside(self.isolation))?;
        anyhow::ensure!(ready.summary.id == self.profile, "the task's profile changed meanwhile; run it again");
        let activation = Activation { settings: &self.settings, ..ready.activation() };
        let sandbox = Sandbox { isolation: self.isolation, activation, openings: self.openings };
        let status = sandbox.run(work, &seal::bash(&self.task.run), Purpose::Declared)?;
        if status != 0 {
            return Err(Exited(status).into());
        }
        let files = outputs::collect(&self.task.outputs, work, into)?;
        outputs::check_links(&files, into, &self.inputs)?;
        Ok(files)
    }

    /// The files that were kept from the build as outputs, although it neither `made` nor once delivered them.
    fn unseen(&self, made: &Listing, others: &[LastRun]) -> Vec<&RelPath> {
        let own_start = format!("{}@", self.name);
        let own_runs: Vec<_> =
            others.iter().filter(|run| file_name(&run.path).starts_with(&own_start)).chain([&self.last]).collect();
        let root = self.engine.nearest_root.as_deref().unwrap_or(Path::new("."));
        // A link that it made leads to further names of its outputs.
        let is_made =
            |path: &RelPath| made.contains_key(path) || path.folders().any(|folder| made.contains_key(folder));
        let was_delivered = |path: &RelPath| {
            own_runs.iter().filter_map(|run| run.delivered.get(path)).any(|node| is_there(node, &root.join(path)))
        };
        self.inputs.hidden.iter().filter(|path| !is_made(path) && !was_delivered(path)).collect()
    }

    fn deliver(&self, files: Listing, from: &Path, object: Option<Id>) -> Result<()> {
        let others = LastRun::all(&self.engine.history()?, Some(&self.last.path))?;
        let unseen = self.unseen(&files, &others);
        if !unseen.is_empty() {
            refuse!(
                "both `inputs` and `outputs` name {}, which the task neither saw nor made", first_few(&unseen);
                "narrow `outputs` if the task needs that, and otherwise narrow `inputs` or move it away"
            );
        }
        let delivery = Delivery {
            project: &self.engine.project()?.root,
            store: self.engine.store()?.home(),
            declared: Selection::new(&self.task.outputs)?,
            last: &self.last.delivered,
            others: &others,
        };
        delivery.run(&files, from)?;
        let known_inputs = self.fingerprint.clone().map(|fingerprint| (fingerprint, self.inputs_digest.clone()));
        self.save(&LastRun {
            format: StoreFormat::NEWEST,
            object,
            delivered: files,
            known_inputs,
            path: self.last.path.clone(),
        })
    }

    fn save(&self, now: &LastRun) -> Result<()> {
        let store = self.engine.store()?;
        if *now == self.last || !store.is_writable() {
            return Ok(());
        }
        let _no_gc = store.lock_shared()?;
        self.engine.history()?.register(&self.engine.project()?.root)?;
        write_atomic(&now.path, serde_json::to_vec(now)?)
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
