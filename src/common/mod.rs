//! Small types and helpers that every stage uses.

pub mod config;
pub mod dirs;
pub mod error;
pub mod files;
pub mod formats;
pub mod names;
pub mod report;
pub mod toml_out;
pub mod urls;
pub mod vendors;

use std::sync::LazyLock;

/// Implements serde for a type through its `FromStr` and `Display`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?
                    .parse()
                    .map_err(|error| serde::de::Error::custom($crate::common::error::one_line(&error)))
            }
        }
    };
}
pub(crate) use serde_as_text;

/// For `skip_serializing_if`: empty fields stay out of locks and hashes, so adding one changes neither.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Replaces each `{{name}}` that `lookup` knows. Others stay, for a later stage to fill.
pub fn fill(template: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    let mut filled = String::with_capacity(template.len());
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("{{") {
        let Some((name, after)) = after.split_once("}}") else { break };
        filled.push_str(before);
        filled.push_str(&lookup(name).unwrap_or_else(|| format!("{{{{{name}}}}}")));
        rest = after;
    }
    filled + rest
}

/// The first few of `items`, and how many more there are.
pub fn first_few(items: &[impl ToString]) -> String {
    const SHOWN: usize = 3;
    let shown = commas(items.iter().take(SHOWN).map(|item| format!("`{}`", item.to_string())));
    if items.len() > SHOWN { format!("{shown} and {} more", items.len() - SHOWN) } else { shown }
}

/// Joins items for a message: `a, b, c`.
pub fn commas(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// `1 file` or `2 files`.
pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Compiles path patterns, in which `*` stays within one folder and `**` crosses folders.
pub fn globs<'a>(patterns: impl IntoIterator<Item = &'a String>) -> anyhow::Result<globset::GlobSet> {
    let mut set = globset::GlobSetBuilder::new();
    for pattern in patterns {
        set.add(globset::GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build()?);
    }
    Ok(set.build()?)
}

/// The cores this process may use, with cgroup quotas counted.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}
