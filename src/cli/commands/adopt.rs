use std::path::PathBuf;

use anyhow::Result;

use crate::catalog::manifest::Role;
use crate::cli::args::{Flags, parse};
use crate::cli::output;
use crate::engine::Engine;
use crate::spec::Term;

#[derive(clap::Args)]
pub struct Args {
    /// An installed toolkit's folder, or an archive
    path: PathBuf,
    /// What it is, if its headers do not say, as in `cudnn-8.0.5`
    #[arg(long = "as", value_name = "NAME-VERSION", value_parser = parse::<Term>)]
    named: Option<Term>,
    /// The toolkit that it was built for, as in `cuda-11`
    #[arg(long = "for", value_name = "TOOLKIT", value_parser = parse::<Term>)]
    toolkit: Option<Term>,
    /// Where a package that the catalog lacks goes in a profile
    #[arg(long, default_value = "library")]
    role: Role,
    /// The folder of manifests to write into [default: the project's, else the user's]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let Args { path, named, toolkit, role, out } = args;
    let engine = Engine::for_spec(flags.policy())?;
    output::lines([engine.adopt(path, named.as_ref(), toolkit.as_ref(), *role, out.as_deref())?])
}
