use anyhow::Result;

use crate::cli::context::{Context, Flags};
use crate::cli::pins;
use crate::cli::target::parse;
use crate::common::error::refuse;
use crate::common::names::Name;
use crate::lock::edit;
use crate::spec::{Spec, Term};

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
    let context = Context::here(flags)?;
    let project = context.project()?;
    let (name, declared) = project.profile(args.profile.as_ref())?;
    let mut terms = declared.request.spec.terms().to_vec();
    for gone in args.names.iter().flat_map(Spec::terms) {
        let is_it = |term: &Term| term.name == gone.name || term.unglued().is_some_and(|split| split.name == gone.name);
        match terms.iter().position(is_it) {
            Some(at) => drop(terms.remove(at)),
            None => {
                refuse!("the profile `{name}` does not name `{}`", gone.name; "its spec is `{}`", declared.request.spec)
            }
        }
    }
    pins::rewrite(&context, &project.root, edit::set_spec(&project.text, name, &Spec::new(terms)?)?)
}
