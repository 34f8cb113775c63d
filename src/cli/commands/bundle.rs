use std::path::PathBuf;

use anyhow::Result;

use crate::cli::context::{Context, Flags};
use crate::cli::output;
use crate::cli::target::Target;
use crate::share::bundle;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The file to write; its digest is printed
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    let plans = args.target.plans(&context)?;
    context.with_installer(|installer| {
        let ids = installer.closure(&plans)?;
        output::lines([bundle::write(installer.store, plans, &ids, &args.out)?])
    })
}
