use anyhow::Result;

use crate::cli::args::Flags;
use crate::cli::output;
use crate::common::names::Name;
use crate::common::report;
use crate::engine::Engine;

#[derive(clap::Args)]
pub struct Args {
    /// The packages or profiles to move [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
    /// Move pins in this profile only
    #[arg(short, long, value_name = "NAME")]
    profile: Option<Name>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let changes = Engine::for_editing(flags.policy())?.update(args.profile.as_ref(), &args.names)?;
    if changes.is_empty() {
        report::notice("Nothing changed");
    }
    output::lines(changes)
}
