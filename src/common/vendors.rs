//! The table in `manifests/data/vendors.toml`, which explains each key.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

/// What gpustore knows of the GPU vendors, apart from any one release.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Vendors {
    /// Variables that name a toolkit's root.
    pub root_variables: Vec<String>,
    /// Paths of a toolkit's compiler.
    pub compilers: Vec<String>,
    /// Folders that only a toolkit's root has.
    pub root_marks: Vec<String>,
    /// The folder of a toolkit that holds a driver.
    pub driver_folder: String,
    /// Variables that choose among a machine's GPUs.
    pub device_variables: Vec<String>,
    /// Words in the models of cards that a forward-compatible driver refuses.
    pub consumer_cards: Vec<String>,
    /// Packages by their short names.
    pub short_names: BTreeMap<String, String>,
}

/// The embedded table.
pub static VENDORS: LazyLock<Vendors> =
    LazyLock::new(|| toml::from_str(include_str!("../../manifests/data/vendors.toml")).expect("vendors.toml is valid"));
