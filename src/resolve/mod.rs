//! From a request to a plan. Resolving depends on the request and the catalog alone, but for `@conda` terms.

mod candidate;
pub mod conda;
pub mod key;
pub mod package;
pub mod plan;
mod search;
mod torch;

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};

use crate::catalog::Catalog;
use crate::catalog::source::Origin;
use crate::common::commas;
use crate::common::error::{Hint, refuse};
use crate::common::names::Name;
use crate::host::Platform;
use crate::spec::{AUTO, Request, Spec, Term};
use candidate::{Candidate, Choice, Contents};
use conda::{Question, Solve};
use plan::{Given, Package, Plan, REQUIREMENTS};
use search::{Outcome, Search};

/// Resolves requests against one catalog.
#[derive(Clone)]
pub struct Resolver<'a> {
    /// The known packages.
    pub catalog: &'a Catalog,
    /// The platform to resolve for.
    pub platform: Platform,
    /// Packages to keep exactly as they are wherever they still fit, even if the catalog has dropped them.
    pub locked: &'a [Package],
    /// Packages and editions not to use.
    pub passed_over: BTreeSet<(Name, Name)>,
    /// What solves `@conda` terms that no lock has the answer to.
    pub solver: Option<&'a dyn Solve>,
}

/// What a request resolves to with another edition of one package.
pub struct Alternative<'a> {
    /// The resolver that passes over the editions before it.
    pub resolver: Resolver<'a>,
    /// The plan.
    pub plan: Plan,
    /// That package, as the plan has it.
    pub package: Package,
}

impl<'a> Resolver<'a> {
    /// A resolver with nothing locked or passed over.
    pub fn new(catalog: &'a Catalog, platform: Platform) -> Self {
        Self { catalog, platform, locked: &[], passed_over: BTreeSet::new(), solver: None }
    }

    /// Picks the newest releases that fit the request and each other.
    pub fn resolve(&self, request: &Request) -> Result<Plan> {
        let mut spec = self.normalise(&request.spec)?;
        if request.requirements.is_some() {
            spec = spec.with(Term::bare(REQUIREMENTS.parse()?));
        }
        let request = &Request { spec, ..request.clone() };
        let mut kept: Vec<&Package> = self.locked.iter().collect();
        loop {
            let usable = kept.clone();
            let chosen = match Search::new(self, request, &usable).run()? {
                Outcome::Found(chosen) => chosen,
                Outcome::Conflict(conflict) => return Err(self.explain(conflict, request)),
            };
            let mut packages = Vec::new();
            for candidate in &chosen {
                match self.package(candidate, &chosen, request)? {
                    Some(package) => packages.push(package),
                    None => kept.retain(|package| package.name != *candidate.name),
                }
            }
            if packages.len() == chosen.len() {
                packages.sort_by(|a, b| (a.role, &a.name).cmp(&(b.role, &b.name)));
                self.solve_conda_terms(&request.spec, &mut packages)?;
                return Ok(Plan { platform: self.platform, packages });
            }
        }
    }

    /// Whether `term` names a package of conda-forge that is not the catalog's.
    fn is_conda_term(&self, term: &Term) -> bool {
        term.edition.as_deref() == Some(Origin::Conda.name()) && !self.knows(&term.name)
    }

    fn knows(&self, name: &Name) -> bool {
        self.catalog.names().any(|it| it == name) || self.locked.iter().any(|it| it.name == *name)
    }

    /// Gives the package that stands for those terms its archives, unless it was locked with the same question.
    fn solve_conda_terms(&self, spec: &Spec, packages: &mut [Package]) -> Result<()> {
        let Some(at) = packages.iter().position(|package| &*package.name == conda::PACKAGE) else { return Ok(()) };
        let terms = spec.terms().iter().filter(|term| self.is_conda_term(term)).cloned().collect();
        let question = Question::new(terms, packages)?;
        let package = &mut packages[at];
        if package.given.conda.as_ref() != Some(&question) {
            let solver = self.solver.context("`@conda` terms cannot be solved here")?;
            package.objects = question.objects(solver.solve(self.platform, &question, &package.solution())?)?;
            package.given.conda = Some(question);
        }
        Ok(())
    }

