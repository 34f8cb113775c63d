use anyhow::Result;

use crate::cli::args::Flags;
use crate::engine::Engine;

#[derive(clap::Args)]
pub struct Args {
    /// Take the permission back
    #[arg(long)]
    revoke: bool,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let engine = Engine::for_project(flags.policy())?;
    if args.revoke { engine.revoke() } else { engine.allow() }
}
