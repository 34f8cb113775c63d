//! Finds the newest releases that fit together, by backtracking over a handful of packages.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::candidate::{Candidate, Choice, Contents};
use super::plan::Package;
use super::{Resolver, conda};
use crate::catalog::manifest::Role;
use crate::common::names::Name;
use crate::spec::version::Range;
use crate::spec::{Request, Term};

/// Bounds the search, so that manifests written to conflict get a quick refusal.
const MAX_STEPS: usize = 100_000;
/// The package that every profile gets, where the platform has it.
const BASE: &str = "base";

/// How a search ended.
pub enum Outcome<'a> {
    Found(Choice<'a>),
    /// With one sentence on why nothing fits.
    Conflict(String),
}

/// A package that is still to be chosen.
struct Wanted {
    name: Name,
    role: Option<Role>,
    /// The versions to try first.
    preferred: Option<Range>,
}

/// How far a failed attempt got. The furthest is nearest to what the user wanted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Progress {
    chosen: usize,
    fits_the_chosen: bool,
}

pub struct Search<'a> {
    resolver: &'a Resolver<'a>,
    request: &'a Request,
    /// Locked packages that may be chosen as they are.
    kept: &'a [&'a Package],
    known: BTreeMap<Name, Choice<'a>>,
    chosen: Choice<'a>,
    steps: usize,
    furthest: Option<Progress>,
    /// Why the first attempt that got so far failed.
    conflict: String,
}

impl<'a> Search<'a> {
    pub fn new(resolver: &'a Resolver<'a>, request: &'a Request, kept: &'a [&'a Package]) -> Self {
        Self {
            resolver,
            request,
            kept,
            known: BTreeMap::new(),
            chosen: Vec::new(),
            steps: 0,
            furthest: None,
            conflict: String::new(),
        }
    }

    pub fn run(mut self) -> Result<Outcome<'a>> {
        let terms = self.request.spec.terms();
        let has_own_driver = terms.iter().any(|term| self.role(&term.name) == Some(Role::Driver));
        Ok(if self.extend(has_own_driver)? { Outcome::Found(self.chosen) } else { Outcome::Conflict(self.conflict) })
    }

