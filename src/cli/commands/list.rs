use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::catalog::manifest::Role;
use crate::cli::context::{Context, Flags};
use crate::cli::output::{Json, table};
use crate::cli::pins;
use crate::common::names::Id;
use crate::profile;
use crate::profile::summary::Member;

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
struct Installed {
    id: Id,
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
    let context = Context::here(flags)?;
    if args.generations {
        return generations(&context, &args.json);
    }
    if args.profiles {
        let profiles = &context.project()?.profiles;
        let names: Vec<_> = profiles.keys().collect();
        return args.json.or_lines(&names, |_| {
            table(profiles.iter().map(|(name, it)| [name.to_string(), it.request.spec.to_string()]))
        });
    }
    let store = context.store()?;
    let mut installed = BTreeMap::new();
    for (shelf, summary) in profile::all(store)? {
        let (id, path) = (summary.id.clone(), store.path(shelf, &summary.id));
        let entry = installed.entry((id.label().to_owned(), id.clone()));
        entry.or_insert(Installed { id, paths: Vec::new(), packages: summary.packages }).paths.push(path);
    }
    args.json.or_lines(&installed.into_values().collect::<Vec<_>>(), |installed| {
        table(installed.iter().map(|profile| {
            let packages = profile.packages.iter().filter(|it| !matches!(it.role, Role::Base | Role::Sysroot));
            let packages: Vec<String> =
                packages.map(|it| format!("{}-{}@{}", it.name, it.version, it.edition)).collect();
            [profile.id.to_string(), packages.join(" ")]
        }))
    })
}

fn generations(context: &Context, json: &Json) -> Result<()> {
    let history = context.history()?;
    let current = pins::read(context.project()?)?.map(|(_, text)| pins::remember(context, &text)).transpose()?;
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
