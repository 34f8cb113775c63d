//! The user's `config.toml`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use super::files::read_versioned;
use super::formats::{ConfigFormat, Versioned};
use super::names::Variable;

/// One value or a list of them.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a string or a list of strings")]
pub enum OneOrMany {
    /// `"a"`
    One(String),
    /// `["a", "b"]`
    Many(Vec<String>),
}

impl OneOrMany {
    /// The values.
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}

/// Settings that belong to a user, not to a project.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// The format's version.
    pub format: ConfigFormat,
    /// Bases for each origin, tried in order.
    pub mirrors: BTreeMap<String, OneOrMany>,
    /// For each server, the variable that holds its bearer token.
    pub tokens: BTreeMap<String, Variable>,
    /// Further folders of manifests.
    pub manifests: Vec<PathBuf>,
    /// Binary caches, tried in order.
    pub caches: Vec<String>,
    /// The public keys whose entries in a cache count.
    pub trusted_keys: Vec<String>,
    /// A store to use before fetching anything, and never to change.
    pub site: Option<PathBuf>,
}

impl Versioned for Config {
    type Format = ConfigFormat;
}

impl Config {
    /// Reads the file; the defaults if there is none.
    pub fn load() -> Result<Self> {
        let Some(folder) = super::dirs::config() else { return Ok(Self::default()) };
        let mut config: Self = read_versioned(&folder.join("config.toml"))?.unwrap_or_default();
        config.manifests = config.manifests.iter().map(|path| folder.join(path)).collect();
        config.site = config.site.map(|path| folder.join(path));
        Ok(config)
    }
}
