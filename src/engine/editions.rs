//! Chooses editions for a spec that no lock pins: the first in the store, else the first that can be had.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Engine;
use crate::catalog::source::{Location, Origin};
use crate::common::report;
use crate::host::Platform;
use crate::resolve::Resolver;
use crate::resolve::conda::{Question, Solution, Solve};
use crate::resolve::plan::{Object, Package};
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

/// Leaves `@conda` terms with no archives, since editions do not depend on them.
struct Unsolved;

impl Solve for Unsolved {
    fn solve(&self, _: Platform, _: &Question, _: &Solution) -> Result<Solution> {
        Ok(Solution::new())
    }
}

/// What a request came to.
pub struct Chosen<'a> {
    /// What resolves it to those editions.
    pub resolver: Resolver<'a>,
    /// Its spec, with an `@edition` wherever that was not the catalog's first choice.
    pub spec: Spec,
}

impl Engine {
    /// Checks that one missing archive from each of the package's origins can be had.
    fn probe(&self, package: &Package) -> Result<()> {
        let stores = self.stores()?;
        let missing: BTreeMap<_, _> =
            package.objects.iter().filter(|it| !is_in(&stores, it)).map(|it| (origin(it), it)).collect();
        for object in missing.into_values() {
            if !self.is_cached(&object.id())? {
                self.fetcher()?.probe(&object.source)?;
            }
        }
        Ok(())
    }

    pub(super) fn choose_editions(&self, request: &Request) -> Result<Chosen<'_>> {
        let stores = self.stores()?;
        let mut resolver = Resolver { solver: Some(&Unsolved), ..self.resolver()? };
        let mut plan = resolver.resolve(request)?;
        let mut spec = resolver.normalise(&request.spec)?;
        for name in plan.packages.iter().map(|package| package.name.clone()).collect::<Vec<_>>() {
            let Some(first) = plan.package(&name).filter(|package| !is_stored(&stores, package)) else { continue };
            let mut others = resolver.alternatives(request, first);
            let is_here =
                |other: &Package| other.version.series() == first.version.series() && is_stored(&stores, other);
            let better = match others.iter().position(|other| is_here(&other.package)) {
                Some(stored) => others.swap_remove(stored),
                None if others.is_empty() => continue,
                None => {
                    let Err(error) = self.probe(first) else { continue };
                    let Some(next) = others.into_iter().find(|it| self.probe(&it.package).is_ok()) else {
                        return Err(error);
                    };
                    let why = error.root_cause();
                    report::notice(format_args!("note: using {}, since {first} cannot be had ({why})", next.package));
                    next
                }
            };
            let term = spec.terms().iter().find(|term| term.name == name).cloned().unwrap_or_else(|| Term::bare(name));
            spec = spec.with(Term { edition: Some(better.package.edition), ..term });
            resolver = better.resolver;
            plan = better.plan;
        }
        Ok(Chosen { resolver: Resolver { solver: Some(self), ..resolver }, spec })
    }
}
