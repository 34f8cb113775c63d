use anyhow::Result;

use crate::cli::args::Flags;
use crate::cli::output::Json;
use crate::common::error::refuse;
use crate::common::report;
use crate::engine::Engine;
use crate::engine::upkeep::repair;
use crate::store::verify::{Damage, Problem};

#[derive(clap::Args)]
pub struct Args {
    /// Fetch the damaged objects again, and rebuild the profiles that have them
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    json: Json,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let engine = Engine::for_spec(flags.policy())?;
    let store = engine.store()?;
    let _lock = if args.repair { store.lock_alone() } else { store.lock_shared() }?;
    let all = store.entries()?;
    let damage = store.verify(&all)?;
    let line = |it: &Damage| {
        let word = match it.problem {
            Problem::Missing => "missing",
            Problem::Changed => "changed",
            Problem::Extra => "extra",
        };
        format!("{word}: {}", store.path(it.shelf, &it.entry).join(&it.path).display())
    };
    args.json.or_lines(&damage, |damage| damage.iter().map(line).collect())?;
    if damage.is_empty() {
        report::notice(format_args!("All {} entries are whole", all.len()));
    } else if args.repair {
        repair::repair(store, &damage, engine.fetcher()?)?;
        report::notice(format_args!("Mended {} paths", damage.len()));
    } else {
        refuse!("{} paths in the store are damaged", damage.len(); "run `gpustore verify --repair`");
    }
    Ok(())
}
