//! What keeps entries in the store: projects, what the user installed, running programs, and having no other copy.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::keepers::Keeper;
use crate::catalog::source::Location;
use crate::common::error::Hint;
use crate::common::files::read_text;
use crate::common::names::Id;
use crate::engine::history::History;
use crate::engine::installed::{Installed, Reason};
use crate::engine::sessions::Sessions;
use crate::engine::task::last_run::LastRun;
use crate::lock::file::{self, Lock};
use crate::profile::compose::Profile;
use crate::resolve::plan::Plan;
use crate::store::Store;
use crate::{profile, project};

/// One reason to keep some entries.
pub struct Root {
    /// The reason, in words.
    pub reason: String,
    /// The entries.
    pub keeps: BTreeSet<Id>,
    /// Whether gpustore could make them again.
    pub original: Original,
}

/// Whether some entries could be made again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Original {
    /// They could, as far as is known.
    Available,
    /// They were adopted or unbundled, so the store may have the only copy.
    MayBeGone,
    /// The local file that one was made from is gone. Nothing else asks for them.
    Gone,
}

/// The reasons that hold, and the records of those that have lapsed.
#[derive(Default)]
pub struct Roots {
    /// Those that hold.
    pub live: Vec<Root>,
    /// The files of generations, sessions and keepers that no longer count.
    pub lapsed: Vec<PathBuf>,
    /// The histories of projects that are gone.
    pub lapsed_histories: Vec<History>,
}

/// A file that cannot be looked at may well be there.
fn may_exist(path: &Path) -> bool {
    path.try_exists().unwrap_or(true)
}

impl Roots {
    /// Finds them. Given a `cutoff`, whatever was used since is kept too, and generations from before it lapse.
    pub fn find(store: &Store, cutoff: Option<SystemTime>) -> Result<Self> {
        let mut roots = Self::default();
        for history in History::all(store.home())? {
            match history.root()?.filter(|root| may_exist(&root.join(project::FILE))) {
                Some(root) => roots
                    .add_project(&history, &root, cutoff)
                    .with_context(|| format!("cannot tell what `{}` uses", root.display()))?,
                None => roots.lapsed_histories.push(history),
            }
        }
        for Installed { reason, spec, keeps, .. } in Installed::all(store)? {
            let original = if reason == Reason::Installed { Original::Available } else { Original::MayBeGone };
            roots.live.push(Root { reason: format!("`{spec}`, which was {reason}"), keeps, original });
        }
        for keeper in Keeper::all(store)?.into_iter().filter(|keeper| keeper.adopted().is_none()) {
            if may_exist(&keeper.file) {
                roots.add(format!("the file {}", keeper.file.display()), keeper.keeps);
            } else {
                roots.lapsed.push(keeper.path);
            }
        }
        roots.add_profiles(store, cutoff)?;
        Ok(roots)
    }

    /// Every entry that some reason keeps.
    pub fn kept(&self) -> BTreeSet<Id> {
        self.live.iter().flat_map(|root| &root.keeps).cloned().collect()
    }

    fn add(&mut self, reason: String, keeps: BTreeSet<Id>) {
        self.live.push(Root { reason, keeps, original: Original::Available });
    }

    /// Adds what is in use or was lately, and the profiles whose sources are gone.
    fn add_profiles(&mut self, store: &Store, cutoff: Option<SystemTime>) -> Result<()> {
        let profiles = profile::all(store)?;
        let with_parts = |id: &Id| {
            let built = profiles.iter().filter(|(_, summary)| summary.id == *id);
            built.flat_map(|(_, summary)| summary.closure()).chain([id]).cloned().collect()
        };
        let Sessions { profiles: mut running, ended } = Sessions::find(store)?;
        self.lapsed.extend(ended);
        for lock in store.lock_files()? {
            match lock.leases {
                Some(id) if lock.is_held => drop(running.insert(id)),
                Some(id) if cutoff.is_some_and(|cutoff| lock.last_used >= cutoff) => {
                    self.add(format!("recent use of {}", id.label()), with_parts(&id));
                }
                _ => {}
            }
        }
        for id in &running {
            self.add(format!("a running shell or build of {}", id.label()), with_parts(id));
        }
        for (shelf, summary) in &profiles {
            if let Some(gone) = profile::read_plan(store, *shelf, &summary.id).ok().as_ref().and_then(lost_source) {
                let reason = format!("the profile {}, whose source {} is gone", summary.id.label(), gone.display());
                self.live.push(Root { reason, keeps: summary.closure().cloned().collect(), original: Original::Gone });
            }
        }
        Ok(())
    }

    fn add_project(&mut self, history: &History, root: &Path, cutoff: Option<SystemTime>) -> Result<()> {
        let path = root.join(file::FILE);
        // A lock in the middle of a merge cannot be read; the current generation stands for it.
        if let Some(lock) = read_text(&path).ok().flatten().and_then(|text| Lock::parse(&text, &path).ok()) {
            self.add_lock(&lock, &format!("the project {}", root.display()));
        }
        let current = history.current()?;
        for (number, path) in history.numbers()? {
            let generation = history.get(number).hint("delete that file to give the generation up")?;
            if Some(number) != current && cutoff.is_some_and(|cutoff| generation.created < cutoff) {
                self.lapsed.push(path);
            } else {
                self.add_lock(
                    &Lock::parse(&generation.lock, &path)?,
                    &format!("generation {number} of {}", root.display()),
                );
            }
        }
        for object in LastRun::objects(history)? {
            self.add(format!("{} of {}", object.label(), root.display()), [object].into());
        }
        Ok(())
    }

    fn add_lock(&mut self, lock: &Lock, owner: &str) {
        for (name, locked) in &lock.profiles {
            let mut keeps = BTreeSet::new();
            for plan in locked.plans.values() {
                let sealed = Profile::new(plan);
                keeps.extend(sealed.summary.closure().cloned());
                if !sealed.recipes.is_empty() {
                    keeps.extend(Profile::new(&plan.confined()).summary.closure().cloned());
                }
            }
            self.add(format!("the profile `{name}` in {owner}"), keeps);
        }
    }
}

/// A local file or folder that `plan` was made from, and that is gone. A project's own go with the project.
fn lost_source(plan: &Plan) -> Option<&Path> {
    plan.packages.iter().flat_map(|package| &package.objects).find_map(|object| match &object.source.from {
        Location::File(path) | Location::Folder(path) if path.is_absolute() && !may_exist(path) => Some(path.as_path()),
        _ => None,
    })
}
