use std::ffi::OsString;

use anyhow::Result;

use crate::cli::args::{Flags, TargetArgs};
use crate::common::names::Name;
use crate::seal::{Openings, Purpose};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Run a task of the project, unless its outputs are already in the store
    #[arg(long, value_name = "NAME", conflicts_with_all = ["spec", "command", "root"])]
    task: Option<Name>,
    /// Build the task again, and name the outputs that differ
    #[arg(long, requires = "task", conflicts_with = "command")]
    check: bool,
    /// The command and its arguments
    #[arg(last = true, required_unless_present = "task", value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    openings: Openings,
}

pub fn run(args: &Args, flags: Flags) -> Result<u8> {
    let (engine, target) = args.target.open(flags)?;
    match &args.task {
        Some(name) => engine.run_task(name, &target, &args.openings, args.check),
        None => engine.build(&target, &args.openings, &args.command, Purpose::Command),
    }
}
