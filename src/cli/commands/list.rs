use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::catalog::manifest::Role;
use crate::cli::args::Flags;
use crate::cli::output::{Json, table};
use crate::common::names::Id;
use crate::engine::Engine;
use crate::engine::installed::{Installed, Reason};
use crate::profile;
use crate::profile::summary::Member;
use crate::store::Shelf;

#[derive(clap::Args)]
pub struct Args {
    /// List the project's generations instead
    #[arg(long, conflicts_with = "profiles")]
    generations: bool,
    /// List the project's profiles instead, with matrices expanded
    #[arg(long)]
    profiles: bool,
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
struct Listed {
    id: Id,
    /// How it came, if it stays until it is uninstalled.
    kept: Option<Reason>,
    paths: Vec<PathBuf>,
    packages: Vec<Member>,
}

#[derive(Serialize)]
struct Generation {
    number: u32,
    created: String,
    current: bool,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let engine = Engine::for_project(flags.policy())?;
    if args.generations {
        return generations(&engine, &args.json);
    }
    if args.profiles {
        let profiles = &engine.project()?.profiles;
        let names: Vec<_> = profiles.keys().collect();
        return args.json.or_lines(&names, |_| {
            table(profiles.iter().map(|(name, it)| [name.to_string(), it.request.spec.to_string()]))
        });
    }
    let store = engine.store()?;
    let installed = Installed::all(store)?;
    let mut listed = BTreeMap::new();
    for (shelf, summary) in profile::all(store)? {
        let id = summary.id;
        let kept = installed.iter().find(|it| it.id == id).map(|it| it.reason);
        let new = Listed { id: id.clone(), kept, paths: Vec::new(), packages: summary.packages };
        listed.entry((id.label().to_owned(), id.clone())).or_insert(new).paths.push(store.path(shelf, &id));
    }
    for Installed { id, reason, .. } in installed.iter().filter(|it| it.reason == Reason::Adopted) {
        let copy = Listed {
            id: id.clone(),
            kept: Some(*reason),
            paths: vec![store.path(Shelf::Objects, id)],
            packages: Vec::new(),
        };
        listed.insert((id.label().to_owned(), id.clone()), copy);
    }
    args.json.or_lines(&listed.into_values().collect::<Vec<_>>(), |listed| {
        table(listed.iter().map(|it| {
            let packages = it.packages.iter().filter(|it| !matches!(it.role, Role::Base | Role::Sysroot));
            let packages: Vec<String> =
                packages.map(|it| format!("{}-{}@{}", it.name, it.version, it.edition)).collect();
            [it.id.to_string(), packages.join(" "), it.kept.map(|reason| format!("({reason})")).unwrap_or_default()]
        }))
    })
}

fn generations(engine: &Engine, json: &Json) -> Result<()> {
    let history = engine.history()?;
    let is_locked = !engine.stored_lock()?.profiles.is_empty();
    let current = if is_locked { Some(engine.current_generation()?) } else { None };
    let describe = |number| {
        let created = humantime::format_rfc3339_seconds(history.get(number)?.created).to_string();
        Ok(Generation { number, created, current: Some(number) == current })
    };
    json.or_lines(&history.numbers()?.into_keys().map(describe).collect::<Result<Vec<_>>>()?, |all| {
        table(
            all.iter().map(|it| {
                [it.number.to_string(), it.created.clone(), if it.current { "current" } else { "" }.to_owned()]
            }),
        )
    })
}
