use anyhow::Result;

use crate::cli::args::{Flags, parse};
use crate::common::names::Name;
use crate::engine::Engine;
use crate::spec::Spec;

#[derive(clap::Args)]
pub struct Args {
    /// The packages' names
    #[arg(required = true, value_name = "NAME", value_parser = parse::<Spec>)]
    names: Vec<Spec>,
    /// The profile to change
    #[arg(short, long, value_name = "NAME")]
    profile: Option<Name>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    Engine::for_editing(flags.policy())?.remove(args.profile.as_ref(), &args.names)
}
