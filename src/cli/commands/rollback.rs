use anyhow::Result;

use crate::cli::args::Flags;
use crate::cli::output;
use crate::engine::Engine;

#[derive(clap::Args)]
pub struct Args {
    /// The generation to go to [default: the one before the current]
    generation: Option<u32>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    output::lines(Engine::for_editing(flags.policy())?.rollback(args.generation)?)
}
