//! The host's C and C++ libraries.

use std::ffi::CStr;
use std::path::{Path, PathBuf};

use super::{PLACES, Platform, driver::library_folders, starting_with};
use crate::common::files::file_name;

/// The host's loader, glibc, and the few libraries that its `/bin/sh` and `env` need.
pub fn files() -> Vec<PathBuf> {
    library_folders().iter().flat_map(|folder| starting_with(folder, &PLACES.system_libraries)).collect()
}

/// The name of the C++ run-time library.
pub const CXX_RUNTIME: &str = "libstdc++.so.6";

/// The host's own file of the library `name`, if it has one in the usual places.
fn find(name: &str) -> Option<PathBuf> {
    let folders = PLACES.libc_folders.iter().map(|folder| folder.replace("{{cpu}}", Platform::HOST.cpu()));
    folders.map(|folder| Path::new(&folder).join(name)).find(|file| file.exists())
}

/// Whether the host has what it takes to compile and link against its own C library.
pub fn can_be_built_against() -> bool {
    PLACES.libc_header.exists() && find("crt1.o").is_some()
}

/// Whether the host can run 32-bit programs.
pub fn has_32_bit_loader() -> bool {
    PLACES.loader_32.exists()
}

/// The numbers in a version or a library's name.
fn numbers(text: &str) -> Vec<u32> {
    text.split('.').filter_map(|field| field.parse().ok()).collect()
}

/// Whether the C++ library in `folder` is a later release than the host's. Each is a link to a name with its version.
pub fn has_older_cxx_runtime_than(folder: &Path) -> bool {
    let release = |link: PathBuf| Some(numbers(&file_name(&link.read_link().ok()?)));
    release(folder.join(CXX_RUNTIME)) > find(CXX_RUNTIME).and_then(release)
}

/// Whether `LD_AUDIT` corrupts calls here. On Arm, glibc's trampoline lost the register of a returned struct until 2.35.
pub fn has_broken_audit() -> bool {
    // SAFETY: the call returns a static C string.
    let version = || unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    Platform::HOST == Platform::Aarch64 && numbers(&version()) < vec![2, 35]
}
