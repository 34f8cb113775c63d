//! Profiles: complete toolchains, composed from store objects and built once for each view.

pub mod compose;
pub mod placeholder;
pub mod prefix;
mod stub;
pub mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::catalog::manifest::{Role, Setup};
use crate::common::files::read_json;
use crate::common::names::{Id, RelPath};
use crate::common::report;
use crate::fetch::Fetcher;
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
    /// At host paths, with the base in place of the host's programs.
    Confined,
    /// Alone, under `/gpustore`.
    Sealed,
}

impl View {
    /// The shelf that holds its prefixes.
    pub fn shelf(self) -> Shelf {
        if self == Self::Sealed { Shelf::Sealed } else { Shelf::Host }
    }

    /// Whether it has prefixes that play `role`.
    pub fn shows(self, role: Role) -> bool {
        self != Self::Host || role != Role::Base
    }

    /// The folder in which its programs see the prefixes.
    pub fn location(self, store: &Store) -> String {
        if self == Self::Sealed { SEALED_ROOT.into() } else { store.shelf(Shelf::Host).to_string_lossy().into_owned() }
    }
}

/// The summary of the entry `id`, if it is a profile.
pub fn read_summary(store: &Store, shelf: Shelf, id: &Id) -> Option<Summary> {
    read_json(&store.path(shelf, id).join(SUMMARY)).ok().filter(|summary: &Summary| summary.id == *id)
}

/// The summary of the profile `id`, if all of it is built for `view`.
pub fn find(store: &Store, id: &Id, view: View) -> Option<Summary> {
    read_summary(store, view.shelf(), id).filter(|summary| {
        summary.prefixes.iter().all(|prefix| !view.shows(prefix.role) || store.has(view.shelf(), &prefix.id))
    })
}

/// The plan that the profile `id` was built from.
pub fn read_plan(store: &Store, shelf: Shelf, id: &Id) -> Result<Plan> {
    read_json(&store.path(shelf, id).join(PLAN))
}

/// Every built profile, with the shelf it is on.
pub fn all(store: &Store) -> Result<Vec<(Shelf, Summary)>> {
    let mut profiles = Vec::new();
    for shelf in [Shelf::Host, Shelf::Sealed] {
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

    /// Fetches and composes whatever `view` lacks or has `damaged`.
    ///
    /// The caller holds the store lock, and has made the objects that are built from source.
    pub fn realise(&self, store: &Store, view: View, damaged: &BTreeSet<Id>, fetcher: &Fetcher) -> Result<()> {
        store.install(self.archives(view), damaged, fetcher)?;

        let (shelf, location) = (view.shelf(), view.location(store));
        // In sorted order, so that two processes never wait for each other.
        let mut ordered: Vec<&Prefix> = self.shown(view).collect();
        ordered.sort_by_key(|prefix| &prefix.id);
        let build = |(prefix, entry): (&Prefix, Staged)| {
            let files = prefix.recipe.build(store, entry.fresh()?, &format!("{location}/{}", prefix.id));
            store.finish(entry, files.with_context(|| format!("cannot compose {}", prefix.id.label()))?)
        };
        let mut prefixes: Vec<Finished> = Vec::new();
        for batch in ordered.chunks(install::batch_size()?) {
            store.publish(std::mem::take(&mut prefixes))?;
            let mut staged = Vec::new();
            for prefix in batch {
                staged.extend(
                    store.stage(shelf, &prefix.id, damaged.contains(&prefix.id))?.map(|entry| (*prefix, entry)),
                );
            }
            prefixes = staged.into_par_iter().map(build).collect::<Result<_>>()?;
        }
        let id = &self.summary.id;
        let own = store.stage(shelf, id, damaged.contains(id))?.map(|entry| {
            let files = self.build_front(store, entry.fresh()?)?;
            store.finish(entry, files)
        });
        store.publish(prefixes.into_iter().chain(own.transpose()?).collect())
    }

    /// Builds the profile's own folder: its descriptions, and links to its toolkit root and commands.
    fn build_front(&self, store: &Store, root: &Path) -> Result<Listing> {
        let mut tree = Tree::new(root);
        tree.bytes(SUMMARY.parse()?, false, &serde_json::to_vec(&self.summary)?)?;
        tree.bytes(PLAN.parse()?, false, &serde_json::to_vec(self.plan)?)?;
        let mut commands = BTreeMap::<RelPath, String>::new();
        for prefix in &self.prefixes {
            let shown = match prefix.role {
                Role::Base | Role::Driver => continue,
                // nvcc finds its root from the path it was started by, so its own `bin` goes on `PATH`.
                Role::Toolkit => {
                    tree.link("toolkit".parse()?, format!("../{}", prefix.id))?;
                    continue;
                }
                _ => prefix.commands(store)?,
            };
            for command in shown {
                commands.entry(command.clone()).or_insert_with(|| format!("../../{}/{command}", prefix.id));
            }
        }
        commands.into_iter().try_for_each(|(path, text)| tree.link(path, text))?;
        tree.finish()
    }
}

impl Prefix<'_> {
    /// Each package's listed commands; with no list, all in `bin` of its source of the same name, or else of every source.
    fn commands(&self, store: &Store) -> Result<Vec<RelPath>> {
        let mut paths = Vec::new();
        for (package, objects) in self.packages.iter().zip(&self.contents).filter(|(it, _)| it.role != Role::Sysroot) {
            let Setup { commands, files, links, .. } = &package.setup;
            for name in commands {
                paths.push(format!("bin/{name}").parse()?);
            }
            if commands.is_empty() {
                let namesake = package.objects.iter().find(|it| *it.name == *package.name).map(Object::id);
                let namesake = namesake.filter(|id| objects.contains(id));
                paths.extend(files.keys().chain(links.keys()).cloned());
                for id in objects.iter().filter(|id| namesake.as_ref().is_none_or(|it| it == *id)) {
                    paths.extend(store.record(Shelf::Objects, id)?.files.into_keys());
                }
            }
        }
        paths.retain(|path| path.folders().eq(["bin"]));
        Ok(paths)
    }
}
