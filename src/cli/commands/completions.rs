use anyhow::Result;
use clap::CommandFactory;

use crate::cli::args::Flags;
use crate::cli::{Cli, output};

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, _: Flags) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "gpustore", &mut script);
    output::print(&String::from_utf8(script)?)
}
