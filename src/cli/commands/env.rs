use anyhow::Result;

use crate::activate::changes;
use crate::activate::format::{Format, write_github};
use crate::cli::context::{Context, Flags};
use crate::cli::output;
use crate::cli::target::Target;
use crate::profile::View;
use crate::upkeep::roots::keep_for_session;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Who will read it
    #[arg(long, value_enum, default_value = "sh", ignore_case = true)]
    format: Format,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    let ready = args.target.ready(&context, View::Host)?;
    let (old, changes) = (changes::current(), ready.activation().on_host()?);
    let new = changes.apply(&old)?;
    // A project's profile is kept by the project. Nobody here can collect a read-only store.
    if args.target.spec.is_some() {
        let _ = keep_for_session(ready.store, &ready.summary.id);
    }
    // The output may be read elsewhere, so it is complete even where this environment already agrees.
    let names = [&changes.set, &changes.defaults, &changes.flags]
        .into_iter()
        .flat_map(|map| map.keys())
        .chain(changes.paths.keys());
    let names: Vec<&str> = names.map(String::as_str).collect();
    match args.format {
        Format::Github => write_github(&old, &new, &names),
        format => output::print(&format.render(&old, &new, &names)?),
    }
}
