use anyhow::Result;

use crate::cli::context::{Context, Flags};
use crate::cli::pins;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args, flags: Flags) -> Result<()> {
    pins::current(&Context::here(flags)?, flags.locked).map(drop)
}
