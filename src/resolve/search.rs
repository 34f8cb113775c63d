//! Finds the newest releases that fit together, by backtracking over a handful of packages.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::Resolver;
use super::plan::Package;
use crate::catalog::Entry;
use crate::catalog::manifest::{Fits, Release, Role};
use crate::common::commas;
use crate::common::error::refuse;
use crate::common::names::Name;
use crate::spec::arch::Arch;
use crate::spec::version::{Range, Version};
use crate::spec::{Request, Term};

/// Bounds the search, so that manifests written to conflict get a quick refusal.
const MAX_STEPS: usize = 100_000;

/// Where a candidate's contents come from.
#[derive(Clone, Copy)]
pub enum Contents<'a> {
    Locked(&'a Package),
    Catalog(&'a Entry, &'a Release),
}

/// A release that might be chosen.
pub struct Candidate<'a> {
    pub name: &'a Name,
    pub version: &'a Version,
    pub edition: &'a Name,
    pub role: Role,
    pub fits: Fits,
    pub contents: Contents<'a>,
}

impl Candidate<'_> {
    fn title(&self) -> String {
        format!("{} {}", self.name, self.version.series())
    }

    fn matches(&self, term: &Term) -> bool {
        term.version.as_ref().is_none_or(|prefix| self.version.starts_with(prefix))
            && term.edition.as_ref().is_none_or(|edition| edition == self.edition)
    }

    /// Why this cannot serve the request's architectures and driver.
    fn objection_to_request(&self, request: &Request, has_own_driver: bool) -> Option<String> {
        for arch in request.arch.iter().map(Arch::processor) {
            if let Some(known) =
                self.fits.archs.as_ref().filter(|known| !known.is_empty() && !known.iter().any(|known| *known == arch))
            {
                return Some(format!("{} cannot build for {arch}, only for {}", self.title(), commas(known.iter())));
            }
            if let Some(oldest) = self.fits.oldest_arch.as_ref().filter(|oldest| arch < **oldest) {
                return Some(format!("{} supports no GPU older than {oldest}, so not {arch}", self.title()));
            }
        }
        let needs = self.fits.driver.as_ref().filter(|_| !has_own_driver || self.role == Role::Driver);
        let (driver, floor) = (request.driver.as_ref()?, &needs?.floor);
        (!driver.is_at_least(floor)).then(|| format!("{} needs driver {floor} or later, not {driver}", self.title()))
    }

    /// Fails if one of `components` has no kernels for one of the request's architectures.
    pub fn check_components(&self, components: &BTreeSet<Name>, request: &Request) -> Result<()> {
        for (name, known) in self.fits.component_archs.iter().filter(|(name, _)| components.contains(*name)) {
            if let Some(arch) = request.arch.iter().map(Arch::processor).find(|arch| !known.iter().any(|it| it == arch))
            {
                refuse!(
                    "{name} of {}@{} has no kernels for {arch}, only for {}", self.title(), self.edition, commas(known.iter());
                    "take it out of `arch`, or choose another edition from `gpustore info {}`", self.name
                );
            }
        }
        Ok(())
    }

    /// Why this does not allow `other` beside it.
    fn objection_to(&self, other: &Self) -> Option<String> {
        let is_rival = self.role == other.role
            && matches!(self.role, Role::Toolkit | Role::Compiler | Role::Sysroot | Role::Driver);
        if is_rival || self.fits.excludes.contains(other.name) {
            return Some(format!("{} and {} cannot be in one profile", self.title(), other.title()));
        }
        let mut ranges =
            [&self.fits.requires, &self.fits.accepts].into_iter().filter_map(|ranges| ranges.get(other.name));
        let range = ranges.find(|range| !range.contains(other.version))?;
        Some(format!("{} needs {} {range}, not {}", self.title(), other.name, other.version.series()))
    }
}

pub type Choice<'a> = Vec<Rc<Candidate<'a>>>;

pub struct Search<'a> {
    resolver: &'a Resolver<'a>,
    request: &'a Request,
    /// Locked packages that may be chosen as they are.
    kept: &'a [&'a Package],
    candidates: RefCell<BTreeMap<Name, Choice<'a>>>,
    steps: Cell<usize>,
    /// The first dead end among the deepest, which is nearest to what the user wanted.
    conflict: RefCell<Option<(usize, String)>>,
}

impl<'a> Search<'a> {
    pub fn new(resolver: &'a Resolver<'a>, request: &'a Request, kept: &'a [&'a Package]) -> Self {
        Self {
            resolver,
            request,
            kept,
            candidates: RefCell::default(),
            steps: Cell::new(0),
            conflict: RefCell::default(),
        }
    }

    /// The chosen releases, or one sentence on why there are none.
    pub fn run(&self) -> Result<Result<Choice<'a>, String>> {
        let mut chosen = Vec::new();
        let found = self.extend(&mut chosen)?;
        Ok(if found { Ok(chosen) } else { Err(self.conflict.take().unwrap_or_default().1) })
    }

