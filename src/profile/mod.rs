//! Profiles: complete toolchains, composed from store objects and built once for each view.

mod commands;
pub mod compose;
mod elf;
pub mod placeholder;
pub mod prefix;

pub mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::catalog::manifest::Role;
use crate::common::files::read_json;
use crate::common::names::Id;
use crate::common::report;
use crate::resolve::key::Isolation;
use crate::resolve::plan::{Object, Plan};
use crate::store::entry::{Finished, Staged};
use crate::store::{Shelf, Store, install};
use crate::unpack::listing::Listing;
use crate::unpack::tree::Tree;
use compose::{Prefix, Profile};
use summary::Summary;

/// Where a sealed build sees its prefixes, on every machine.
pub const SEALED_ROOT: &str = "/gpustore";
const SUMMARY: &str = "profile.json";
/// The file in a profile's folder that holds its plan.
pub const PLAN: &str = "plan.json";

/// How a profile is seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// Over the host's own programs.
    Host,
    /// In a sandbox, with the base in place of the host's programs.
    Inside(Isolation),
}

impl View {
    /// Alone, under `/gpustore`.
    pub const SEALED: Self = Self::Inside(Isolation::Sealed);
    /// Alone, at host paths.
    pub const CONFINED: Self = Self::Inside(Isolation::Confined);

    /// The shelf that holds its prefixes.
    pub fn shelf(self) -> Shelf {
        if self == Self::SEALED { Shelf::SealedProfiles } else { Shelf::Profiles }
    }

    /// Whether it has prefixes that play `role`.
    pub fn shows(self, role: Role) -> bool {
        self != Self::Host || role != Role::Base
    }

    /// The folder in which its programs see the prefixes.
    pub fn location(self, store: &Store) -> String {
        if self == Self::SEALED {
            SEALED_ROOT.into()
        } else {
            store.shelf(Shelf::Profiles).to_string_lossy().into_owned()
        }
    }
}

/// The summary of the entry `id`, if it is a profile.
pub fn read_summary(store: &Store, shelf: Shelf, id: &Id) -> Option<Summary> {
    read_json(&store.path(shelf, id).join(SUMMARY)).ok().filter(|summary: &Summary| summary.id == *id)
}

/// The summary of the profile `id`, if all of it is built for `view`.
pub fn find(store: &Store, id: &Id, view: View) -> Option<Summary> {
    read_summary(store, view.shelf(), id)
        .filter(|summary| summary.parts(view).all(|part| store.has(view.shelf(), part)))
}

/// The plan that the profile `id` was built from.
pub fn read_plan(store: &Store, shelf: Shelf, id: &Id) -> Result<Plan> {
    read_json(&store.path(shelf, id).join(PLAN))
}

/// Every built profile, with the shelf it is on.
pub fn all(store: &Store) -> Result<Vec<(Shelf, Summary)>> {
    let mut profiles = Vec::new();
    for shelf in [Shelf::Profiles, Shelf::SealedProfiles] {
        profiles.extend(store.ids(shelf)?.iter().filter_map(|id| Some((shelf, read_summary(store, shelf, id)?))));
    }
    Ok(profiles)
}

impl Profile<'_> {
    fn shown(&self, view: View) -> impl Iterator<Item = &Prefix<'_>> {
        self.prefixes.iter().filter(move |prefix| view.shows(prefix.role))
    }

    /// The objects of `view` that are unpacked from archives.
    pub fn archives(&self, view: View) -> impl Iterator<Item = &Object> {
        let packages = self.shown(view).flat_map(|prefix| &prefix.packages);
        packages.filter(|package| package.setup.build.is_none()).flat_map(|package| &package.objects)
    }

    /// Tells the user the limits and licences of the packages that the store lacks.
    pub fn announce(&self, store: &Store, view: View) {
        let packages = self.shown(view).flat_map(|prefix| prefix.packages.iter().zip(&prefix.contents));
        let mut licences = BTreeMap::<&str, Vec<String>>::new();
        for (package, _) in packages.filter(|(_, objects)| objects.iter().any(|id| !store.has(Shelf::Objects, id))) {
            package.setup.note.iter().for_each(|note| report::notice(format_args!("note: {package} {note}")));
            package.setup.licence.iter().for_each(|it| licences.entry(it).or_default().push(package.to_string()));
        }
        for (licence, packages) in licences {
            report::notice(format_args!("note: using {} means accepting {licence}", packages.join(" and ")));
        }
    }

    /// Composes whatever `view` lacks or has `damaged`. The caller holds the store lock, and has made the objects.
    pub fn compose(&self, store: &Store, view: View, damaged: &BTreeSet<Id>) -> Result<()> {
        let mut parts = Vec::new();
        for prefix in self.shown(view) {
            parts.push((&prefix.id, Part::Files(prefix)));
            parts.extend(prefix.commands.iter().map(|id| (id, Part::Commands(prefix))));
        }
        // In sorted order, so that two processes never wait for each other.
        parts.sort_by_key(|(id, _)| *id);
        let mut finished: Vec<Finished> = Vec::new();
        for batch in parts.chunks(install::batch_size()?) {
            store.publish(std::mem::take(&mut finished))?;
            let mut staged = Vec::new();
            for (id, part) in batch {
                staged.extend(store.stage(view.shelf(), id, damaged.contains(*id))?.map(|entry| (part, entry)));
            }
            finished =
                staged.into_par_iter().map(|(part, entry)| part.build(store, view, entry)).collect::<Result<_>>()?;
        }
        let id = &self.summary.id;
        if let Some(entry) = store.stage(view.shelf(), id, damaged.contains(id))? {
            let files = self.build_own_folder(store, entry.fresh()?)?;
            finished.push(store.finish(entry, files)?);
        }
        store.publish(finished)
    }

    /// Builds the profile's own folder: its descriptions, and links to its toolkit root and commands.
    fn build_own_folder(&self, store: &Store, root: &Path) -> Result<Listing> {
        let mut tree = Tree::new(root);
        tree.bytes(SUMMARY.parse()?, false, &serde_json::to_vec(&self.summary)?)?;
        tree.bytes(PLAN.parse()?, false, &serde_json::to_vec(self.plan)?)?;
        if let Some(toolkit) = self.summary.prefix(Role::Toolkit) {
            tree.link("toolkit".parse()?, format!("../{}", toolkit.id))?;
        }
        commands::link(&mut tree, store, self.prefixes.iter().filter(|prefix| prefix.commands.is_some()))?;
        tree.finish()
    }
}

/// One of the entries that a prefix makes.
enum Part<'a> {
    Files(&'a Prefix<'a>),
    Commands(&'a Prefix<'a>),
}

impl Part<'_> {
    fn build(&self, store: &Store, view: View, entry: Staged) -> Result<Finished> {
        let root = entry.fresh()?;
        let files = match self {
            Self::Files(prefix) => {
                let location = format!("{}/{}", view.location(store), prefix.id);
                let files = prefix.composition.build(store, root, &location, view);
                files.with_context(|| format!("cannot compose {}", prefix.id.label()))?
            }
            Self::Commands(prefix) => {
                let mut tree = Tree::new(root);
                commands::link(&mut tree, store, [*prefix])?;
                tree.finish()?
            }
        };
        store.finish(entry, files)
    }
}
