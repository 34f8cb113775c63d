//! Adds the user's own packages: those that are adopted, and those whose pins are imported.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::Engine;
use super::installed::Installed;
use super::snapshot::MANIFESTS;
use crate::catalog::manifest::Role;
use crate::common::error::Hint;
use crate::common::{dirs, report};
use crate::import::{Draft, adopt};
use crate::spec::Term;

impl Engine {
    /// Writes `draft` into the folder `named`, else the project's, else the user's. `command` would write it again.
    pub fn save_pins(&self, draft: &Draft, named: Option<&Path>, command: &str) -> Result<PathBuf> {
        let default = self.nearest_root.clone().or_else(dirs::config).map(|folder| folder.join(MANIFESTS));
        let folder = named
            .map(Path::to_owned)
            .or(default)
            .context("there is no folder to write to")
            .hint("name one with `-o`")?;
        let manifest = draft.save(&folder, command)?;
        self.allow_own_manifests()?;
        Ok(manifest)
    }

    /// Copies the folder or archive at `path` into the store for good, and returns the term that names it.
    ///
    /// `named` says what it is and `toolkit` what it was built for, where it does not say so itself.
    pub fn adopt(
        &self,
        path: &Path,
        named: Option<&Term>,
        toolkit: Option<&Term>,
        role: Role,
        out: Option<&Path>,
    ) -> Result<Term> {
        let store = self.store()?;
        store.check_writable()?;
        let mut draft = adopt::pin(self.catalog()?, path, named, store.scratch()?.path(), self.fetcher()?)?;
        draft.role = role;
        if let Some(toolkit) = toolkit {
            draft.build_for(self.catalog()?, toolkit)?;
        }
        let objects = draft.objects();
        let _no_gc = store.lock_shared()?;
        store.install(&objects, &BTreeSet::new(), self.fetcher()?).context("cannot take it into the store")?;
        let release = &draft.release;
        let term = Term {
            version: Some(release.version.clone()),
            edition: Some(release.edition.clone()),
            ..Term::bare(draft.name.clone())
        };
        let id = objects.first().context("it has no files")?.id();
        Installed::adopted(term.clone(), id, objects)?.save(store)?;
        report::notice(format_args!("Wrote `{}`", self.save_pins(&draft, out, "gpustore adopt")?.display()));
        Ok(term)
    }
}
