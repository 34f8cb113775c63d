use anyhow::Result;

use crate::cli::args::Flags;
use crate::cli::output;
use crate::engine::sharing;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args, _: Flags) -> Result<()> {
    output::lines([sharing::public_key()?])
}
