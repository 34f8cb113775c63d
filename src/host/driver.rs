//! The GPU driver: the one thing that always comes from the host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{PLACES, Platform, find_program, starting_with};
use crate::common::files::{children, file_name};

/// Whether a GPU's control device exists here.
pub fn has_gpu() -> bool {
    ["/dev/nvidiactl", "/dev/dxg", "/dev/kfd"].iter().any(|device| Path::new(device).exists())
}

/// The version of the running NVIDIA kernel module, such as `580.65.06`.
pub fn nvidia_version() -> Option<String> {
    // Containers may show either.
    let files = ["/sys/module/nvidia/version", "/proc/driver/nvidia/version"];
    let banner = files.into_iter().find_map(|file| std::fs::read_to_string(file).ok())?;
    let is_version = |word: &&str| word.contains('.') && word.chars().all(|c| c.is_ascii_digit() || c == '.');
    banner.split_whitespace().find(is_version).map(str::to_owned)
}

/// The models of the NVIDIA GPUs here.
pub fn nvidia_gpus() -> Vec<String> {
    let model = |gpu: &PathBuf| {
        let text = std::fs::read_to_string(gpu.join("information")).ok()?;
        text.lines().find_map(|line| Some(line.strip_prefix("Model:")?.trim().to_owned()))
    };
    children("/proc/driver/nvidia/gpus".as_ref()).unwrap_or_default().iter().filter_map(model).collect()
}

/// The targets of the AMD GPUs here, such as `gfx90a`.
pub fn amd_gpus() -> Vec<String> {
    let target = |node: &PathBuf| {
        let text = std::fs::read_to_string(node.join("properties")).ok()?;
        let number: u32 = text.lines().find_map(|line| line.strip_prefix("gfx_target_version ")?.parse().ok())?;
        (number != 0).then(|| format!("gfx{}{:x}{:x}", number / 10000, number / 100 % 100, number % 100))
    };
    children("/sys/class/kfd/kfd/topology/nodes".as_ref()).unwrap_or_default().iter().filter_map(target).collect()
}

/// The folders that may hold the driver or the C library, best first.
pub fn library_folders() -> Vec<PathBuf> {
    let folders = PLACES.library_folders.iter().map(|folder| folder.replace("{{cpu}}", Platform::HOST.cpu()));
    let mut real: Vec<PathBuf> = Vec::new();
    for folder in folders.filter_map(|folder| std::fs::canonicalize(folder).ok()) {
        if !real.contains(&folder) {
            real.push(folder);
        }
    }
    real
}

/// Whether the library `name` comes with the driver.
pub fn is_driver_library(name: &str) -> bool {
    PLACES.driver_libraries.iter().any(|stem| name.starts_with(stem))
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
    ///
    /// Libraries in the folder `newer` take the place of the host's.
    pub fn find(newer: Option<PathBuf>) -> Self {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut libraries = libraries_in(&library_folders(), nvidia_version().as_deref());
        libraries.extend(libraries_in(&Vec::from_iter(newer), None));
        Self {
            libraries,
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
