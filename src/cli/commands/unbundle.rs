use std::path::PathBuf;

use anyhow::Result;

use crate::cli::args::Flags;
use crate::cli::output;
use crate::engine::{Engine, Policy};

#[derive(clap::Args)]
pub struct Args {
    /// The bundle
    file: PathBuf,
    /// Refuse it unless it has the digest that `bundle` printed
    #[arg(long)]
    digest: Option<String>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let engine = Engine::for_spec(Policy { offline: true, ..flags.policy() })?;
    output::lines(engine.unbundle(&args.file, args.digest.as_deref())?.iter().map(|folder| folder.display()))
}
