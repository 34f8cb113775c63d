use anyhow::Result;
use indicatif::DecimalBytes;

use crate::cli::args::Flags;
use crate::common::report;
use crate::engine::upkeep::uninstall::uninstall;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// The spec that it was installed or adopted as, or its name, hash or path from `gpustore list`
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
}

pub fn run(args: &Args, _: Flags) -> Result<()> {
    let garbage = uninstall(&Store::open()?, &args.names)?;
    report::notice(format_args!("Removed {} entries, {}", garbage.entries.len(), DecimalBytes(garbage.bytes)));
    Ok(())
}
