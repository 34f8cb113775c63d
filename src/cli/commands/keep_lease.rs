use anyhow::Result;

use crate::cli::args::Flags;
use crate::engine::sessions;

#[derive(clap::Args)]
pub struct Args {
    session: i32,
}

pub fn run(args: &Args, _: Flags) -> Result<()> {
    sessions::outlast(args.session)
}
