use anyhow::Result;

use crate::cli::args::Flags;
use crate::engine::Engine;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args, flags: Flags) -> Result<()> {
    Engine::for_editing(flags.policy())?.lock()
}
