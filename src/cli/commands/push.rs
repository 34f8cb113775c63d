use anyhow::Result;

use crate::cli::args::{Flags, TargetArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// A folder or `s3://BUCKET/PREFIX` [default: the first of `caches`]
    #[arg(long, value_name = "CACHE")]
    to: Option<String>,
    /// Send everything, even what the cache has; this mends a damaged one
    #[arg(long)]
    again: bool,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let (engine, target) = args.target.open(flags)?;
    engine.push(&target, args.to.as_deref(), args.again)
}
