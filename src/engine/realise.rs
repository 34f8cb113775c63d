//! Gets objects into the store: from a site's store or a cache if one has them, and otherwise by making them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::Engine;
use super::task::TaskBuild;
use crate::common::names::Id;
use crate::profile::View;
use crate::profile::compose::{Profile, Recipe};
use crate::resolve::plan::Object;
use crate::store::Shelf;
use crate::unpack::listing::Listing;

/// The way to make one object.
pub enum Derivation<'a> {
    Archive(&'a Object),
    Recipe(&'a Recipe<'a>),
    Task(&'a TaskBuild<'a>),
}

impl Derivation<'_> {
    /// Each is a key of [`crate::resolve::key::Inputs`].
    fn id(&self) -> Id {
        match self {
            Self::Archive(object) => object.id(),
            Self::Recipe(recipe) => recipe.id(),
            Self::Task(task) => task.id(),
        }
    }
}

impl Engine {
    /// Makes those of `wanted` that the store lacks, archives first and the rest in order. The caller keeps `gc` off them.
    pub(super) fn realise(&self, wanted: &[Derivation]) -> Result<()> {
        let store = self.store()?;
        let ids: Vec<Id> = wanted.iter().map(Derivation::id).collect();
        if ids.iter().all(|id| store.has(Shelf::Objects, id)) {
            return Ok(());
        }
        store.check_writable()?;
        self.substitute(&ids)?;
        let archives =
            wanted.iter().filter_map(|it| if let Derivation::Archive(object) = it { Some(*object) } else { None });
        store.install(archives, &BTreeSet::new(), self.fetcher()?)?;
        self.fetcher()?.disconnect();
        for (derivation, id) in wanted.iter().zip(&ids).filter(|(_, id)| !store.has(Shelf::Objects, id)) {
            match derivation {
                Derivation::Archive(_) => {}
                Derivation::Recipe(recipe) => self
                    .build_object(id, |work, into| self.run_recipe(recipe, work, into))
                    .with_context(|| format!("cannot build {}", recipe.package))?,
                Derivation::Task(task) => self.build_object(id, |work, into| task.run(work, into))?,
            }
        }
        Ok(())
    }

    /// Makes the objects of `view`.
    pub(super) fn realise_objects(&self, profile: &Profile, view: View) -> Result<()> {
        profile.announce(self.store()?, view);
        let archives = profile.archives(view).map(Derivation::Archive);
        self.realise(&archives.chain(profile.recipes.iter().map(Derivation::Recipe)).collect::<Vec<_>>())
    }

    /// Calls `then` with a folder to build the object `id` in, and one to collect it into. Both are removed afterwards.
    ///
    /// Their paths are the same every time, since a confined build sees them. Two builds of one object take turns.
    pub(super) fn in_build_folders<T>(&self, id: &Id, then: impl FnOnce(&Path, &Path) -> Result<T>) -> Result<T> {
        let scratch = self.store()?.named_scratch(id)?;
        let folders = ["build", "result"].map(|name| scratch.path().join(name));
        folders.iter().try_for_each(fs_err::create_dir)?;
        then(&folders[0], &folders[1])
    }

    fn build_object(&self, id: &Id, build: impl FnOnce(&Path, &Path) -> Result<Listing>) -> Result<()> {
        let store = self.store()?;
        self.in_build_folders(id, |work, into| {
            if store.has(Shelf::Objects, id) {
                return Ok(());
            }
            let files = build(work, into)?;
            let _no_gc = store.lock_shared()?;
            store.publish(store.assemble(id, &files, |path, _| into.join(path))?.into_iter().collect())
        })
    }
}
