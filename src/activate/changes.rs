//! Changes to an environment, applied so that they can be undone exactly.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::common::vendors::VENDORS;

/// Variables and their values.
pub type Env = BTreeMap<String, String>;

/// Holds what the active profile changed.
pub const UNDO: &str = "GPUSTORE_UNDO";
/// Lists through which another toolkit could get into a build or a program.
const SEARCH_LISTS: [&str; 8] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "CMAKE_PREFIX_PATH",
    "PKG_CONFIG_PATH",
];

/// This process's variables. Those that are not UTF-8 are left out, and pass to children untouched.
pub fn current() -> Env {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// What activating a profile does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// Unset.
    pub clear: BTreeSet<String>,
    /// Set, unless the user has.
    pub defaults: Env,
    /// Put first in lists separated by colons.
    pub paths: BTreeMap<String, Vec<String>>,
    /// Put first in lists separated by spaces.
    pub flags: Env,
    /// Set, last of all.
    pub set: Env,
    /// Entries of `PATH` that go after the `bin` of the environments which these variables name.
    pub yielding: BTreeMap<String, Vec<String>>,
    /// Whether to take other toolkits out of the search lists.
    pub evict_toolkits: bool,
}

/// One variable's way back.
#[derive(Serialize, Deserialize)]
struct Undo {
    before: Option<String>,
    after: Option<String>,
}

impl Changes {
    /// `env` with these changes, and no record of them.
    pub fn over(&self, mut env: Env) -> Env {
        if self.evict_toolkits {
            evict_toolkits(&mut env);
        }
        env.retain(|name, _| !self.clear.contains(name));
        for (name, value) in &self.defaults {
            env.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let paths = self.paths.iter().map(|(name, entries)| (name, entries.join(":"), ":"));
        for (name, ours, separator) in paths.chain(self.flags.iter().map(|(name, flags)| (name, flags.clone(), " "))) {
            let parts = [ours].into_iter().chain(env.get(name).cloned()).filter(|part| !part.is_empty());
            env.insert(name.clone(), parts.collect::<Vec<_>>().join(separator));
        }
        for (entry, variables) in &self.yielding {
            put_after_environments(&mut env, entry, variables);
        }
        env.extend(self.set.clone());
        env
    }

    /// `env` with any active profile undone, and these changes applied and recorded.
    pub fn apply(&self, env: &Env) -> Result<Env> {
        let touched = self.paths.keys().chain(self.flags.keys()).chain(self.set.keys()).chain(&self.clear);
        if let Some(name) =
            touched.into_iter().find(|name| matches!(std::env::var(name), Err(std::env::VarError::NotUnicode(_))))
        {
            bail!("`{name}` is not UTF-8, so it could not be put back afterwards; unset it or mend it");
        }
        let before = undo(env);
        let mut after = self.over(before.clone());
        let record: BTreeMap<&str, Undo> = differences(&before, &after)
            .map(|(name, value)| (name, Undo { before: before.get(name).cloned(), after: value.map(str::to_owned) }))
            .collect();
        let record = serde_json::to_string(&record)?;
        after.insert(UNDO.into(), record);
        Ok(after)
    }
}

/// `env` without its active profile. What the user has changed since stays changed.
pub fn undo(env: &Env) -> Env {
    let mut env = env.clone();
    let record: BTreeMap<String, Undo> =
        env.remove(UNDO).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    for (name, Undo { before, after }) in record {
        let restored = match (env.remove(&name), after) {
            (now, after) if now == after => before,
            (Some(now), after) if name.ends_with("PATH") || name.starts_with("LD_") || name == "GLIBC_TUNABLES" => {
                Some(undo_list(&now, before.as_deref(), after.as_deref()))
            }
            (Some(now), Some(after)) if name.ends_with("FLAGS") => {
                Some(now.replacen(&after, before.as_deref().unwrap_or_default(), 1))
            }
            (now, _) => now,
        };
        env.extend(restored.map(|value| (name, value)));
    }
    env
}

/// A list that the user has changed loses only the entries that we added, and gets back those that we took out.
fn undo_list(now: &str, before: Option<&str>, after: Option<&str>) -> String {
    let before: Vec<&str> = before.into_iter().flat_map(|list| list.split(':')).collect();
    let after: Vec<&str> = after.into_iter().flat_map(|list| list.split(':')).collect();
    let mut entries: Vec<&str> = now.split(':').filter(|it| before.contains(it) || !after.contains(it)).collect();
    for (at, evicted) in before.iter().enumerate().rev() {
        if !after.contains(evicted) && !entries.contains(evicted) {
            // Before the first of those that it used to outrank.
            let place = entries.iter().position(|entry| before[at + 1..].contains(entry));
            entries.insert(place.unwrap_or(entries.len()), evicted);
        }
    }
    entries.join(":")
}

/// The variables that differ, each with its new value or `None` if it is gone.
pub fn differences<'a>(old: &'a Env, new: &'a Env) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    let gone = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name.as_str(), None));
    let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    gone.chain(changed.map(|(name, value)| (name.as_str(), Some(value.as_str()))))
}

fn put_after_environments(env: &mut Env, ours: &str, variables: &[String]) {
    let Some(list) = env.get("PATH") else { return };
    let theirs: Vec<PathBuf> =
        variables.iter().filter_map(|name| env.get(name)).map(|root| Path::new(root).join("bin")).collect();
    let mut entries: Vec<&str> = list.split(':').filter(|entry| *entry != ours).collect();
    let firsts = theirs.iter().filter_map(|bin| entries.iter().position(|entry| Path::new(entry) == bin));
    if let Some(last) = firsts.max() {
        entries.insert(last + 1, ours);
        env.insert("PATH".into(), entries.join(":"));
    }
}

fn evict_toolkits(env: &mut Env) {
    let named: Vec<String> = VENDORS.root_variables.iter().filter_map(|name| env.get(name).cloned()).collect();
    // Entries have most of their folders in common, and on a network file system each look is a round trip.
    let mut seen = BTreeMap::<PathBuf, bool>::new();
    let mut is_in_toolkit = |entry: &Path| {
        let mut is_root = |root: &Path| *seen.entry(root.into()).or_insert_with(|| is_toolkit(root, &named));
        let is_driver = entry.iter().any(|part| *part == *VENDORS.driver_folder);
        entry.is_absolute() && !is_driver && entry.ancestors().take(5).any(&mut is_root)
    };
    for name in SEARCH_LISTS {
        let Some(list) = env.get(name) else { continue };
        let kept: Vec<&str> = list.split(':').filter(|entry| !is_in_toolkit(Path::new(entry))).collect();
        match kept.join(":") {
            kept if kept == *list => None,
            kept if kept.is_empty() => env.remove(name),
            kept => env.insert(name.into(), kept),
        };
    }
}

/// Whether `root` holds a toolkit and nothing else.
///
/// `/usr`, a conda environment or a home folder may have an nvcc too, but has other things that the user needs.
fn is_toolkit(root: &Path, named_roots: &[String]) -> bool {
    const SHARED_ROOT_MARKS: [&str; 6] = ["sbin", "conda-meta", "pyvenv.cfg", "bin/sh", ".profile", ".bashrc"];
    let has = |name: &str| root.join(name).exists();
    VENDORS.compilers.iter().any(|name| has(name))
        && (named_roots.iter().any(|named| Path::new(named) == root) || VENDORS.root_marks.iter().any(|name| has(name)))
        && !SHARED_ROOT_MARKS.into_iter().any(has)
}
