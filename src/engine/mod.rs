//! Decides what a command needs, and runs the stages in order to get it.
//!
//! A command's way through it: `snapshot` and `trust` read the project, `target` gives a plan, `realise` makes its
//! objects, `ready` composes and leases the profile, and `build` or `task` runs something in it.

mod auto;
mod build;
pub mod default_profile;
mod earlier;
mod editions;
mod edits;
pub mod history;
pub mod hook;
pub mod installed;
mod locking;
mod memo;
mod packages;
pub mod ready;
mod realise;
mod recipe;
pub mod sessions;
pub mod sharing;
mod snapshot;
mod solutions;
mod substitutes;
pub mod target;
mod task;
mod trust;
pub mod upkeep;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use url::Url;

use crate::catalog::source::Location;
use crate::catalog::{Catalog, Folder};
use crate::common::config::Config;
use crate::common::error::Hint;
use crate::common::{dirs, report};
use crate::fetch::bases::{Bases, parse_base};
use crate::fetch::{Credentials, Fetcher};
use crate::host::Platform;
use crate::project::{self, Project};
use crate::resolve::Resolver;
use crate::store::Store;
use history::History;
use locking::{Current, Turn};
use snapshot::{Nearest, Snapshot, Trust};
use solutions::Solutions;
use target::Target;

/// What a command may do besides its own job.
#[derive(Clone, Copy, Default)]
pub struct Policy {
    /// Whether the network is forbidden.
    pub offline: bool,
    /// Whether the lock must stay as it is.
    pub locked: bool,
}

/// One command's view of the user's settings, the nearest project and the stores. Each part is read at most once.
pub struct Engine {
    policy: Policy,
    config: Config,
    /// The nearest project's folder, even where that project has no say.
    nearest_root: Option<PathBuf>,
    /// The project that has a say in this command.
    snapshot: Option<Snapshot>,
    /// The caches of a project that has no say. What they give is signed, so they may be read but not pushed to.
    read_only_caches: Vec<String>,
    /// Held by a command that edits the project.
    turn: Option<Turn>,
    current: OnceCell<Current>,
    own_manifests: OnceCell<Vec<Folder>>,
    catalog: OnceCell<Catalog>,
    store: OnceCell<Store>,
    site: OnceCell<Option<Store>>,
    fetcher: OnceCell<Fetcher>,
    solutions: Solutions,
}

fn cached<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

