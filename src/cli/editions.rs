//! Chooses editions for a spec that no lock pins: the first in the store, else the first that can be had.

use std::collections::BTreeMap;

use anyhow::Result;

use super::context::Context;
use super::ready_made;
use crate::catalog::source::{Location, Origin};
use crate::common::report;
use crate::host::Platform;
use crate::resolve::Resolver;
use crate::resolve::plan::{Object, Package, Plan};
use crate::spec::{Request, Spec, Term};
use crate::store::{Shelf, Store};

fn origin(object: &Object) -> Option<Origin> {
    if let Location::Origin(origin, _) = object.source.from { Some(origin) } else { None }
}

/// Whether the package's own packager's archives are there. Editions may share others.
fn is_stored(stores: &[&Store], package: &Package) -> bool {
    let own: Vec<_> =
        package.objects.iter().filter(|object| origin(object) == Origin::named(&package.edition)).collect();
    // Most, since other components of the same edition may have been installed.
    2 * own.iter().filter(|object| is_in(stores, object)).count() > own.len()
}

fn is_in(stores: &[&Store], object: &Object) -> bool {
    stores.iter().any(|store| store.has(Shelf::Objects, &object.id()))
}

/// Checks that one missing archive from each of the package's origins can be had.
fn probe(context: &Context, stores: &[&Store], package: &Package) -> Result<()> {
    let missing: BTreeMap<_, _> =
        package.objects.iter().filter(|it| !is_in(stores, it)).map(|it| (origin(it), it)).collect();
    for object in missing.into_values() {
        if !ready_made::is_cached(context, &object.id())? {
            context.fetcher()?.probe(&object.source)?;
        }
    }
    Ok(())
}

/// The plan for `request`, and its spec with an `@edition` wherever that was not the catalog's first choice.
pub fn choose(context: &Context, request: &Request) -> Result<(Plan, Spec)> {
    let stores: Vec<&Store> = [context.store()?].into_iter().chain(context.site()?).collect();
    let mut resolver = Resolver::new(context.catalog()?, Platform::HOST);
    let mut plan = resolver.resolve(request)?;
    let mut spec = resolver.normalise(&request.spec)?;
    for name in plan.packages.iter().map(|package| package.name.clone()).collect::<Vec<_>>() {
        let Some(first) = plan.package(&name).filter(|package| !is_stored(&stores, package)).cloned() else { continue };
        let others = resolver.alternatives(request, &first);
        let is_same_series = |package: &Package| package.version.series() == first.version.series();
        let probe = |package: &Package| probe(context, &stores, package);
        let stored = others.iter().find(|(.., package)| is_same_series(package) && is_stored(&stores, package));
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
