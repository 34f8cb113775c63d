use anyhow::Result;

use crate::cli::args::{Flags, Options, parse};
use crate::cli::output;
use crate::common::report;
use crate::engine::Engine;
use crate::engine::default_profile::DefaultProfile;
use crate::engine::target::Target;
use crate::spec::Spec;

#[derive(clap::Args)]
pub struct Args {
    /// Packages, as in `cuda-12.9+cudnn` [default: print the current choice]
    #[arg(value_parser = parse::<Spec>)]
    spec: Option<Spec>,
    #[command(flatten)]
    options: Options,
    /// Have the hook give none
    #[arg(long, conflicts_with = "spec")]
    unset: bool,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    if args.unset {
        return DefaultProfile::unset();
    }
    let Some(spec) = &args.spec else { return output::lines(DefaultProfile::read()?.map(|chosen| chosen.spec)) };
    let target = Target { spec: Some(spec.clone()), profile: None, overrides: args.options.overrides() };
    Engine::for_spec(flags.policy())?.set_default(&target)?;
    report::notice(format_args!("Shells that have `gpustore hook` now get `{spec}` outside any project"));
    Ok(())
}