    /// The releases of `name`, best first.
    fn candidates(&self, name: &Name) -> Choice<'a> {
        let Resolver { catalog, platform, locked, passed_over, .. } = self.resolver;
        let list = || {
            let kept = self.kept.iter().filter(|package| package.name == *name).map(|package| Candidate {
                name: &package.name,
                version: &package.version,
                edition: &package.edition,
                role: package.role,
                fits: package.fits.clone(),
                contents: Contents::Locked(package),
            });
            let mut listed: Vec<Candidate> = Vec::new();
            if let Some(entry) = catalog.find(name) {
                listed.extend(entry.releases_for(*platform).map(|release| Candidate {
                    name: &entry.name,
                    version: &release.version,
                    edition: &release.edition,
                    role: entry.role,
                    fits: entry.fits(release, *platform),
                    contents: Contents::Catalog(entry, release),
                }));
            }
            listed.retain(|candidate| !passed_over.contains(&(name.clone(), candidate.edition.clone())));
            let pinned = locked.iter().find(|package| package.name == *name);
            listed.sort_by_key(|it| pinned.is_none_or(|pin| (&pin.version, &pin.edition) != (it.version, it.edition)));
            kept.chain(listed).map(Rc::new).collect()
        };
        self.candidates.borrow_mut().entry(name.clone()).or_insert_with(list).clone()
    }

    /// The role that `name` would take.
    fn role(&self, name: &Name) -> Option<Role> {
        self.candidates(name).first().map(|candidate| candidate.role)
    }

    /// The next package to choose, and the range it is preferred in. Toolkits come first, so that they get the newest version.
    fn next(&self, chosen: &Choice<'a>) -> Option<(Name, Option<Range>)> {
        let open = |name: &&Name| !chosen.iter().any(|it| it.name == *name);
        let named = self.request.spec.terms().iter().map(|term| &term.name);
        let required = chosen.iter().flat_map(|it| it.fits.requires.keys());
        let base = self
            .resolver
            .catalog
            .find("base")
            .filter(|base| base.releases_for(self.resolver.platform).next().is_some());
        let needed = named.chain(required).chain(base.map(|base| &base.name)).filter(open);
        let wish = |name| chosen.iter().find_map(|it| it.fits.prefers.get(name));
        let needed =
            needed.map(|name| (self.role(name), name, wish(name))).min_by_key(|(role, name, _)| (*role, *name));
        let preferred = chosen.iter().flat_map(|it| &it.fits.prefers).filter(|(name, _)| open(name));
        let preferred = preferred
            .map(|(name, range)| (self.role(name), name, Some(range)))
            .find(|(role, ..)| role.is_some_and(|role| role == Role::Tool || !chosen.iter().any(|it| it.role == role)));
        let (_, name, range) = needed.into_iter().chain(preferred).min_by_key(|(role, ..)| *role)?;
        Some((name.clone(), range.cloned()))
    }

    fn extend(&self, chosen: &mut Choice<'a>) -> Result<bool> {
        let Some((name, preferred)) = self.next(chosen) else { return Ok(true) };
        let term = self.request.spec.terms().iter().find(|term| term.name == name);
        let has_own_driver = self.request.spec.terms().iter().any(|term| self.role(&term.name) == Some(Role::Driver));
        let mut candidates = self.candidates(&name);
        candidates.retain(|it| term.is_none_or(|term| it.matches(term)));
        if let Some(range) = preferred {
            candidates.sort_by_key(|it| !matches!(it.contents, Contents::Locked(_)) && !range.contains(it.version));
        }
        if candidates.is_empty() {
            self.dead_end(
                2 * chosen.len(),
                format!("`{name}` is needed, but has no release for {}", self.resolver.platform),
            );
        }
        for candidate in candidates {
            self.steps.set(self.steps.get() + 1);
            ensure!(self.steps.get() <= MAX_STEPS, "gave up after trying {MAX_STEPS} combinations; name more versions");
            let clash =
                |other: &Rc<Candidate<'a>>| other.objection_to(&candidate).or_else(|| candidate.objection_to(other));
            if let Some(reason) = chosen.iter().find_map(clash) {
                self.dead_end(2 * chosen.len(), reason);
            } else if let Some(reason) = candidate.objection_to_request(self.request, has_own_driver) {
                self.dead_end(2 * chosen.len() + 1, reason);
            } else {
                chosen.push(candidate);
                if self.extend(chosen)? {
                    return Ok(true);
                }
                chosen.pop();
            }
        }
        Ok(false)
    }

    fn dead_end(&self, depth: usize, reason: String) {
        let mut conflict = self.conflict.borrow_mut();
        if conflict.as_ref().is_none_or(|(deepest, _)| depth > *deepest) {
            *conflict = Some((depth, reason));
        }
    }
}
