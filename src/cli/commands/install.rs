use anyhow::Result;

use crate::cli::context::{Context, Flags};
use crate::cli::output;
use crate::cli::target::Target;
use crate::profile::View;
use crate::seal::Kind;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Make the view that `build` uses, so that it later needs no network
    #[arg(long)]
    sealed: bool,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    let view = if args.sealed { Kind::choose()?.view() } else { View::Host };
    let ready = args.target.ready(&context, view)?;
    output::lines([ready.holder.path(view.shelf(), &ready.summary.id).display()])
}
