use anyhow::Result;

use crate::cli::args::{Flags, Options, parse};
use crate::common::names::Name;
use crate::common::report;
use crate::engine::Engine;
use crate::project::{DEFAULT_PROFILE, FILE};
use crate::spec::Spec;

#[derive(clap::Args)]
pub struct Args {
    /// Packages, as in `cuda-11.8+cudnn-8`
    #[arg(value_parser = parse::<Spec>)]
    spec: Spec,
    /// The new profile's name
    #[arg(short, long, value_name = "NAME", default_value = DEFAULT_PROFILE)]
    profile: Name,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    Engine::init(flags.policy(), &args.profile, &args.spec, &args.options.overrides())?;
    report::notice(format_args!("Wrote `{FILE}` and its lock; commit both"));
    Ok(())
}
