//! A release that the search may choose, and the reasons why it may not.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::Result;

use super::plan::Package;
use crate::catalog::Family;
use crate::catalog::manifest::{Fits, Release, Role};
use crate::common::commas;
use crate::common::error::refuse;
use crate::common::names::Name;
use crate::spec::arch::Arch;
use crate::spec::version::Version;
use crate::spec::{Request, Term};

/// Where a candidate's contents come from.
#[derive(Clone, Copy)]
pub enum Contents<'a> {
    Locked(&'a Package),
    Catalog(&'a Family, &'a Release),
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

    pub fn matches(&self, term: &Term) -> bool {
        term.version.as_ref().is_none_or(|prefix| self.version.starts_with(prefix))
            && term.edition.as_ref().is_none_or(|edition| edition == self.edition)
    }

    /// Why this cannot serve the request's architectures and driver.
    pub fn objection_to_request(&self, request: &Request, has_own_driver: bool) -> Option<String> {
        for arch in request.arch.iter().map(Arch::processor) {
            if let Some(known) = &self.fits.archs
                && !known.is_empty()
                && !known.contains(&arch)
            {
                return Some(format!("{} cannot build for {arch}, only for {}", self.title(), commas(known.iter())));
            }
            if let Some(oldest) = self.fits.oldest_arch.as_ref().filter(|oldest| arch < **oldest) {
                return Some(format!("{} supports no GPU older than {oldest}, so not {arch}", self.title()));
            }
        }
        if has_own_driver && self.role != Role::Driver {
            return None;
        }
        let driver = request.driver.as_ref()?;
        let floor = &self.fits.driver.as_ref()?.floor;
        (!driver.is_at_least(floor)).then(|| format!("{} needs driver {floor} or later, not {driver}", self.title()))
    }

    /// Fails if one of `components` has no kernels for one of the request's architectures.
    pub fn check_components(&self, components: &BTreeSet<Name>, request: &Request) -> Result<()> {
        for (name, known) in self.fits.component_archs.iter().filter(|(name, _)| components.contains(*name)) {
            if let Some(arch) = request.arch.iter().map(Arch::processor).find(|arch| !known.contains(arch)) {
                refuse!(
                    "{name} of {}@{} has no kernels for {arch}, only for {}", self.title(), self.edition, commas(known.iter());
                    "take it out of `arch`, or choose another edition from `gpustore info {}`", self.name
                );
            }
        }
        Ok(())
    }

    /// Why this does not allow `other` beside it.
    pub fn objection_to(&self, other: &Self) -> Option<String> {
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

/// Some candidates, in order.
pub type Choice<'a> = Vec<Rc<Candidate<'a>>>;
