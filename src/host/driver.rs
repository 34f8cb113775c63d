//! The GPU driver: the one thing that always comes from the host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{PLACES, Platform, find_program, starting_with};
use crate::common::files::file_name;

/// Whether a GPU's control device exists here.
pub fn has_gpu() -> bool {
    ["/dev/nvidiactl", "/dev/dxg", "/dev/kfd"].iter().any(|device| Path::new(device).exists())
}

/// The version of the running NVIDIA kernel module, such as `580.65.06`.
pub fn nvidia_version() -> Option<String> {
    let banner = std::fs::read_to_string("/proc/driver/nvidia/version").ok()?;
    let is_version = |word: &&str| word.contains('.') && word.chars().all(|c| c.is_ascii_digit() || c == '.');
    banner.split_whitespace().find(is_version).map(str::to_owned)
}

/// The folders that may hold the driver or the C library, best first.
pub(super) fn library_folders() -> Vec<PathBuf> {
    let folders = PLACES.library_folders.iter().map(|folder| folder.replace("{{cpu}}", Platform::HOST.cpu()));
    let mut real: Vec<PathBuf> = Vec::new();
    for folder in folders.filter_map(|folder| std::fs::canonicalize(folder).ok()) {
        if !real.contains(&folder) {
            real.push(folder);
        }
    }
    real
}

/// Everything of the driver's that a sandbox needs, and nothing else of the host's.
#[derive(Default)]
pub struct Driver {
    /// Real files, by the names that programs load them by.
    pub libraries: BTreeMap<String, PathBuf>,
    /// Programs such as `nvidia-smi`.
    pub programs: Vec<PathBuf>,
    /// Device nodes, and folders of them.
    pub devices: Vec<PathBuf>,
}

impl Driver {
    /// Looks for the driver in the places that distributions, containers and WSL put it.
    pub fn find() -> Self {
        let path = std::env::var_os("PATH").unwrap_or_default();
        Self {
            libraries: libraries_in(&library_folders(), nvidia_version().as_deref()),
            programs: PLACES.driver_programs.iter().filter_map(|name| find_program(name, &path)).collect(),
            devices: starting_with(Path::new("/dev"), &PLACES.devices),
        }
    }
}

/// The driver's libraries in `folders`. Of two copies, the one that fits the `running` kernel module wins.
pub fn libraries_in(folders: &[PathBuf], running: Option<&str>) -> BTreeMap<String, PathBuf> {
    let fits = |file: &Path| running.is_some_and(|version| file_name(file).ends_with(version));
    let mut libraries = BTreeMap::<String, PathBuf>::new();
    for path in folders.iter().flat_map(|folder| starting_with(folder, &PLACES.driver_libraries)) {
        let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) else { continue };
        let chosen = libraries.entry(file_name(&path)).or_insert_with(|| real.clone());
        if fits(&real) && !fits(chosen) {
            *chosen = real;
        }
    }
    // Triton and others open the unversioned name, which containers often lack.
    if let Some(cuda) = libraries.get("libcuda.so.1").cloned() {
        libraries.insert("libcuda.so".into(), cuda);
    }
    libraries
}
