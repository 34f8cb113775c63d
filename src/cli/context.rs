//! What commands share: the flags, the user's settings, the nearest project and the store.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::ready_made;
use crate::catalog::{Catalog, Folder};
use crate::common::config::Config;
use crate::common::dirs;
use crate::common::error::Hint;
use crate::common::names::Id;
use crate::fetch::Fetcher;
use crate::fetch::bases::Bases;
use crate::lock::generations::History;
use crate::lock::project::{self, Project};
use crate::seal::recipe::Installer;
use crate::store::{Area, Store};

/// Flags that every command takes.
#[derive(Clone, Copy, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Flags {
    /// Use nothing but the store and local files
    #[arg(long, global = true)]
    pub offline: bool,
    /// Fail if the lock is missing or stale [default when CI is set]
    #[arg(long, global = true)]
    pub locked: bool,
    /// Print only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Print every request and object
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

impl Flags {
    /// Whether a command that only uses a project must leave its lock alone.
    pub fn is_locked(self) -> bool {
        let is_on = |value: String| !["", "0", "false", "no"].contains(&value.trim().to_lowercase().as_str());
        self.locked || std::env::var("CI").is_ok_and(is_on)
    }
}

/// Each part is read when it is first needed.
pub struct Context {
    pub flags: Flags,
    pub config: Config,
    pub project: Option<Project>,
    store: OnceCell<Store>,
    site: OnceCell<Option<Store>>,
    catalog: OnceCell<Catalog>,
    fetcher: OnceCell<Fetcher>,
}

fn cached<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

impl Context {
    /// The context of the current folder.
    pub fn here(flags: Flags) -> Result<Self> {
        Self::with_project(flags, Project::find_root()?.map(|root| Project::load(&root)).transpose()?)
    }

    pub fn with_project(flags: Flags, project: Option<Project>) -> Result<Self> {
        Ok(Self {
            flags,
            config: Config::load()?,
            project,
            store: OnceCell::new(),
            site: OnceCell::new(),
            catalog: OnceCell::new(),
            fetcher: OnceCell::new(),
        })
    }

    pub fn project(&self) -> Result<&Project> {
        let project = self.project.as_ref().with_context(|| format!("there is no `{}` here or above", project::FILE));
        project.hint("name a spec such as `cuda-11.8+cudnn-8`, or start a project with `gpustore init SPEC`")
    }

    pub fn history(&self) -> Result<History> {
        Ok(History::of(&self.store()?.area(Area::Projects), &self.project()?.root))
    }

    pub fn store(&self) -> Result<&Store> {
        cached(&self.store, Store::open)
    }

    /// The folders of manifests, each overriding those before it.
    pub fn manifest_folders(&self) -> Result<Vec<Folder>> {
        let listed = std::env::var_os("GPUSTORE_MANIFESTS").unwrap_or_default();
        let named = self
            .config
            .manifests
            .iter()
            .cloned()
            .chain(std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()));
        let mut folders: Vec<Folder> =
            dirs::config().map(|config| Folder::at(config.join("manifests"))).into_iter().collect();
        for path in named {
            ensure!(path.is_dir(), "the folder of manifests `{}` does not exist", path.display());
            folders.push(Folder::at(std::path::absolute(path)?));
        }
        if let Some(own) = self.project.as_ref().map(Project::manifests) {
            folders.retain(|folder| folder.path != own.path);
            folders.push(own);
        }
        Ok(folders)
    }

    /// Where new manifests go: the folder `named`, else the project's, else the user's.
    pub fn folder_for_pins(&self, named: Option<&Path>) -> Result<PathBuf> {
        let project = self.project.as_ref().map(|project| project.manifests().path);
        let folder = named.map(Path::to_owned).or(project).or_else(|| Some(dirs::config()?.join("manifests")));
        folder.context("there is no folder to write to").hint("name one with `-o`")
    }

    pub fn catalog(&self) -> Result<&Catalog> {
        cached(&self.catalog, || Catalog::open(&self.manifest_folders()?))
    }

    /// The site's store, if there is one besides the user's.
    pub fn site(&self) -> Result<Option<&Store>> {
        let open = || {
            dirs::from_env("GPUSTORE_SITE").or(self.config.site.clone()).map(|home| Store::existing(&home)).transpose()
        };
        let (site, own) = (cached(&self.site, open).context("cannot use the site store")?, self.store()?);
        Ok(site.as_ref().filter(|site| site.home() != own.home()))
    }

    /// Runs `work` with an installer, keeping `gc` out meanwhile.
    pub fn with_installer<T>(&self, work: impl FnOnce(&Installer) -> Result<T>) -> Result<T> {
        let (store, substitute) = (self.store()?, &|ids: &[&Id]| ready_made::fetch(self, ids));
        let _no_gc = store.lock_shared()?;
        work(&Installer { store, fetcher: self.fetcher()?, substitute })
    }

    pub fn fetcher(&self) -> Result<&Fetcher> {
        cached(&self.fetcher, || {
            let mirrors = self.config.mirrors.iter().chain(self.project.iter().flat_map(|project| &project.mirrors));
            let bases = Bases::new(mirrors, self.project.as_ref().map_or(Path::new("."), |project| &project.root))?;
            Ok(Fetcher::new(bases, self.config.tokens.clone(), self.flags.offline))
        })
    }
}
