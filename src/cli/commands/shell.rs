use anyhow::{Result, ensure};

use super::run::become_command;
use crate::activate::{embedded, shell};
use crate::cli::args::{Flags, TargetArgs};
use crate::profile::View;
use crate::seal::{Openings, Purpose};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Show nothing but the profile and the current folder, as `build` does
    #[arg(long)]
    sealed: bool,
    #[command(flatten)]
    openings: Openings,
}

pub fn run(args: &Args, flags: Flags) -> Result<u8> {
    let (engine, target) = args.target.open(flags)?;
    if args.sealed {
        return engine.build(&target, &args.openings, &["bash".into(), "--norc".into()], Purpose::Shell);
    }
    ensure!(!args.openings.admit_host() && args.openings.env.is_empty(), "sandbox openings need `--sealed`");
    let ready = engine.ready(&target, View::Host)?;
    let changes = ready.activation().on_host()?;
    become_command(shell::command(&changes, &embedded::folder(ready.store)?)?, &changes, &ready)
}
