//! The host's C library, which a confined build runs on.

use std::path::PathBuf;

use super::{PLACES, driver::library_folders, starting_with};

/// The host's loader, glibc, and the few libraries that its `/bin/sh` and `env` need.
pub fn files() -> Vec<PathBuf> {
    library_folders().iter().flat_map(|folder| starting_with(folder, &PLACES.system_libraries)).collect()
}
