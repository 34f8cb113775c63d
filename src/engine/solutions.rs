//! Solves `@conda` terms. A project's lock holds its solutions, and the store those of bare specs.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::catalog::source::Source;
use crate::common::files::{children, read_json, remove_tree, write_atomic};
use crate::common::formats::StoreFormat;
use crate::common::names::{Id, Name};
use crate::conda::{self, Index};
use crate::host::Platform;
use crate::resolve::conda::{Question, Solution, Solve};
use crate::resolve::plan::Plan;
use crate::store::{Area, Store};

/// What one command knows of solutions.
#[derive(Default)]
pub struct Solutions {
    /// Whether the store's are used and added to, as for a bare spec.
    pub are_kept: bool,
    /// So that profiles with one question get one answer.
    found: RefCell<BTreeMap<Id, Solution>>,
}

/// A solution in the store.
#[derive(Serialize, Deserialize)]
struct Kept {
    format: StoreFormat,
    platform: Platform,
    question: Question,
    solution: Solution,
}

fn name(platform: Platform, question: &Question) -> Id {
    Id::of(&(platform, question), "solution.json")
}

fn path(store: &Store, name: &Id) -> PathBuf {
    store.area(Area::Solutions).join(name)
}

fn describe(old: &Solution, new: &Solution) -> Vec<String> {
    let file = |solution: &Solution, name| solution.get(name).map_or("nothing".into(), Source::file_name);
    let names: BTreeSet<&str> = old.keys().chain(new.keys()).map(|name| &**name).collect();
    let changed = names.into_iter().filter(|name| old.get(*name) != new.get(*name));
    changed.map(|name| format!("{} -> {}", file(old, name), file(new, name))).collect()
}

impl Solve for Engine {
    fn solve(&self, platform: Platform, question: &Question, previous: &Solution) -> Result<Solution> {
        let name = name(platform, question);
        let with_previous = Id::of(&(&name, previous), "");
        if let Some(solution) = self.solutions.found.borrow().get(&with_previous) {
            return Ok(solution.clone());
        }
        if self.solutions.are_kept
            && let Some(kept) = self.stores()?.into_iter().map(|store| path(store, &name)).find(|path| path.exists())
        {
            return Ok(read_json::<Kept>(&kept)?.solution);
        }
        let solution = conda::answer(&Index::load(&[], platform, self.fetcher()?)?, question, previous)?;
        if self.solutions.are_kept && self.store()?.is_writable() {
            self.keep_solution(platform, question, &solution)?;
        }
        self.solutions.found.borrow_mut().insert(with_previous, solution.clone());
        Ok(solution)
    }
}

impl Engine {
    fn keep_solution(&self, platform: Platform, question: &Question, solution: &Solution) -> Result<()> {
        let store = self.store()?;
        store.make_area(Area::Solutions)?;
        let kept =
            Kept { format: StoreFormat::NEWEST, platform, question: question.clone(), solution: solution.clone() };
        write_atomic(&path(store, &name(platform, question)), serde_json::to_vec(&kept)?)
    }

    /// Has bare specs get the solution that `plan` has, if any, so that they need no index.
    pub(super) fn keep_solution_of(&self, plan: &Plan) -> Result<()> {
        for package in &plan.packages {
            if let Some(question) = &package.given.conda {
                self.keep_solution(plan.platform, question, &package.solution())?;
            }
        }
        Ok(())
    }

    /// Whether the store has any bare spec's solution.
    pub fn keeps_solutions(&self) -> Result<bool> {
        Ok(!children(&self.store()?.area(Area::Solutions))?.is_empty())
    }

    /// Solves again for the bare specs that name one of the packages `names`, or for all, and returns what changed.
    pub fn update_solutions(&self, names: &[Name]) -> Result<Vec<String>> {
        let store = self.store()?;
        let mut changes = Vec::new();
        for path in
            children(&store.area(Area::Solutions))?.iter().filter(|it| it.extension().is_some_and(|it| it == "json"))
        {
            let Kept { platform, question, solution: old, .. } = read_json(path)?;
            if names.is_empty() || names.iter().any(|name| question.names(name)) {
                let new = conda::answer(&Index::load(&[], platform, self.fetcher()?)?, &question, &Solution::new())?;
                changes.extend(describe(&old, &new));
                self.keep_solution(platform, &question, &new)?;
            }
        }
        if !changes.is_empty() {
            children(&store.area(Area::Memo))?
                .iter()
                .filter(|it| it.is_symlink())
                .try_for_each(|it| remove_tree(it))?;
        }
        Ok(changes)
    }
}
