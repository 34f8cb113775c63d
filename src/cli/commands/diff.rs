use anyhow::Result;

use crate::cli::args::Flags;
use crate::cli::output::Json;
use crate::engine::Engine;

#[derive(clap::Args)]
pub struct Args {
    /// The older generation [default: the one before the newer]
    from: Option<u32>,
    /// The newer generation [default: the current]
    to: Option<u32>,
    #[command(flatten)]
    json: Json,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    args.json.or_lines(&Engine::for_project(flags.policy())?.diff(args.from, args.to)?, Vec::clone)
}
