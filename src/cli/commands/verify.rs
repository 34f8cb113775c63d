use anyhow::Result;

use crate::cli::context::{Context, Flags};
use crate::cli::output::Json;
use crate::common::error::refuse;
use crate::common::report;
use crate::store::verify::{Damage, Problem};
use crate::upkeep::{entries, repair};

#[derive(clap::Args)]
pub struct Args {
    /// Fetch the damaged objects again, and rebuild the profiles that have them
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    json: Json,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    let store = context.store()?;
    let _lock = if args.repair { store.lock_alone() } else { store.lock_shared() }?;
    let all = entries(store)?;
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
        repair::repair(store, &damage, context.fetcher()?)?;
        report::notice(format_args!("Mended {} paths", damage.len()));
    } else {
        refuse!("{} paths in the store are damaged", damage.len(); "run `gpustore verify --repair`");
    }
    Ok(())
}
