//! What the user put into the store by name. It stays until `gpustore uninstall`, whatever else comes and goes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::ready::Ready;
use super::target::Target;
use super::upkeep::keepers::Keeper;
use crate::catalog::manifest::Role;
use crate::common::error::Hint;
use crate::common::files::{children, file_name, read_json, write_atomic};
use crate::common::formats::StoreFormat;
use crate::common::names::Id;
use crate::profile::View;
use crate::profile::summary::{Member, Summary};
use crate::resolve::plan::Object;
use crate::spec::{Spec, Term};
use crate::store::{Area, Store};

/// The command that put it there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// `install SPEC`
    Installed,
    /// `adopt`, after which the original may be gone.
    Adopted,
    /// `unbundle`, on a machine that may have no other way to get it.
    Unbundled,
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One profile, or one adopted copy.
#[derive(Serialize, Deserialize)]
pub struct Installed {
    format: StoreFormat,
    /// How it came.
    pub reason: Reason,
    /// The profile, or the adopted object.
    pub id: Id,
    /// What the user called it.
    pub spec: Spec,
    /// Its packages, each with its whole version and its edition.
    pub packages: Vec<Term>,
    /// The entries that it is made of.
    pub keeps: BTreeSet<Id>,
    /// For an adopted copy, how to make it again from the original.
    pub objects: Vec<Object>,
    /// The file that it was read from.
    #[serde(skip)]
    pub path: PathBuf,
}

fn exact_term(member: &Member) -> Term {
    Term {
        version: Some(member.version.clone()),
        edition: Some(member.edition.clone()),
        ..Term::bare(member.name.clone())
    }
}

impl Installed {
    /// The profile `summary`. Without a `spec`, it is called by its packages.
    pub(super) fn profile(reason: Reason, summary: &Summary, spec: Option<Spec>) -> Result<Self> {
        let named = summary.packages.iter().filter(|it| !matches!(it.role, Role::Base | Role::Sysroot));
        let packages: Vec<Term> = summary.packages.iter().map(exact_term).collect();
        let spec = spec
            .map_or_else(|| Spec::new(named.map(exact_term)).or_else(|_| Spec::new(packages.first().cloned())), Ok)?;
        let keeps = summary.closure().cloned().collect();
        let id = summary.id.clone();
        Ok(Self {
            format: StoreFormat::NEWEST,
            reason,
            id,
            spec,
            packages,
            keeps,
            objects: Vec::new(),
            path: PathBuf::new(),
        })
    }

    /// The adopted package `term`, which is the object `id`.
    pub(super) fn adopted(term: Term, id: Id, objects: Vec<Object>) -> Result<Self> {
        Ok(Self {
            format: StoreFormat::NEWEST,
            reason: Reason::Adopted,
            keeps: objects.iter().map(Object::id).chain([id.clone()]).collect(),
            id,
            spec: Spec::new([term.clone()])?,
            packages: vec![term],
            objects,
            path: PathBuf::new(),
        })
    }

    /// Notes it in `store`. The caller keeps `gc` off its entries until then.
    pub(super) fn save(&self, store: &Store) -> Result<()> {
        let path = store.area(Area::Installed).join(format!("{}.{}", self.id, self.reason));
        let bytes = serde_json::to_vec(self)?;
        if std::fs::read(&path).is_ok_and(|old| old == bytes) {
            return Ok(());
        }
        let _no_gc = store.lock_shared()?;
        write_atomic(&path, bytes)
    }

    /// All in `store`.
    pub fn all(store: &Store) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for path in children(&store.area(Area::Installed))? {
            if file_name(&path).rsplit_once('.').is_some_and(|(id, _)| id.parse::<Id>().is_ok()) {
                let installed = read_json(&path).hint("delete that file to give up what it keeps")?;
                all.push(Self { path, ..installed });
            }
        }
        for keeper in Keeper::all(store)? {
            if let Some(term) = keeper.adopted()
                && let Some(id) = keeper.keeps.first()
            {
                all.push(Self { path: keeper.path.clone(), ..Self::adopted(term, id.clone(), Vec::new())? });
            }
        }
        Ok(all)
    }

    /// Whether it has every package that `spec` names, and `spec` names every one that it was called by.
    pub(super) fn answers_to(&self, spec: &Spec) -> bool {
        let fits = |asked: &Term, own: &Term| {
            asked.name == own.name
                && asked
                    .version
                    .as_ref()
                    .is_none_or(|start| own.version.as_ref().is_some_and(|it| it.starts_with(start)))
                && asked.edition.as_ref().is_none_or(|edition| own.edition.as_ref() == Some(edition))
        };
        spec.terms().iter().all(|asked| self.packages.iter().any(|own| fits(asked, own)))
            && self.spec.terms().iter().all(|own| spec.terms().iter().any(|asked| asked.name == own.name))
    }
}

impl Engine {
    /// Makes a profile. That of a bare spec then stays until it is uninstalled; a project keeps its own.
    pub fn install(&self, target: &Target, view: View) -> Result<Ready<'_>> {
        let ready = self.ready(target, view)?;
        if target.spec.is_some() && ready.store.is_writable() {
            Installed::profile(Reason::Installed, &ready.summary, target.spec.clone())?.save(ready.store)?;
        }
        Ok(ready)
    }
}
