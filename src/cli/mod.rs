//! The command line: one module for each command, over a shared [`context::Context`].

mod auto;
mod commands;
mod context;
mod editions;
mod output;
mod pins;
mod ready_made;
mod target;

use std::process::ExitCode;

use clap::Parser;

use crate::common::error::render;
use crate::common::report::{self, Verbosity};
use context::Flags;

/// Rootless, hash-addressed GPU toolchains, and builds sealed inside them
#[derive(Parser)]
#[command(name = "gpustore", version, after_help = "Try: gpustore shell cuda-11.8+cudnn-8")]
pub struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    flags: Flags,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { command, flags } = Cli::parse();
    report::set_verbosity(match (flags.quiet, flags.verbose) {
        (true, _) => Verbosity::Quiet,
        (_, true) => Verbosity::Verbose,
        _ => Verbosity::Normal,
    });
    match command.run(flags) {
        Ok(code) => code.into(),
        Err(error) => {
            report::always(render(&error));
            ExitCode::FAILURE
        }
    }
}
