use anyhow::{Context, Result};

use crate::activate::changes::{self, Changes};
use crate::activate::format::Format;
use crate::activate::shell::PENDING;
use crate::cli::context::Flags;
use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    format: Format,
}

pub fn run(args: &Args, _: Flags) -> Result<()> {
    let old = changes::current();
    let changes: Changes = serde_json::from_str(old.get(PENDING).context("only `gpustore shell` can use this")?)?;
    let mut new = changes.apply(&old)?;
    new.remove(PENDING);
    output::print(&args.format.render(&old, &new, &[])?)
}