    /// The releases of `name`, best first.
    fn candidates(&mut self, name: &Name) -> &Choice<'a> {
        if !self.known.contains_key(name) {
            let kept = self.kept.iter().filter(|package| package.name == *name).map(|package| Candidate {
                name: &package.name,
                version: &package.version,
                edition: &package.edition,
                role: package.role,
                fits: package.fits.clone(),
                contents: Contents::Locked(package),
            });
            self.known.insert(name.clone(), kept.chain(self.in_catalog(name)).map(Rc::new).collect());
        }
        &self.known[name]
    }

    /// The catalog's releases of `name`. The one that a lock has comes first.
    fn in_catalog(&self, name: &Name) -> Vec<Candidate<'a>> {
        let Resolver { catalog, platform, locked, passed_over, .. } = self.resolver;
        let Some(family) = catalog.find(name) else { return Vec::new() };
        let mut candidates = Vec::new();
        for release in family.releases_for(*platform) {
            if !passed_over.contains(&(name.clone(), release.edition.clone())) {
                candidates.push(Candidate {
                    name: &family.name,
                    version: &release.version,
                    edition: &release.edition,
                    role: family.role,
                    fits: family.fits(release, *platform),
                    contents: Contents::Catalog(family, release),
                });
            }
        }
        if let Some(pin) = locked.iter().find(|package| package.name == *name) {
            candidates.sort_by_key(|it| *it.version != pin.version || *it.edition != pin.edition);
        }
        candidates
    }

    /// The role that `name` would take.
    fn role(&mut self, name: &Name) -> Option<Role> {
        self.candidates(name).first().map(|candidate| candidate.role)
    }

    /// `name`, unless it is chosen already.
    fn still_wanted(&mut self, name: &Name) -> Option<Wanted> {
        if self.chosen.iter().any(|it| it.name == name) {
            return None;
        }
        let preferred = self.chosen.iter().find_map(|it| it.fits.prefers.get(name)).cloned();
        Some(Wanted { name: name.clone(), role: self.role(name), preferred })
    }

    /// The first of the packages that the spec names or a chosen one requires.
    fn next_needed(&mut self) -> Option<Wanted> {
        let for_conda_terms = || self.resolver.catalog.find(conda::PACKAGE).map(|family| family.name.clone());
        let package_of =
            |term: &Term| if self.resolver.is_conda_term(term) { for_conda_terms() } else { Some(term.name.clone()) };
        let mut names: Vec<Name> = self.request.spec.terms().iter().filter_map(package_of).collect();
        names.extend(self.chosen.iter().flat_map(|it| it.fits.requires.keys().cloned()));
        if let Some(base) = self.resolver.catalog.find(BASE)
            && base.releases_for(self.resolver.platform).next().is_some()
        {
            names.push(base.name.clone());
        }
        names.sort();
        names.iter().filter_map(|name| self.still_wanted(name)).min_by_key(|wanted| wanted.role)
    }

    /// The first package that a chosen one prefers, and whose role is still free.
    fn next_preferred(&mut self) -> Option<Wanted> {
        let names: Vec<Name> = self.chosen.iter().flat_map(|it| it.fits.prefers.keys().cloned()).collect();
        let taken: Vec<Role> = self.chosen.iter().map(|it| it.role).filter(|role| *role != Role::Tool).collect();
        let mut wanted = names.iter().filter_map(|name| self.still_wanted(name));
        wanted.find(|wanted| wanted.role.is_some_and(|role| !taken.contains(&role)))
    }

    /// The next package to choose. Toolkits come first, so that they get the newest version.
    fn next(&mut self) -> Option<Wanted> {
        self.next_needed().into_iter().chain(self.next_preferred()).min_by_key(|wanted| wanted.role)
    }

    /// Chooses the rest, and returns whether that could be done.
    fn extend(&mut self, has_own_driver: bool) -> Result<bool> {
        let Some(Wanted { name, preferred, .. }) = self.next() else { return Ok(true) };
        let mut candidates = self.candidates(&name).clone();
        if let Some(term) = self.request.spec.terms().iter().find(|term| term.name == name) {
            candidates.retain(|it| it.matches(term));
        }
        if let Some(range) = preferred {
            candidates.sort_by_key(|it| !matches!(it.contents, Contents::Locked(_)) && !range.contains(it.version));
        }
        let early = Progress { chosen: self.chosen.len(), fits_the_chosen: false };
        if candidates.is_empty() {
            self.dead_end(early, format!("`{name}` is needed, but has no release for {}", self.resolver.platform));
        }
        for candidate in candidates {
            self.steps += 1;
            ensure!(self.steps <= MAX_STEPS, "gave up after trying {MAX_STEPS} combinations; name more versions");
            if let Some(reason) = self.clash(&candidate) {
                self.dead_end(early, reason);
            } else if let Some(reason) = candidate.objection_to_request(self.request, has_own_driver) {
                self.dead_end(Progress { fits_the_chosen: true, ..early }, reason);
            } else {
                self.chosen.push(candidate);
                if self.extend(has_own_driver)? {
                    return Ok(true);
                }
                self.chosen.pop();
            }
        }
        Ok(false)
    }

    /// Why `candidate` cannot be beside those that are chosen.
    fn clash(&self, candidate: &Candidate<'a>) -> Option<String> {
        self.chosen.iter().find_map(|other| other.objection_to(candidate).or_else(|| candidate.objection_to(other)))
    }

    fn dead_end(&mut self, progress: Progress, reason: String) {
        if Some(progress) > self.furthest {
            self.furthest = Some(progress);
            self.conflict = reason;
        }
    }
}
