use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use indicatif::DecimalBytes;
use rayon::prelude::*;
use serde::Serialize;

use crate::cli::args::Flags;
use crate::cli::output::{Json, table};
use crate::common::names::Id;
use crate::engine::upkeep::distinct_files;
use crate::profile;
use crate::store::{Shelf, Store};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
struct Usage {
    /// Each distinct file counted once.
    bytes: u64,
    profiles: Vec<ProfileUsage>,
}

#[derive(Serialize)]
struct ProfileUsage {
    id: Id,
    bytes: u64,
    /// In objects that no other profile has.
    own_bytes: u64,
}

pub fn run(args: &Args, _: Flags) -> Result<()> {
    let store = &Store::open()?;
    let size = |id: Id| (id.clone(), distinct_files(store, &[(Shelf::Objects, id)]).values().sum());
    let sizes: HashMap<Id, u64> = store.ids(Shelf::Objects)?.into_par_iter().map(size).collect();
    let profiles: BTreeMap<Id, BTreeSet<Id>> =
        profile::all(store)?.iter().map(|(_, it)| (it.id.clone(), it.closure().cloned().collect())).collect();
    let mut users = HashMap::<&Id, usize>::new();
    profiles.values().flatten().for_each(|id| *users.entry(id).or_default() += 1);
    let usage = |(id, parts): (&Id, &BTreeSet<Id>)| ProfileUsage {
        id: id.clone(),
        bytes: parts.iter().filter_map(|part| sizes.get(part)).sum(),
        own_bytes: parts.iter().filter(|part| users[part] == 1).filter_map(|part| sizes.get(part)).sum(),
    };
    let usage = Usage {
        bytes: distinct_files(store, &store.entries()?).values().sum(),
        profiles: profiles.iter().map(usage).collect(),
    };
    args.json.or_lines(&usage, |usage| {
        let shown = |bytes| DecimalBytes(bytes).to_string();
        let rows = usage.profiles.iter().map(|it| [shown(it.bytes), shown(it.own_bytes), it.id.to_string()]);
        let total = [shown(usage.bytes), String::new(), format!("in all, at {}", store.home().display())];
        table([["SIZE", "UNSHARED", "PROFILE"].map(String::from)].into_iter().chain(rows).chain([total]))
    })
}
