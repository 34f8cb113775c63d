//! The commands that change a project's file or lock. They take turns, and each reads the project once it has its own.

use anyhow::{Context, Result};

use super::history::Generation;
use super::locking::{Renewal, Turn};
use super::snapshot::{Nearest, Snapshot, Trust};
use super::target::Overrides;
use super::{Engine, Policy};
use crate::common::error::refuse;
use crate::common::files::{read_text, write_atomic};
use crate::common::names::Name;
use crate::common::{commas, report};
use crate::lock::diff;
use crate::lock::file::Lock;
use crate::project::{FILE, Project, edit};
use crate::resolve::conda;
use crate::spec::{Request, Spec, Term};

impl Engine {
    /// For a command that edits the nearest project.
    pub fn for_editing(policy: Policy) -> Result<Self> {
        let mut engine = Self::new(policy, Nearest::find()?.report())?;
        if let Some(root) = &engine.nearest_root {
            engine.turn = Some(Turn::for_editing(engine.store()?, root)?);
            engine.snapshot = Some(Snapshot::read(root, Trust::Typed)?);
        }
        Ok(engine)
    }

    /// Adds the profile `name` to the project in the current folder, starting one if there is none.
    pub fn init(policy: Policy, name: &Name, spec: &Spec, overrides: &Overrides) -> Result<()> {
        let root = std::env::current_dir()?;
        let mut engine = Self::new(policy, Some(root.clone()))?;
        engine.turn = Some(Turn::for_editing(engine.store()?, &root)?);
        let text = read_text(&root.join(FILE))?.unwrap_or_else(edit::new_file);
        engine.snapshot = Some(Snapshot::with_text(&root, text, Trust::Typed)?);
        let mut request = overrides.over(engine.expand_auto(spec)?.into());
        request.spec = engine.choose_editions(&request)?.spec;
        engine.rewrite(edit::add_profile(&engine.project()?.text, name, &request)?)
    }

    /// Adds the terms of `specs` to a profile, in place of any for the same packages.
    pub fn add(&self, profile: Option<&Name>, specs: &[Spec]) -> Result<()> {
        let project = self.project()?;
        let (name, declared) = project.profile(profile)?;
        let resolver = self.resolver()?;
        let mut added = Vec::new();
        for spec in specs {
            added.extend(self.expand_auto(spec)?.terms().iter().map(|term| resolver.split_version(term)));
        }
        let mut spec = added.iter().cloned().fold(declared.request.spec.clone(), |spec, term| spec.with(term));
        // Only the new terms get an edition written in. If this fails, locking says why or has no need of it.
        if let Ok(chosen) = self.choose_editions(&Request { spec: spec.clone(), ..declared.request.clone() }) {
            let new = chosen.spec.terms().iter().filter(|term| added.iter().any(|it| it.name == term.name));
            spec = new.cloned().fold(spec, |spec, term| spec.with(term));
        }
        self.rewrite(edit::set_spec(&project.text, name, &spec)?)
    }

    /// Takes the packages that `specs` name out of a profile.
    pub fn remove(&self, profile: Option<&Name>, specs: &[Spec]) -> Result<()> {
        let project = self.project()?;
        let (name, declared) = project.profile(profile)?;
        let mut terms = declared.request.spec.terms().to_vec();
        for gone in specs.iter().flat_map(Spec::terms) {
            let is_it = |term: &Term| {
                term.name == gone.name || term.with_version_split().is_some_and(|it| it.name == gone.name)
            };
            let Some(at) = terms.iter().position(is_it) else {
                refuse!("the profile `{name}` does not name `{}`", gone.name; "its spec is `{}`", declared.request.spec)
            };
            terms.remove(at);
        }
        self.rewrite(edit::set_spec(&project.text, name, &Spec::new(terms)?)?)
    }

    /// Brings the lock up to date, keeping its pins.
    pub fn lock(&self) -> Result<()> {
        self.current_lock().map(drop)
    }

