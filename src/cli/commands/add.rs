use anyhow::Result;

use crate::cli::args::{Flags, parse};
use crate::common::names::Name;
use crate::engine::Engine;
use crate::spec::Spec;

#[derive(clap::Args)]
pub struct Args {
    /// Packages, as in `cmake+ninja` or `cuda-12.9`
    #[arg(required = true, value_name = "SPEC", value_parser = parse::<Spec>)]
    specs: Vec<Spec>,
    /// The profile to change
    #[arg(short, long, value_name = "NAME")]
    profile: Option<Name>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    Engine::for_editing(flags.policy())?.add(args.profile.as_ref(), &args.specs)
}
