//! The shims and scripts that the binary carries, written out on first use.
//!
//! Their bytes depend on the Rust compiler, so they stay out of profiles and their hashes.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::common::files::{SPARE, file_name, write_atomic};
use crate::store::{Area, Store};

/// Ranks run-time libraries.
pub const LOADER: &str = "libgpustore-loader.so";
/// Makes nvcc reproducible, in a sandbox.
pub const SANDBOX: &str = "libgpustore-sandbox.so";
/// Keeps build paths out of CMake's RPATHs.
pub const CMAKE: &str = "reproducible.cmake";

/// Stops a build in a folder that was made with another toolchain. Both shims run it.
pub const CHECK: &str = "check-build-folder";
/// The digest of the sources of all these files, which is the same whatever compiled them.
pub const SOURCES_DIGEST: &str = env!("GPUSTORE_EMBEDDED_SOURCES_DIGEST");

const LOADER_BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/loader.so"));

/// Every file, by name. The loader shim comes last, so that it stands for the whole set.
pub const FILES: [(&str, &[u8]); 8] = [
    (CHECK, include_bytes!("../../embedded/shell/check-build-folder")),
    ("bashrc", include_bytes!("../../embedded/shell/bashrc")),
    (".zshenv", include_bytes!("../../embedded/shell/zshenv")),
    (".zshrc", include_bytes!("../../embedded/shell/zshrc")),
    ("init.fish", include_bytes!("../../embedded/shell/init.fish")),
    (CMAKE, include_bytes!("../../embedded/shell/reproducible.cmake")),
    (SANDBOX, include_bytes!(concat!(env!("OUT_DIR"), "/sandbox.so"))),
    (LOADER, LOADER_BYTES),
];

/// Whether some release writes a file at `path`, which counts from its folder.
pub fn is_own_file(path: &Path) -> bool {
    let name = file_name(path);
    name.starts_with("libgpustore-") || name.starts_with(SPARE) || FILES.iter().any(|(own, _)| path == Path::new(own))
}

/// The folder that holds this binary's files.
pub fn folder(store: &Store) -> Result<PathBuf> {
    const DIGEST: &str = env!("GPUSTORE_EMBEDDED_DIGEST");
    let is_whole = |folder: &PathBuf| folder.join(LOADER).exists();
    let stored = store.area(Area::Embedded).join(DIGEST);
    if is_whole(&stored) {
        return Ok(stored);
    }
    let folder = store.writable_area(Area::Embedded).join(DIGEST);
    if !is_whole(&folder) {
        // What x86 loaders put in the place of `$PLATFORM`.
        for platform in ["x86_64", "haswell", "xeon_phi"] {
            write_atomic(&folder.join(platform).join(LOADER), LOADER_BYTES)?;
        }
        for platform in ["i586", "i686"] {
            write_atomic(&folder.join(platform).join(LOADER), super::idle_shim::bytes())?;
        }
        FILES.iter().try_for_each(|(name, bytes)| write_atomic(&folder.join(name), bytes))?;
    }
    Ok(folder)
}
