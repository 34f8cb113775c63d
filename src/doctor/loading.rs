//! Follows the loader's search for a binary's libraries, without running anything.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::activate::{Activation, FALLBACK, Gpu, LIBRARIES, Settings};
use crate::host::driver::library_folders;
use crate::host::elf::Elf;
use crate::profile::View;
use crate::profile::summary::Summary;
use crate::store::{Area, Store};

/// Where libraries are sought, besides along a binary's own search paths.
pub struct Folders {
    /// Those that rank above a RUNPATH, as `LD_LIBRARY_PATH` does.
    pub users: Vec<PathBuf>,
    /// The profile's and the host's, in order.
    pub others: Vec<PathBuf>,
}

impl Folders {
    /// Those of this shell, with the profile of `summary` over it.
    pub fn of(store: &Store, summary: Option<&Summary>) -> Result<Self> {
        let settings = &Settings::default();
        let activation = summary.map(|summary| Activation { store, profile_store: store, summary, settings });
        let cache = store.writable_area(Area::Caches);
        let changes = activation.map(|it| it.over_any_host(&cache, Gpu::Here)).transpose()?.unwrap_or_default();
        let listed = |name: &str| -> Vec<PathBuf> {
            let inherited = std::env::var_os(name).unwrap_or_default();
            let added = changes.paths.get(name).into_iter().flatten().map(PathBuf::from);
            added.chain(std::env::split_paths(&inherited).filter(|it| it.is_absolute())).collect()
        };
        let mut others = [listed(LIBRARIES), library_folders(), listed(FALLBACK)].concat();
        // The profile may have been built for sealed use only.
        others.extend(summary.map(|summary| store.path(View::SEALED.shelf(), &summary.id).join("toolkit/lib")));
        Ok(Self { users: listed("LD_LIBRARY_PATH"), others })
    }
}

/// What would stop the binaries from starting.
#[derive(Default)]
pub struct Obstacles {
    /// The libraries that are nowhere.
    pub missing: BTreeSet<String>,
    /// The libraries that are too old, each with the symbol versions that it lacks.
    pub too_old: BTreeMap<PathBuf, BTreeSet<String>>,
}

/// A binary that is being examined.
pub struct Binary {
    /// Its file name.
    pub name: String,
    /// What it holds.
    pub elf: Elf,
}

struct Library {
    path: PathBuf,
    elf: Elf,
}

/// A library that is needed, and the search paths of what needs it.
struct Request {
    name: String,
    rpath: Vec<PathBuf>,
    runpath: Vec<PathBuf>,
}

/// What `elf`, which lies in `origin`, asks for. `inherited` is the RPATH of whatever loaded it.
fn requests(elf: &Elf, origin: &Path, inherited: &[PathBuf]) -> Vec<Request> {
    let origin = origin.to_string_lossy();
    let expand = |entry: &String| PathBuf::from(entry.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &origin));
    let rpath: Vec<PathBuf> = elf.rpath.iter().map(expand).chain(inherited.iter().cloned()).collect();
    let runpath: Vec<PathBuf> = elf.runpath.iter().map(expand).collect();
    elf.needed
        .iter()
        .map(|name| Request { name: name.clone(), rpath: rpath.clone(), runpath: runpath.clone() })
        .collect()
}

fn find(request: &Request, folders: &Folders) -> Option<Library> {
    let rpath = request.rpath.iter().filter(|_| request.runpath.is_empty());
    rpath.chain(&folders.users).chain(&request.runpath).chain(&folders.others).find_map(|folder| {
        let path = folder.join(&request.name);
        let file = std::fs::File::open(Some(&path).filter(|path| path.is_file())?).ok()?;
        Some(Library { elf: Elf::read_needs(file).ok()??, path })
    })
}

/// Loads `binaries`, which lie in `origin` and may need each other, in thought.
pub fn obstacles(binaries: &[Binary], origin: &Path, folders: &Folders) -> Obstacles {
    let own: BTreeSet<&String> = binaries.iter().flat_map(|it| it.elf.soname.iter().chain([&it.name])).collect();
    let mut open: VecDeque<Request> = binaries.iter().flat_map(|it| requests(&it.elf, origin, &[])).collect();
    let mut loaded: BTreeMap<String, Library> = BTreeMap::new();
    let mut obstacles = Obstacles::default();
    while let Some(request) = open.pop_front() {
        if own.contains(&request.name) || loaded.contains_key(&request.name) {
            continue;
        }
        match find(&request, folders) {
            Some(library) => {
                open.extend(requests(&library.elf, &library.path.with_file_name(""), &request.rpath));
                obstacles.missing.remove(&request.name);
                loaded.insert(request.name, library);
            }
            None => drop(obstacles.missing.insert(request.name)),
        }
    }
    let all = binaries.iter().map(|binary| &binary.elf).chain(loaded.values().map(|library| &library.elf));
    for need in all.flat_map(|elf| &elf.needed_versions) {
        // The loader lets a library with no versions at all pass.
        if let Some(Library { path, elf }) = loaded.get(&need.library)
            && !elf.versions.is_empty()
            && !elf.versions.contains(&need.name)
        {
            obstacles.too_old.entry(path.clone()).or_default().insert(need.name.clone());
        }
    }
    obstacles
}
