use anyhow::Result;

use crate::activate::syntax::Syntax;
use crate::cli::args::Flags;
use crate::cli::output;
use crate::engine::hook::{self, Transition};

#[derive(clap::Args)]
pub struct Args {
    format: Syntax,
}

pub fn run(args: &Args, _: Flags) -> Result<()> {
    let Some(Transition { old, new }) = hook::at_prompt() else { return Ok(()) };
    output::print(&args.format.render(&old, &new, &[])?)
}
