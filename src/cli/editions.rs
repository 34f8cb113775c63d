//! Chooses editions for a spec that no lock pins: the first in the store, else the first that can be had.

use anyhow::Result;

use super::context::Context;
use crate::common::report;
use crate::host::Platform;
use crate::resolve::Resolver;
use crate::resolve::plan::{Package, Plan};
use crate::spec::{Request, Spec, Term};
use crate::store::{Shelf, Store};

fn is_stored(store: &Store, package: &Package) -> bool {
    // Most, since other components of the same edition may have been installed.
    2 * package.objects.iter().filter(|object| store.has(Shelf::Objects, &object.id())).count() > package.objects.len()
}

/// The plan for `request`, and its spec with an `@edition` wherever that was not the catalog's first choice.
pub fn choose(context: &Context, request: &Request) -> Result<(Plan, Spec)> {
    let (store, mut resolver) = (context.store()?, Resolver::new(context.catalog()?, Platform::HOST));
    let mut plan = resolver.resolve(request)?;
    let mut spec = resolver.normalise(&request.spec)?;
    for name in plan.packages.iter().map(|package| package.name.clone()).collect::<Vec<_>>() {
        let Some(first) = plan.package(&name).filter(|package| !is_stored(store, package)).cloned() else { continue };
        let others = resolver.alternatives(request, &first);
        let is_same_series = |package: &Package| package.version.series() == first.version.series();
        let probe =
            |package: &Package| match package.objects.iter().find(|object| !store.has(Shelf::Objects, &object.id())) {
                Some(missing) => context.fetcher()?.probe(&missing.source),
                None => Ok(()),
            };
        let stored = others.iter().find(|(.., package)| is_same_series(package) && is_stored(store, package));
        let (next_resolver, next_plan, package) = match stored {
            Some(stored) => stored,
            None if others.is_empty() => continue,
            None => {
                let Err(error) = probe(&first) else { continue };
                let Some(next) = others.iter().find(|(.., package)| probe(package).is_ok()) else { return Err(error) };
                report::notice(format_args!(
                    "note: using {}, since {first} cannot be had ({})",
                    next.2,
                    error.root_cause()
                ));
                next
            }
        };
        let term = spec.terms().iter().find(|term| term.name == name).cloned().unwrap_or_else(|| Term::bare(name));
        spec = spec.with(Term { edition: Some(package.edition.clone()), ..term });
        (resolver, plan) = (next_resolver.clone(), next_plan.clone());
    }
    Ok((plan, spec))
}
