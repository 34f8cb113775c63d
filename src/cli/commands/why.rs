use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use crate::catalog::manifest::Role;
use crate::cli::args::Flags;
use crate::cli::output::Json;
use crate::common::error::refuse;
use crate::common::files::file_name;
use crate::common::names::Id;
use crate::engine::Engine;
use crate::engine::upkeep::roots::Roots;
use crate::lock::file::Locked;
use crate::resolve::plan::{Package, Plan};

#[derive(clap::Args)]
pub struct Args {
    /// A package, an archive's name, or a store entry's name, hash or path
    name: String,
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
struct Answer {
    /// Why the project's profiles have it.
    project: BTreeSet<String>,
    store: Vec<Kept>,
}

#[derive(Serialize)]
struct Kept {
    entry: Id,
    kept_by: BTreeSet<String>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let engine = Engine::for_project(flags.policy())?;
    let store = engine.store()?;
    let name = file_name(args.name.trim().as_ref()).to_lowercase();
    let lock = engine.stored_lock()?;
    let mut project = BTreeSet::new();
    for (profile, locked) in &lock.profiles {
        for (plan, package) in
            locked.plans.values().flat_map(|plan| plan.packages.iter().map(move |package| (plan, package)))
        {
            if *package.name == name {
                project.extend(
                    reasons(locked, plan, package).iter().map(|reason| format!("{profile}: {package}: {reason}")),
                );
            } else if package.objects.iter().any(|object| *object.name == name) {
                project.insert(format!("{profile}: {name} is part of {package}"));
            }
        }
    }
    let is_it = |id: &Id| {
        let is_named = |part: &str| {
            part == name
                || part.strip_prefix(&name).is_some_and(|rest| {
                    rest.starts_with(['-', '.']) && rest[1..].starts_with(|c: char| c.is_ascii_digit())
                })
        };
        (name.len() >= 6 && id.starts_with(&name)) || id.label() == name || id.label().split('+').any(is_named)
    };
    let roots = Roots::find(store, None)?;
    let kept = |entry: Id| Kept {
        kept_by: roots.live.iter().filter(|root| root.keeps.contains(&entry)).map(|root| root.reason.clone()).collect(),
        entry,
    };
    let matching: BTreeSet<Id> = store.entries()?.into_iter().map(|(_, id)| id).filter(is_it).collect();
    let answer = Answer { project, store: matching.into_iter().map(kept).collect() };
    if answer.project.is_empty() && answer.store.is_empty() {
        refuse!("neither the project nor the store has `{name}`"; "`gpustore list` shows what is installed");
    }
    args.json.or_lines(&answer, |answer| {
        let mut lines: Vec<String> = answer.project.iter().cloned().collect();
        for Kept { entry, kept_by } in &answer.store {
            lines.push(format!(
                "{entry} is kept by{}",
                if kept_by.is_empty() { " nothing, so `gc` would remove it" } else { "" }
            ));
            lines.extend(kept_by.iter().map(|reason| format!("  {reason}")));
        }
        lines
    })
}

fn reasons(locked: &Locked, plan: &Plan, package: &Package) -> Vec<String> {
    let named = locked.request.spec.terms().iter().filter(|term| term.name == package.name);
    let mut reasons: Vec<String> = named.map(|term| format!("the spec asks for `{term}`")).collect();
    for other in &plan.packages {
        let ranges =
            [("requires", &other.fits.requires), ("prefers", &other.fits.prefers), ("accepts", &other.fits.accepts)];
        reasons.extend(
            ranges.iter().filter_map(|(verb, ranges)| Some(format!("{other} {verb} {}", ranges.get(&package.name)?))),
        );
    }
    reasons.extend((package.role == Role::Base).then(|| "sandboxed builds run on it".to_owned()));
    reasons
}
