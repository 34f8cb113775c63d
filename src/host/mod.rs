//! What this machine has: its processor, GPU driver, C library and room for jobs.

pub mod descriptors;
pub mod driver;
pub mod elf;
pub mod jobs;
pub mod libc;
pub mod torch;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// An operating system and processor that toolchains are built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
pub enum Platform {
    /// Intel and AMD processors.
    #[serde(rename = "linux-x86_64")]
    #[value(name = "linux-x86_64")]
    X86_64,
    /// Arm servers.
    #[serde(rename = "linux-aarch64")]
    #[value(name = "linux-aarch64")]
    Aarch64,
}

impl Platform {
    /// The platform this binary runs on.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// The processor as GNU tools name it.
    pub fn cpu(self) -> &'static str {
        self.pick("x86_64", "aarch64")
    }

    /// The processor as NVIDIA names it.
    pub fn nvidia(self) -> &'static str {
        self.pick("x86_64", "sbsa")
    }

    /// The platform as conda names it.
    pub fn conda(self) -> &'static str {
        self.pick("linux-64", "linux-aarch64")
    }

    /// The processor as Debian and container images name it.
    pub fn debian(self) -> &'static str {
        self.pick("amd64", "arm64")
    }

    fn pick(self, x86_64: &'static str, aarch64: &'static str) -> &'static str {
        match self {
            Self::X86_64 => x86_64,
            Self::Aarch64 => aarch64,
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "linux-{}", self.cpu())
    }
}

/// Where Linux distributions keep the files that a sandbox may need; see `manifests/data/host.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Places {
    library_folders: Vec<String>,
    libc_folders: Vec<String>,
    libc_header: PathBuf,
    loader_32: PathBuf,
    driver_libraries: Vec<String>,
    driver_programs: Vec<String>,
    devices: Vec<String>,
    /// Folders that drivers read besides their libraries and devices.
    pub driver_folders: Vec<PathBuf>,
    system_libraries: Vec<String>,
    /// What a confined build may read, because programs name it by absolute path.
    pub confined_reads: Vec<PathBuf>,
    /// The harmless devices that every build gets.
    pub plain_devices: Vec<PathBuf>,
    /// Files that name resolution reads.
    pub resolver_files: Vec<PathBuf>,
    /// Bundles of trusted certificates, in order of preference.
    pub certificates: Vec<PathBuf>,
    /// Variables that clients read the bundle's path from.
    pub certificate_variables: Vec<String>,
    /// Variables that hold proxy settings.
    pub proxy_variables: Vec<String>,
}

/// The embedded table of places.
pub static PLACES: LazyLock<Places> =
    LazyLock::new(|| toml::from_str(include_str!("../../manifests/data/host.toml")).expect("host.toml is valid"));

/// The entries of `folder` whose names start with one of `stems`.
fn starting_with(folder: &Path, stems: &[String]) -> Vec<PathBuf> {
    let mut paths = crate::common::files::children(folder).unwrap_or_default();
    paths.retain(|path| {
        let name = crate::common::files::file_name(path);
        stems.iter().any(|stem| name.starts_with(stem))
    });
    paths
}

/// The first executable called `name` in a `PATH`-style list.
pub fn find_program(name: &str, path: impl AsRef<std::ffi::OsStr>) -> Option<PathBuf> {
    let runnable = |file: &PathBuf| file.is_file() && nix::unistd::access(file, nix::unistd::AccessFlags::X_OK).is_ok();
    std::env::split_paths(&path).map(|folder| folder.join(name)).find(runnable)
}
