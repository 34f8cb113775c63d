//! The store: hash-addressed, read-only trees that appear whole or not at all.
//!
//! `store-layout.md` specifies the folders, records and locks.

pub mod entry;
pub mod install;
pub mod locks;
pub mod scratch;
pub mod strays;
pub mod verify;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::common::dirs;
use crate::common::error::{Hint, refuse};
use crate::common::files::{children, file_name, read_versioned, write_atomic};
use crate::common::formats::{StoreFormat, Versioned};
use crate::common::names::Id;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{AccessFlags, access};

const MARKER: &str = "gpustore-store.toml";
/// What to do about a store that can only be read.
const USE_AS_SITE: &str =
    "set `GPUSTORE_HOME` to a local folder of your own, and `GPUSTORE_SITE` to this store to go on using what it has";

/// A folder of entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Shelf {
    /// Unpacked archives and task outputs.
    Objects,
    /// Profiles and their prefixes, made to work where they are.
    Profiles,
    /// The same, made to work under `/gpustore`.
    SealedProfiles,
}

impl Shelf {
    /// Every shelf, each before those that are built from it.
    pub const ALL: [Self; 3] = [Self::Objects, Self::Profiles, Self::SealedProfiles];

    /// Its folder's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Objects => "store",
            Self::Profiles => "profiles",
            Self::SealedProfiles => "sealed",
        }
    }
}

/// The folders beside the shelves.
#[derive(Clone, Copy)]
pub enum Area {
    /// One hard link to each distinct file.
    Files,
    /// Lock files.
    Locks,
    /// Partial downloads.
    Downloads,
    /// Answers that can be worked out again.
    Memo,
    /// The shims and shell start-up files.
    Embedded,
    /// Each project's generations.
    Projects,
    /// Profiles that were given to a terminal session.
    Sessions,
    /// Entries that a file outside the store refers to.
    Keepers,
    /// Scratch space of running builds.
    Scratch,
    /// Tools' caches, by profile.
    Caches,
    /// What the user installed by name, which stays until it is uninstalled.
    Installed,
    /// Files that were found inside entries and are not gpustore's. Nothing deletes them.
    Strays,
    /// What the `@conda` terms of bare specs came to.
    Solutions,
}

impl Area {
    const ALL: [Self; 13] = [
        Self::Solutions,
        Self::Installed,
        Self::Strays,
        Self::Files,
        Self::Locks,
        Self::Downloads,
        Self::Memo,
        Self::Embedded,
        Self::Projects,
        Self::Sessions,
        Self::Keepers,
        Self::Scratch,
        Self::Caches,
    ];

    /// Its folder's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Files => "files",
            Self::Locks => "locks",
            Self::Downloads => "downloads",
            Self::Memo => "memo",
            Self::Embedded => "hooks",
            Self::Projects => "projects",
            Self::Sessions => "sessions",
            Self::Keepers => "keepers",
            Self::Scratch => "scratch",
            Self::Caches => "caches",
            Self::Installed => "installed",
            Self::Strays => "strays",
            Self::Solutions => "solutions",
        }
    }
}

/// One store on disk.
pub struct Store {
    home: PathBuf,
}

impl Store {
    /// Opens the user's store, making it if there is none.
    pub fn open() -> Result<Self> {
        let home = dirs::store().context("there is no home folder to put the store in").hint("set `GPUSTORE_HOME`")?;
        Self::at(&home)
            .with_context(|| format!("cannot open the store at `{}`", home.display()))
            .hint("`GPUSTORE_HOME` puts the store elsewhere")
    }

    /// Opens a store that someone else keeps.
    pub fn existing(home: &Path) -> Result<Self> {
        ensure!(home.join(MARKER).is_file(), "`{}` is not a store", home.display());
        Self::at(home)
    }

    /// Opens the store at `home`, making it if there is none.
    fn at(home: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Marker {
            #[serde(rename = "format")]
            _format: StoreFormat,
        }
        impl Versioned for Marker {
            type Format = StoreFormat;
        }
        let marker = home.join(MARKER);
        if read_versioned::<Marker>(&marker)?.is_none() {
            // The store's files must not mix with somebody else's.
            let ours = Shelf::ALL.map(Shelf::name).into_iter().chain(Area::ALL.map(Area::name));
            let taken = ours.into_iter().find(|name| children(&home.join(name)).is_ok_and(|paths| !paths.is_empty()));
            if let Some(name) = taken.filter(|_| !marker.exists()) {
                anyhow::bail!("it is not a store, and already has a folder `{name}`");
            }
            write_atomic(&marker, format!("format = {}\n", u32::from(StoreFormat::NEWEST)))?;
        }
        let home = fs_err::canonicalize(home)?;
        let usable = home.to_str().is_some_and(|text| !text.contains([':', '\n']));
        ensure!(usable, "its path must be UTF-8 with no `:` or line break, since it goes into `PATH`");
        Ok(Self { home })
    }

    /// The store's own folder.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Whether this user can change it.
    pub fn is_writable(&self) -> bool {
        self.check_writable().is_ok()
    }

    /// Fails, with the cause and the remedy, unless this user can change it.
    pub fn check_writable(&self) -> Result<()> {
        if let Err(errno) = access(&self.home, AccessFlags::W_OK) {
            refuse!("cannot write to the store at `{}`: {}", self.home.display(), errno.desc(); "{USE_AS_SITE}");
        }
        Ok(())
    }

    /// Fails if no program in it can be started. A search of `PATH` would pass over them, and find the host's.
    pub fn check_executable(&self) -> Result<()> {
        if statvfs(&self.home).is_ok_and(|disk| disk.flags().contains(FsFlags::ST_NOEXEC)) {
            refuse!(
                "the store at `{}` is on a file system that is mounted `noexec`, so its programs cannot run", self.home.display();
                "set `GPUSTORE_HOME` to a folder on another one"
            );
        }
        Ok(())
    }

    /// An area's folder; for a read-only store, one in the user's cache folder instead.
    pub fn writable_area(&self, area: Area) -> PathBuf {
        match dirs::cache() {
            Some(cache) if !self.is_writable() => cache.join(area.name()),
            _ => self.area(area),
        }
    }

    /// A shelf's folder.
    pub fn shelf(&self, shelf: Shelf) -> PathBuf {
        self.home.join(shelf.name())
    }

    /// An area's folder, which may not exist yet.
    pub fn area(&self, area: Area) -> PathBuf {
        self.home.join(area.name())
    }

    /// An area's folder, made if need be.
    pub fn make_area(&self, area: Area) -> Result<PathBuf> {
        fs_err::create_dir_all(self.area(area))?;
        Ok(self.area(area))
    }

    /// Where an entry is, or would be.
    pub fn path(&self, shelf: Shelf, id: &Id) -> PathBuf {
        self.shelf(shelf).join(id)
    }

    /// Whether an entry is published.
    pub fn has(&self, shelf: Shelf, id: &Id) -> bool {
        self.path(shelf, id).is_dir()
    }

    /// Every published entry.
    pub fn entries(&self) -> Result<Vec<(Shelf, Id)>> {
        let mut all = Vec::new();
        for shelf in Shelf::ALL {
            all.extend(self.ids(shelf)?.into_iter().map(|id| (shelf, id)));
        }
        Ok(all)
    }

    /// The published entries of a shelf.
    pub fn ids(&self, shelf: Shelf) -> Result<Vec<Id>> {
        Ok(children(&self.shelf(shelf))?.iter().filter_map(|path| file_name(path).parse().ok()).collect())
    }
}
