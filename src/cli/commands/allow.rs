use anyhow::Result;

use crate::cli::context::{Context, Flags};
use crate::common::files::remove_tree;

#[derive(clap::Args)]
pub struct Args {
    /// Take the permission back
    #[arg(long)]
    revoke: bool,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    let (history, _no_gc) = (context.history()?, context.store()?.lock_shared()?);
    if args.revoke { Ok(remove_tree(&history.consent_path())?) } else { history.allow(context.project()?) }
}
