use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;

use crate::activate::changes::{self, Changes};
use crate::cli::args::Flags;
use crate::cli::args::TargetArgs;
use crate::common::report;
use crate::engine::ready::Ready;
use crate::profile::View;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: &Args, flags: Flags) -> Result<u8> {
    let (engine, target) = args.target.open(flags)?;
    let ready = engine.ready(&target, View::Host)?;
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    become_command(command, &ready.activation().on_host()?, &ready)
}

/// Replaces this process with `command`, which inherits the profile's lease. Returns only if it cannot start.
pub fn become_command(mut command: Command, changes: &Changes, ready: &Ready) -> Result<u8> {
    let old = changes::current();
    for (name, value) in changes::differences(&old, &changes.apply(&old)?) {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let _leases = ready.hand_over()?;
    let error = command.exec();
    report::always(format_args!("error: cannot run `{}`: {error}", command.get_program().display()));
    Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}