impl Engine {
    fn new(policy: Policy, nearest_root: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            policy,
            config: Config::load()?,
            nearest_root,
            snapshot: None,
            read_only_caches: Vec::new(),
            turn: None,
            current: OnceCell::new(),
            own_manifests: OnceCell::new(),
            catalog: OnceCell::new(),
            store: OnceCell::new(),
            site: OnceCell::new(),
            fetcher: OnceCell::new(),
            solutions: Solutions::default(),
        })
    }

    /// For a command about `target`.
    pub fn open(policy: Policy, target: &Target) -> Result<Self> {
        if target.spec.is_some() { Self::for_spec(policy) } else { Self::for_project(policy) }
    }

    /// For a command that the user typed in order to use the nearest project, which is therefore trusted.
    pub fn for_project(policy: Policy) -> Result<Self> {
        let mut engine = Self::new(policy, Nearest::find()?.report())?;
        if let Some(root) = &engine.nearest_root {
            engine.snapshot = Some(Snapshot::read(root, Trust::Typed)?);
        }
        Ok(engine)
    }

    /// For a command that is not about the nearest project, whose manifests and mirrors count only if allowed.
    pub fn for_spec(policy: Policy) -> Result<Self> {
        let mut engine = Self::new(policy, Nearest::find()?.report())?;
        engine.solutions.are_kept = true;
        let Some(root) = &engine.nearest_root else { return Ok(engine) };
        let consent = engine.consent(root)?;
        let has_allowed_something = !consent.is_empty();
        match Snapshot::read(root, Trust::Limited(consent)) {
            Ok(snapshot) if snapshot.may_change_sources() => engine.snapshot = Some(snapshot),
            Ok(Snapshot { project, manifests, .. }) => {
                if !manifests.files.is_empty() || !project.mirrors.is_empty() {
                    report::notice(format_args!(
                        "note: left out the manifests and mirrors of `{}`; read them, then run `gpustore allow`",
                        root.display()
                    ));
                }
                engine.read_only_caches = project.caches;
            }
            Err(error) if has_allowed_something => return Err(error),
            // A project that has no say cannot make the command fail either.
            Err(_) => {}
        }
        Ok(engine)
    }

    fn snapshot(&self) -> Result<&Snapshot> {
        let snapshot = self.snapshot.as_ref().with_context(|| format!("there is no `{}` here or above", project::FILE));
        snapshot.hint("name a spec such as `cuda-11.8+cudnn-8`, or start a project with `gpustore init SPEC`")
    }

    /// The project; an error if there is none.
    pub fn project(&self) -> Result<&Project> {
        Ok(&self.snapshot()?.project)
    }

    /// What the store remembers of the project.
    pub fn history(&self) -> Result<History> {
        Ok(History::of(self.store()?.home(), &self.project()?.root))
    }

    /// The user's store.
    pub fn store(&self) -> Result<&Store> {
        cached(&self.store, Store::open)
    }

    /// The site's store, if there is one besides the user's.
    fn site(&self) -> Result<Option<&Store>> {
        let open = || match dirs::from_env("GPUSTORE_SITE").or(self.config.site.clone()) {
            Some(home) => Store::existing(&home).map(Some).context("cannot use the site store"),
            None => Ok(None),
        };
        let own = self.store()?;
        Ok(cached(&self.site, open)?.as_ref().filter(|site| site.home() != own.home()))
    }

    /// The user's store, and then the site's.
    fn stores(&self) -> Result<Vec<&Store>> {
        Ok([self.store()?].into_iter().chain(self.site()?).collect())
    }

    /// The folders of manifests that the user's own settings name, each overriding those before it.
    fn own_manifests(&self) -> Result<&Vec<Folder>> {
        cached(&self.own_manifests, || {
            let mut paths: Vec<PathBuf> = dirs::config().map(|config| config.join("manifests")).into_iter().collect();
            let listed = std::env::var_os("GPUSTORE_MANIFESTS").unwrap_or_default();
            let listed = std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty());
            for path in self.config.manifests.iter().cloned().chain(listed) {
                ensure!(path.is_dir(), "the folder of manifests `{}` does not exist", path.display());
                paths.push(std::path::absolute(path)?);
            }
            paths.into_iter().map(|path| Folder::read(path.clone(), path)).collect()
        })
    }

    /// Those folders, and then the project's.
    fn manifests(&self) -> Result<Vec<&Folder>> {
        let of_project = self.snapshot.as_ref().map(|snapshot| &snapshot.manifests);
        let own = self.own_manifests()?.iter().filter(|own| of_project.is_none_or(|it| it.path != own.path));
        Ok(own.chain(of_project).collect())
    }

    /// Every package that this command can name.
    pub fn catalog(&self) -> Result<&Catalog> {
        cached(&self.catalog, || Catalog::open(self.manifests()?))
    }

    /// A resolver of that catalog, for this machine.
    pub fn resolver(&self) -> Result<Resolver<'_>> {
        Ok(Resolver { solver: Some(self), ..Resolver::new(self.catalog()?, Platform::HOST) })
    }

    /// Gets archives, from the user's mirrors and then the project's.
    pub fn fetcher(&self) -> Result<&Fetcher> {
        cached(&self.fetcher, || {
            let of_project = self.snapshot.iter().flat_map(|snapshot| &snapshot.project.mirrors);
            let root = self.nearest_root.as_deref().unwrap_or(Path::new("."));
            let bases = Bases::new(self.config.mirrors.iter().chain(of_project), root)?;
            let credentials = Credentials::new(&self.config.tokens, || self.own_addresses())?;
            Ok(Fetcher::new(bases, credentials, self.policy.offline))
        })
    }

    /// The addresses that the user's own settings and manifests name.
    fn own_addresses(&self) -> Result<Vec<Url>> {
        let mut addresses = Bases::new(&self.config.mirrors, Path::new("."))?.all();
        addresses.extend(self.config.caches.iter().filter_map(|cache| parse_base(cache).ok()));
        for folder in self.own_manifests()? {
            for release in folder.manifests()?.into_iter().flat_map(|manifest| manifest.releases) {
                for source in release.sources.into_values() {
                    if let Location::Url(url) = source.from {
                        addresses.push(url);
                    }
                }
            }
        }
        Ok(addresses)
    }
}
