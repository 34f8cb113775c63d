use anyhow::Result;

use crate::cli::args::Flags;
use crate::cli::output;
use crate::common::names::Name;
use crate::common::report;
use crate::engine::Engine;

#[derive(clap::Args)]
pub struct Args {
    /// The packages or profiles to move [default: all]. Outside a project, or with `--bare`, the `@conda` terms to solve again
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
    /// Move pins in this profile only
    #[arg(short, long, value_name = "NAME")]
    profile: Option<Name>,
    /// Move the solutions that bare specs keep, and not the project's pins
    #[arg(long, conflicts_with = "profile")]
    bare: bool,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let engine = Engine::for_editing(flags.policy())?;
    let changes = if args.bare || (engine.project().is_err() && engine.keeps_solutions()?) {
        engine.update_solutions(&args.names)?
    } else {
        engine.update(args.profile.as_ref(), &args.names)?
    };
    if changes.is_empty() {
        report::notice("Nothing changed");
    }
    output::lines(changes)
}
