use std::path::PathBuf;

use anyhow::Result;
use clap::CommandFactory;

use crate::cli::Cli;
use crate::cli::args::Flags;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write them, as in `~/.local/share/man/man1`
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: &Args, _: Flags) -> Result<()> {
    fs_err::create_dir_all(&args.folder)?;
    Ok(clap_mangen::generate_to(Cli::command(), &args.folder)?)
}
