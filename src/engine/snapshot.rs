//! A project's files, each read once and within limits, with the decision on how far to trust them.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::cached;
use super::trust::Consent;
use crate::catalog::Folder;
use crate::common::files::{is_own, read_text};
use crate::common::report;
use crate::lock::file::{self, Lock};
use crate::project::{FILE, Project};

/// The folder beside a project file that holds its own manifests.
pub const MANIFESTS: &str = "manifests";

/// The project that the current folder is in.
#[derive(Default)]
pub struct Nearest {
    /// Its folder.
    pub root: Option<PathBuf>,
    /// A nearer folder whose project file is another user's. Anyone can put one in `/tmp`.
    pub ignored: Option<PathBuf>,
}

impl Nearest {
    pub fn find() -> Result<Self> {
        let here = std::env::current_dir().context("the current folder is gone")?;
        let mut nearest = Self::default();
        for folder in here.ancestors() {
            let file = folder.join(FILE);
            let Ok(metadata) = file.metadata() else { continue };
            if folder == here || (is_own(&metadata) && file.symlink_metadata().is_ok_and(|link| is_own(&link))) {
                nearest.root = Some(folder.to_owned());
                break;
            }
            nearest.ignored.get_or_insert_with(|| folder.to_owned());
        }
        Ok(nearest)
    }

    /// The project's folder, after a note on any that was ignored.
    pub fn report(self) -> Option<PathBuf> {
        if let Some(folder) = self.ignored {
            report::notice(format_args!(
                "note: ignored `{}`, which is another user's; to use it, run gpustore in its own folder",
                folder.join(FILE).display()
            ));
        }
        self.root
    }
}

/// How far a command may go by what a project says.
pub enum Trust {
    /// All the way: the user typed the command in order to use this project.
    Typed,
    /// Only as far as the user has allowed.
    Limited(Consent),
}

/// A project, as one command sees it from start to end.
pub struct Snapshot {
    pub project: Project,
    pub manifests: Folder,
    pub trust: Trust,
    /// Read when it is first needed, since a bare spec has no use for it.
    lock_text: OnceCell<Option<String>>,
}

impl Snapshot {
    /// Reads the project in `root`.
    pub fn read(root: &Path, trust: Trust) -> Result<Self> {
        let text = read_text(&root.join(FILE))?.with_context(|| format!("`{}` has no `{FILE}`", root.display()))?;
        Self::with_text(root, text, trust)
    }

    /// Reads the project in `root`, as if its file held `text`.
    pub fn with_text(root: &Path, text: String, trust: Trust) -> Result<Self> {
        let project = Project::parse(root, text)?;
        let manifests = Folder::read(root.join(MANIFESTS), MANIFESTS.into())?;
        Ok(Self { project, manifests, trust, lock_text: OnceCell::new() })
    }

    pub fn lock_path(&self) -> PathBuf {
        self.project.root.join(file::FILE)
    }

    /// The lock's text, if there is a lock.
    pub fn lock_text(&self) -> Result<Option<&str>> {
        Ok(cached(&self.lock_text, || read_text(&self.lock_path()))?.as_deref())
    }

    /// The lock, which may be stale; an empty one if there is none.
    pub fn lock(&self) -> Result<Lock> {
        self.lock_text()?.map_or_else(|| Ok(Lock::default()), |text| Lock::parse(text, &self.lock_path()))
    }
}
