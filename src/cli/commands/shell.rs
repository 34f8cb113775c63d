use anyhow::{Result, ensure};

use super::build::run_sandboxed;
use super::run::become_command;
use crate::activate::{hooks, shell};
use crate::cli::context::{Context, Flags};
use crate::cli::target::Target;
use crate::profile::View;
use crate::seal::Openings;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Show nothing but the profile and the current folder, as `build` does
    #[arg(long)]
    sealed: bool,
    #[command(flatten)]
    openings: Openings,
}

pub fn run(args: &Args, flags: Flags) -> Result<u8> {
    let context = Context::here(flags)?;
    if args.sealed {
        return run_sandboxed(&context, &args.target, &args.openings, &["bash".into(), "--norc".into()], true);
    }
    ensure!(!args.openings.admit_host() && args.openings.env.is_empty(), "sandbox openings need `--sealed`");
    let ready = args.target.ready(&context, View::Host)?;
    let changes = ready.activation().on_host()?;
    become_command(shell::command(&changes, &hooks::folder(ready.store)?)?, &changes, ready)
}
