//! The user's folders, by the XDG rules.

use std::path::PathBuf;

/// A variable's value as a path; an empty one counts as unset.
pub fn from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn xdg(name: &str, default: &str) -> Option<PathBuf> {
    let base = from_env(name).or_else(|| Some(std::env::home_dir()?.join(default)))?;
    Some(base.join("gpustore"))
}

/// Where the store is.
pub fn store() -> Option<PathBuf> {
    from_env("GPUSTORE_HOME").or_else(|| xdg("XDG_DATA_HOME", ".local/share"))
}

/// Where what a read-only store cannot hold is kept.
pub fn cache() -> Option<PathBuf> {
    xdg("XDG_CACHE_HOME", ".cache")
}

/// Where `config.toml` and the user's own manifests are.
pub fn config() -> Option<PathBuf> {
    xdg("XDG_CONFIG_HOME", ".config")
}
