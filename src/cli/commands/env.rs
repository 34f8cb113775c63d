use anyhow::Result;

use crate::activate::changes;
use crate::activate::syntax::{Syntax, write_github};
use crate::cli::args::Flags;
use crate::cli::args::TargetArgs;
use crate::cli::output;
use crate::profile::View;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Who will read it
    #[arg(long, value_enum, default_value = "sh", ignore_case = true)]
    format: Syntax,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let (engine, target) = args.target.open(flags)?;
    let ready = engine.ready(&target, View::Host)?;
    let changes = ready.activation().on_host()?;
    let old = changes::current();
    let new = changes.apply(&old)?;
    ready.keep_for_session()?;
    // The output may be read elsewhere, so it is complete even where this environment already agrees.
    let names = [&changes.set, &changes.defaults, &changes.flags]
        .into_iter()
        .flat_map(|map| map.keys())
        .chain(changes.paths.keys());
    let names: Vec<&str> = names.map(String::as_str).collect();
    match args.format {
        Syntax::Github => write_github(&old, &new, &names),
        format => output::print(&format.render(&old, &new, &names)?),
    }
}
