use std::path::PathBuf;

use anyhow::Result;

use crate::cli::args::{Flags, TargetArgs};
use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The file to write; its digest is printed
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let (engine, target) = args.target.open(flags)?;
    output::lines([engine.bundle(&target, &args.out)?])
}
