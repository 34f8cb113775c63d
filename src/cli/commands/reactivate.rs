use anyhow::{Context, Result};

use crate::activate::changes::{self, Changes};
use crate::activate::shell::PENDING;
use crate::activate::syntax::Syntax;
use crate::cli::args::Flags;
use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    format: Syntax,
}

pub fn run(args: &Args, _: Flags) -> Result<()> {
    let old = changes::current();
    let changes: Changes = serde_json::from_str(old.get(PENDING).context("only `gpustore shell` can use this")?)?;
    let mut new = changes.apply(&old)?;
    new.remove(PENDING);
    output::print(&args.format.render(&old, &new, &[])?)
}