    /// Moves the pins of the packages or profiles `names`, or of all, and returns what changed.
    pub fn update(&self, only: Option<&Name>, names: &[Name]) -> Result<Vec<String>> {
        let project = self.project()?;
        if only.is_some() {
            project.profile(only)?;
        }
        let lock = self.stored_lock()?;
        // The `@conda` terms move together.
        let is_solved = |name: &Name| {
            let solved = lock.plans().filter_map(|plan| plan.package(conda::PACKAGE));
            solved.flat_map(|package| &package.objects).any(|object| name.eq_ignore_ascii_case(&object.name))
        };
        let package_of = |name: &Name| {
            if is_solved(name) && !lock.has_package(name) { conda::PACKAGE.parse() } else { Ok(name.clone()) }
        };
        let names = names.iter().map(package_of).collect::<Result<Vec<Name>>>()?;
        let is_known = |name: &&Name| project.profiles.contains_key(*name) || lock.has_package(&name.to_lowercase());
        if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
            refuse!("the lock has no package or profile `{unknown}`"; "`gpustore info` lists a profile's packages");
        }
        let Renewal { new, changes } = self.renew(project, |profile, package| {
            let is_named =
                names.is_empty() || names.iter().any(|name| name == profile || name.eq_ignore_ascii_case(package));
            is_named && only.is_none_or(|only| only == profile)
        })?;
        self.write(project, &new.text)?;
        Ok(changes)
    }

    /// Goes to a generation, by default the one before the current, and returns what changed.
    pub fn rollback(&self, number: Option<u32>) -> Result<Vec<String>> {
        let snapshot = self.snapshot()?;
        let history = self.history()?;
        // This saves the files as they are, so that going back loses nothing.
        let current = self.current_generation()?;
        let number = number.or(self.generation_before(current)?).context("there is no earlier generation")?;
        let (saved, lock) = self.generation(number)?;
        self.check_unchanged()?;
        if lock.staleness(&snapshot.project, &snapshot.manifests)?.is_some() {
            write_atomic(&snapshot.project.root.join(FILE), &saved.project)?;
            report::notice(format_args!("Restored `{FILE}` too; `gpustore rollback {current}` brings yours back"));
        }
        write_atomic(&snapshot.lock_path(), &saved.lock)?;
        history.set_current(number)?;
        report::notice(format_args!("Now at generation {number}"));
        Ok(diff::describe(&snapshot.lock()?, &lock))
    }

    /// What changed between two generations; by default the current and the one before it.
    pub fn diff(&self, from: Option<u32>, to: Option<u32>) -> Result<Vec<String>> {
        let to = to.unwrap_or(self.current_generation()?);
        let old = match from.or(self.generation_before(to)?) {
            Some(number) => self.generation(number)?.1,
            None => Lock::default(),
        };
        Ok(diff::describe(&old, &self.generation(to)?.1))
    }

    fn generation_before(&self, number: u32) -> Result<Option<u32>> {
        Ok(self.history()?.numbers()?.into_keys().rfind(|other| *other < number))
    }

    fn generation(&self, number: u32) -> Result<(Generation, Lock)> {
        let history = self.history()?;
        let kept = history.numbers()?;
        let Some(path) = kept.get(&number) else {
            refuse!("there is no generation {number}"; "this project has {}", commas(kept.keys()));
        };
        let generation = history.get(number)?;
        let lock = Lock::parse(&generation.lock, path)?;
        Ok((generation, lock))
    }

    /// Gives the project file the new `text` and locks it. Nothing is written unless it resolves.
    fn rewrite(&self, text: String) -> Result<()> {
        let project = Project::parse(&self.project()?.root, text)?;
        let renewal = self.renew(&project, |_, _| false)?;
        self.write(&project, &renewal.new.text)?;
        renewal.changes.iter().for_each(report::notice);
        Ok(())
    }

    /// Writes whichever of the project file and the lock has changed.
    fn write(&self, project: &Project, lock: &str) -> Result<()> {
        let snapshot = self.snapshot()?;
        // A lock from a checkout may never have been seen here, and `rollback` should find it.
        if let Some(old) = snapshot.lock_text()? {
            self.remember(&snapshot.project, old)?;
        }
        self.check_unchanged()?;
        if project.text != snapshot.project.text {
            write_atomic(&project.root.join(FILE), &project.text)?;
        }
        if snapshot.lock_text()? != Some(lock) {
            write_atomic(&snapshot.lock_path(), lock)?;
        }
        self.remember(project, lock).map(drop)
    }

    /// An editor takes no turn, so its work is looked for just before it would be overwritten.
    fn check_unchanged(&self) -> Result<()> {
        if !self.snapshot()?.is_unchanged()? {
            refuse!("`{FILE}` or its lock was changed while this command ran, so nothing was written"; "run it again");
        }
        Ok(())
    }
}
