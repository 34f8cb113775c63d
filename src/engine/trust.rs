//! What `gpustore allow` consents to.
//!
//! Consent is a set of digests, one for each thing in a project that could run code or send a request. A change gives
//! that thing another digest, which is not in the set.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::Engine;
use super::history::History;
use super::snapshot::{Snapshot, Trust};
use crate::catalog::Catalog;
use crate::common::files::{is_own, read_text, remove_tree, write_atomic};
use crate::common::names::Id;
use crate::resolve::Resolver;
use crate::resolve::plan::{Package, Plan};

/// The digests of what the user has allowed in one project.
pub type Consent = BTreeSet<Id>;

fn package_digest(package: &Package) -> Id {
    let mut as_locked = package.clone();
    as_locked.given.confined = false;
    Id::of(&as_locked, "package")
}

fn requirements_digest(text: &str) -> Id {
    Id::of(&text, "requirements")
}

impl Snapshot {
    /// The digest of what it says of where packages come from; `None` if it says nothing.
    fn sources_digest(&self) -> Option<Id> {
        let mirrors: Vec<_> = self.project.mirrors.iter().map(|(origin, bases)| (origin, bases.as_slice())).collect();
        let caches = &self.project.caches;
        let manifests: Vec<_> =
            self.manifests.files.iter().map(|(path, text)| (path.to_string_lossy(), text)).collect();
        let is_silent = mirrors.is_empty() && caches.is_empty() && manifests.is_empty();
        (!is_silent).then(|| Id::of(&(mirrors, caches, manifests), "sources"))
    }

    fn variables_digest(&self) -> Id {
        let tables =
            self.project.profiles.iter().filter(|(_, it)| !it.env.is_empty()).map(|(name, it)| (name, &it.env));
        Id::of(&tables.collect::<Vec<_>>(), "env")
    }

    fn allows(&self, digest: &Id) -> bool {
        match &self.trust {
            Trust::Typed => true,
            Trust::Limited(consent) => consent.contains(digest),
        }
    }

    /// Whether its manifests, mirrors and caches count.
    pub fn may_change_sources(&self) -> bool {
        self.sources_digest().is_none_or(|digest| self.allows(&digest))
    }

    /// Whether its profiles' `env` counts.
    pub fn may_set_variables(&self) -> bool {
        self.allows(&self.variables_digest())
    }
}

impl Engine {
    /// What this user has allowed in the project in `root`.
    pub(super) fn consent(&self, root: &Path) -> Result<Consent> {
        let path = History::of(self.store()?.home(), root).consent_path();
        // In a store that several users write, one's consent is not another's.
        if !path.metadata().is_ok_and(|metadata| is_own(&metadata)) {
            return Ok(Consent::new());
        }
        Ok(read_text(&path)?.unwrap_or_default().lines().filter_map(|line| line.parse().ok()).collect())
    }

    fn save_consent(&self, root: &Path, consent: &Consent) -> Result<()> {
        let store = self.store()?;
        store.check_writable()?;
        let _no_gc = store.lock_shared()?;
        let history = History::of(store.home(), root);
        history.register(root)?;
        write_atomic(&history.consent_path(), consent.iter().flat_map(|digest| [digest, "\n"]).collect::<String>())
    }

    /// Consents to the project as it is now.
    pub fn allow(&self) -> Result<()> {
        let snapshot = self.snapshot()?;
        let mut consent = Consent::from([snapshot.variables_digest()]);
        consent.extend(snapshot.sources_digest());
        for profile in snapshot.project.profiles.values() {
            // A file that cannot be read cannot be locked either.
            let requirements = profile.whole_request().ok().and_then(|request| request.requirements);
            consent.extend(requirements.as_deref().map(requirements_digest));
        }
        consent.extend(snapshot.lock()?.plans().flat_map(|plan| &plan.packages).map(package_digest));
        self.save_consent(&snapshot.project.root, &consent)
    }

    /// Takes that consent back.
    pub fn revoke(&self) -> Result<()> {
        Ok(remove_tree(&self.history()?.consent_path())?)
    }

    /// Extends consent to a manifest that this command wrote, unless the project's others were not allowed.
    pub(super) fn allow_own_manifests(&self) -> Result<()> {
        let Some(before) = self.snapshot.as_ref().filter(|it| it.may_change_sources()) else { return Ok(()) };
        let root = &before.project.root;
        let after = Snapshot::with_text(root, before.project.text.clone(), Trust::Typed)?;
        if after.sources_digest() == before.sources_digest() {
            return Ok(());
        }
        let mut consent = self.consent(root)?;
        consent.extend(after.sources_digest());
        self.save_consent(root, &consent)
    }

    /// The packages of `plan` that neither the user's own catalog would give, nor the user has allowed.
    pub(super) fn unvouched<'a>(&self, plan: &'a Plan) -> Result<Vec<&'a Package>> {
        let Some(snapshot) = &self.snapshot else { return Ok(Vec::new()) };
        let consent = self.consent(&snapshot.project.root)?;
        let own_catalog;
        let catalog = if snapshot.sources_digest().is_none_or(|digest| consent.contains(&digest)) {
            self.catalog()?
        } else {
            own_catalog = Catalog::open(self.own_manifests()?)?;
            &own_catalog
        };
        let resolver = Resolver::new(catalog, plan.platform);
        let is_vouched =
            |package: &Package| consent.contains(&package_digest(package)) || resolver.vouches_for(package);
        Ok(plan.packages.iter().filter(|package| !is_vouched(package)).collect())
    }

    /// Whether the user has allowed the Python packages that `plan` brings, which can run code of their own.
    pub(super) fn allows_requirements(&self, plan: &Plan) -> Result<bool> {
        let snapshot = self.snapshot()?;
        let mut texts = plan.packages.iter().filter_map(|package| package.given.requirements.as_deref());
        Ok(texts.all(|text| snapshot.allows(&requirements_digest(text))))
    }
}
