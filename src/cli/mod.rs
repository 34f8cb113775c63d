//! The command line: one module for each command, which parses, calls the [engine](crate::engine) and prints.

mod args;
mod commands;
mod output;

use std::process::ExitCode;

use clap::Parser;

use crate::common::error::render;
use crate::common::report::{self, Verbosity};
use args::Flags;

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
    explain_thread_shortage();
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

/// Libraries panic when they cannot start a thread. Ending there is as safe as being killed, so only the message changes.
fn explain_thread_shortage() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let message = panic.payload_as_str().unwrap_or_default();
        if !message.contains("Resource temporarily unavailable") {
            return usual(panic);
        }
        report::always(
            "error: cannot start a thread: the limit on processes is reached\n  hint: raise it with `ulimit -u`, or end some processes",
        );
        std::process::exit(1);
    }));
}