    /// What `request` resolves to as one edition of `package` after another is passed over, best first.
    pub fn alternatives(&self, request: &Request, package: &Package) -> Vec<Alternative<'a>> {
        let releases = self.catalog.find(&package.name).into_iter().flat_map(|family| &family.releases);
        let editions: BTreeSet<&Name> = releases.map(|release| &release.edition).collect();
        let mut alternatives = Vec::new();
        let mut resolver = self.clone();
        let mut edition = package.edition.clone();
        loop {
            resolver.passed_over.insert((package.name.clone(), edition));
            let is_open = |edition: &&Name| !resolver.passed_over.contains(&(package.name.clone(), (*edition).clone()));
            if !editions.iter().any(is_open) {
                return alternatives;
            }
            let Ok(plan) = resolver.resolve(request) else { return alternatives };
            let Some(other) = plan.package(&package.name).cloned() else { return alternatives };
            edition = other.edition.clone();
            alternatives.push(Alternative { resolver: resolver.clone(), plan, package: other });
        }
    }

    /// Whether the catalog itself would give `package`, just as it is.
    pub fn vouches_for(&self, package: &Package) -> bool {
        let Some(family) = self.catalog.find(&package.name) else { return false };
        let Ok(spec) = Spec::new([Term::bare(package.name.clone())]) else { return false };
        let Given { arch, requirements, confined, .. } = package.given.clone();
        let request = Request { arch, requirements, slim: package.slim, ..spec.into() };
        let mut releases = family.releases_for(self.platform).filter(|release| release.version == package.version);
        releases.any(|release| {
            let own =
                package::build(family, release, self.platform, package.components.clone(), &BTreeSet::new(), &request);
            own.is_ok_and(|own| *package == Package { given: Given { confined, ..own.given }, ..own })
        })
    }

    /// Splits names like `cudnn8`, drops terms that another package stands in for, and checks that each term exists.
    pub fn normalise(&self, spec: &Spec) -> Result<Spec> {
        let mut terms = Vec::new();
        let mut stand_ins = Vec::new();
        for term in spec.terms() {
            let term = self.split_version(term);
            match self.catalog.find(&term.name).and_then(|family| family.part_of.clone()) {
                Some(whole) if term.version.is_none() && term.edition.is_none() => stand_ins.push(Term::bare(whole)),
                _ => terms.push(term),
            }
        }
        stand_ins.retain(|whole| !terms.iter().any(|term| term.name == whole.name));
        terms.extend(stand_ins);
        terms.iter().try_for_each(|term| self.check_exists(term))?;
        Spec::new(terms)
    }

    /// Reads `cudnn8` as `cudnn-8`, unless there is a package of that name.
    pub fn split_version(&self, term: &Term) -> Term {
        term.with_version_split()
            .filter(|split| !self.knows(&term.name) && self.knows(&split.name))
            .unwrap_or_else(|| term.clone())
    }

    fn check_exists(&self, term: &Term) -> Result<()> {
        let Term { name, version, edition, .. } = term;
        match &**name {
            REQUIREMENTS => refuse!("a spec cannot name `{name}`"; "write `{name} = \"FILE\"` in the profile instead"),
            conda::PACKAGE => refuse!("a spec cannot name `{name}`"; "name its packages, as in `+hdf5@conda`"),
            _ if self.is_conda_term(term) => return Ok(()),
            AUTO => {
                refuse!("`{name}` depends on the machine, so no project file can hold it"; "`gpustore add auto` writes what it means here")
            }
            _ => {}
        }
        let mut releases: Vec<_> =
            self.locked.iter().filter(|it| it.name == *name).map(|it| (&it.version, &it.edition)).collect();
        if releases.is_empty() || self.catalog.find(name).is_some() {
            releases.extend(self.catalog.get(name)?.releases_for(self.platform).map(|it| (&it.version, &it.edition)));
        }
        if releases.is_empty() {
            refuse!("`{name}` has no release for {}", self.platform; "`gpustore import` and `gpustore adopt` add releases");
        }
        let versions: BTreeSet<_> = releases.iter().map(|(version, _)| version.series()).collect();
        let exact: BTreeSet<_> = releases.iter().map(|(version, _)| *version).collect();
        releases.retain(|(known, _)| version.as_ref().is_none_or(|prefix| known.starts_with(prefix)));
        if let (Some(version), []) = (version, &releases[..]) {
            let siblings: Vec<_> = exact.iter().filter(|known| known.starts_with(&version.series())).collect();
            let known = if siblings.is_empty() { commas(versions) } else { commas(siblings) };
            refuse!("there is no {name} {version}"; "choose from {known}");
        }
        let editions: BTreeSet<_> = releases.iter().map(|(_, edition)| *edition).collect();
        if let Some(edition) = edition.as_ref().filter(|edition| !editions.contains(edition)) {
            let bare = Term { edition: None, components: BTreeSet::new(), ..term.clone() };
            refuse!("`{bare}` has no edition `{edition}`"; "choose from {}", commas(editions));
        }
        Ok(())
    }

    /// The package for a chosen candidate; `None` if it is locked with other components than are now wanted.
    fn package(&self, candidate: &Candidate, chosen: &Choice, request: &Request) -> Result<Option<Package>> {
        let term = request.spec.terms().iter().find(|term| term.name == *candidate.name);
        let typed = term.map(|term| term.components.clone()).unwrap_or_default();
        let mut wanted = typed.clone();
        if typed.is_empty() {
            wanted.insert(package::DEFAULT.parse()?);
        }
        wanted.extend(chosen.iter().filter_map(|other| other.fits.uses.get(candidate.name)).flatten().cloned());
        candidate.check_components(&wanted, request)?;
        Ok(match candidate.contents {
            Contents::Locked(package) => {
                let given =
                    Given { conda: package.given.conda.clone(), ..Given::new(&package.name, &package.setup, request) };
                (package.components == wanted && package.slim == request.slim && package.given == given)
                    .then(|| package.clone())
            }
            Contents::Catalog(family, release) => {
                Some(package::build(family, release, self.platform, wanted, &typed, request)?)
            }
        })
    }

    fn explain(&self, conflict: String, request: &Request) -> anyhow::Error {
        match self.working_spec(request) {
            Some(spec) => anyhow!(conflict).hint(format!("`{spec}` works")),
            None => anyhow!(conflict).hint("`gpustore search` lists the versions of each package"),
        }
    }

    /// A spec near the request's that resolves: one term gets another version, or else goes.
    fn working_spec(&self, request: &Request) -> Option<Spec> {
        let solve = |spec: Spec| {
            let request = Request { spec, ..request.clone() };
            let Ok(Outcome::Found(chosen)) = Search::new(self, &request, &[]).run() else { return None };
            Some(chosen.iter().map(|it| (it.name.clone(), it.version.series())).collect::<Vec<_>>())
        };
        let mut terms = request.spec.terms().to_vec();
        terms.sort_by_key(|term| std::cmp::Reverse(self.catalog.find(&term.name).map(|family| family.role)));
        let loosened = terms.iter().find_map(|term| {
            let loose = Term { version: None, edition: None, ..term.clone() };
            let (_, version) =
                solve(request.spec.with(loose.clone()))?.into_iter().find(|(name, _)| *name == term.name)?;
            Some(request.spec.with(Term { version: Some(version), ..loose }))
        });
        loosened.or_else(|| {
            let without =
                |gone: &Term| Spec::new(request.spec.terms().iter().filter(|term| *term != gone).cloned()).ok();
            terms.iter().filter_map(without).find(|spec| solve(spec.clone()).is_some())
        })
    }
}
