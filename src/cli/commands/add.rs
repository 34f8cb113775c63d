use anyhow::Result;

use crate::cli::context::{Context, Flags};
use crate::cli::target::parse;
use crate::cli::{auto, editions, pins};
use crate::common::names::Name;
use crate::host::Platform;
use crate::lock::edit;
use crate::resolve::Resolver;
use crate::spec::{Request, Spec, Term};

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
    let context = Context::here(flags)?;
    let project = context.project()?;
    let (name, declared) = project.profile(args.profile.as_ref())?;
    let resolver = Resolver::new(context.catalog()?, Platform::HOST);
    let specs: Vec<Spec> = args.specs.iter().map(|spec| auto::expand(&context, spec)).collect::<Result<_>>()?;
    let added: Vec<Term> = specs.iter().flat_map(Spec::terms).map(|term| resolver.unglue(term)).collect();
    let mut spec = added.iter().cloned().fold(declared.request.spec.clone(), |spec, term| spec.with(term));
    // Only the new terms get an edition written in. If this fails, locking says why or has no need of it.
    if let Ok((_, chosen)) = editions::choose(&context, &Request { spec: spec.clone(), ..declared.request.clone() }) {
        let new = chosen.terms().iter().filter(|term| added.iter().any(|it| it.name == term.name));
        spec = new.cloned().fold(spec, |spec, term| spec.with(term));
    }
    pins::rewrite(&context, &project.root, edit::set_spec(&project.text, name, &spec)?)
}
