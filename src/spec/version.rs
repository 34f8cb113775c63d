//! Versions and ranges of them, ordered as conda orders them.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use rattler_conda_types::{ParseStrictness, VersionSpec};

use crate::common::serde_as_text;

/// A dotted version such as `11.8.0`.
#[derive(Clone, Debug)]
pub struct Version {
    text: String,
    order: rattler_conda_types::Version,
}

impl Version {
    /// Whether `prefix` gives this version's leading fields: `11` starts `11.8`, and `1` does not.
    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.order.starts_with(&prefix.order)
    }

    /// Whether it is `floor` or later. A branch such as `525` stands for any driver in it.
    pub fn is_at_least(&self, floor: &Self) -> bool {
        self >= floor || floor.starts_with(self)
    }

    /// The first `count` fields, as text.
    pub fn fields(&self, count: usize) -> &str {
        self.text.match_indices('.').nth(count - 1).map_or(&self.text, |(end, _)| &self.text[..end])
    }

    /// The major and minor version, which is how people name a release.
    #[must_use]
    pub fn series(&self) -> Self {
        self.fields(2).parse().unwrap_or_else(|_| self.clone())
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        // As prefixes, `12` and `12.0` mean different things.
        self.order.cmp(&other.order).then_with(|| self.text.len().cmp(&other.text.len()))
    }
}

impl FromStr for Version {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let field = |field: &str| !field.is_empty() && field.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        ensure!(
            text.len() <= 40 && text.starts_with(|c: char| c.is_ascii_digit()) && text.split('.').all(field),
            "`{}` is not a version such as `11.8`",
            text.escape_debug()
        );
        Ok(Self { text: text.to_owned(), order: text.parse()? })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

serde_as_text!(Version);

/// A set of versions: `*`, `12.*`, `>=6,<12`, or a bare prefix such as `11.8`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    text: String,
    spec: VersionSpec,
}

impl Range {
    /// Whether `version` is in the set.
    pub fn contains(&self, version: &Version) -> bool {
        self.spec.matches(&version.order)
    }
}

impl FromStr for Range {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(text.len() <= 200, "a version range may have at most 200 characters");
        let conda = if text.parse::<Version>().is_ok() { format!("{text}.*") } else { text.to_owned() };
        Ok(Self { text: text.to_owned(), spec: VersionSpec::from_str(&conda, ParseStrictness::Lenient)? })
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

serde_as_text!(Range);
