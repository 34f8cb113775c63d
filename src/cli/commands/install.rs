use anyhow::Result;

use crate::cli::args::{Flags, TargetArgs};
use crate::cli::output;
use crate::profile::View;
use crate::seal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Make the view that `build` uses, so that it later needs no network
    #[arg(long)]
    sealed: bool,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let (engine, target) = args.target.open(flags)?;
    let view = if args.sealed { View::Inside(seal::choose()?) } else { View::Host };
    output::lines([engine.install(&target, view)?.path().display()])
}
