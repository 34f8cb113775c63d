//! The loader hooks and start-up files that the binary carries, written out on first use.
//!
//! Their bytes depend on the Rust compiler, so they stay out of profiles and their hashes.

use std::path::PathBuf;

use anyhow::Result;

use crate::common::files::write_atomic;
use crate::store::{Area, Store};

/// Ranks run-time libraries.
pub const LOADER: &str = "libgpustore-loader.so";
/// Makes nvcc reproducible.
pub const NVCC: &str = "libgpustore-nvcc.so";
/// Keeps build paths out of CMake's RPATHs.
pub const CMAKE: &str = "reproducible.cmake";

/// Every file, by name. The loader hook comes last, so that it stands for the whole set.
pub const FILES: [(&str, &[u8]); 7] = [
    ("bashrc", include_bytes!("../../hooks/shell/bashrc")),
    (".zshenv", include_bytes!("../../hooks/shell/zshenv")),
    (".zshrc", include_bytes!("../../hooks/shell/zshrc")),
    ("init.fish", include_bytes!("../../hooks/shell/init.fish")),
    (CMAKE, include_bytes!("../../hooks/shell/reproducible.cmake")),
    (NVCC, include_bytes!(concat!(env!("OUT_DIR"), "/nvcc.so"))),
    (LOADER, include_bytes!(concat!(env!("OUT_DIR"), "/loader.so"))),
];

/// The folder that holds this binary's hooks.
pub fn folder(store: &Store) -> Result<PathBuf> {
    let folder = store.area(Area::Hooks).join(env!("GPUSTORE_HOOKS_DIGEST"));
    if !folder.join(LOADER).exists() {
        FILES.iter().try_for_each(|(name, bytes)| write_atomic(&folder.join(name), bytes))?;
    }
    Ok(folder)
}
