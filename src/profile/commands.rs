//! The commands of a prefix, as a folder of links for `PATH`.
//!
//! Build systems remember where they found a program. Each prefix has such a folder of its own, so those paths hold
//! whatever else the profile gains or loses.

use std::collections::BTreeMap;

use anyhow::Result;

use super::compose::Prefix;
use crate::catalog::manifest::{Role, Setup};
use crate::common::names::{Id, RelPath};
use crate::resolve::plan::{Object, Package};
use crate::store::{Shelf, Store};
use crate::unpack::tree::Tree;

/// The name of the folder of commands of the prefix `id`, if its role gives it one.
pub fn name(id: &Id, role: Role, packages: &[&Package]) -> Option<Id> {
    // nvcc finds its root from the path it was started by, so a toolkit's own `bin` goes on `PATH`.
    if !matches!(role, Role::Compiler | Role::Tool) {
        return None;
    }
    let lists: Vec<_> = packages.iter().map(|it| (&it.name, it.role, &it.setup.commands)).collect();
    let inputs = serde_json::json!({ "format": Id::SCHEME, "prefix": id, "commands": lists });
    Some(Id::of(&inputs, &format!("commands-{}", id.label())))
}

/// Adds to `tree` a link in `bin` for each command of `prefixes`. Of two with one name, the first counts.
pub fn link<'a>(tree: &mut Tree, store: &Store, prefixes: impl IntoIterator<Item = &'a Prefix<'a>>) -> Result<()> {
    let mut links = BTreeMap::<RelPath, String>::new();
    for prefix in prefixes {
        for (package, objects) in prefix.packages.iter().zip(&prefix.contents) {
            for path in of_package(store, package, objects)? {
                links.entry(path).or_insert_with_key(|path| format!("../../{}/{path}", prefix.id));
            }
        }
    }
    links.into_iter().try_for_each(|(path, text)| tree.link(path, text))
}

/// A package's listed commands; with no list, all in `bin` of the sources that its name or terms name, or else of all.
fn of_package(store: &Store, package: &Package, objects: &[Id]) -> Result<Vec<RelPath>> {
    let Setup { commands, files, links, .. } = &package.setup;
    if package.role == Role::Sysroot {
        return Ok(Vec::new());
    }
    if !commands.is_empty() {
        return commands.iter().map(|name| format!("bin/{name}").parse()).collect();
    }
    let is_named = |object: &&Object| {
        *object.name == *package.name
            || package.given.conda.as_ref().is_some_and(|question| question.names(&object.name))
    };
    let named: Vec<Id> =
        package.objects.iter().filter(is_named).map(Object::id).filter(|id| objects.contains(id)).collect();
    let mut paths: Vec<RelPath> = files.keys().chain(links.keys()).cloned().collect();
    for id in if named.is_empty() { objects } else { &named } {
        paths.extend(store.record(Shelf::Objects, id)?.files.into_keys());
    }
    paths.retain(|path| path.folders().eq(["bin"]));
    Ok(paths)
}
