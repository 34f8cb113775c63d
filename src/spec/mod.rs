//! What the user asks for: `cuda-11.8+cudnn-8`, architectures and options.

pub mod arch;
pub mod version;

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::common::error::Hint;
use crate::common::names::Name;
use crate::common::vendors::VENDORS;
use crate::common::{is_default, serde_as_text};
use arch::Archs;
use version::Version;

/// The term that stands for whatever fits the installed PyTorch.
pub const AUTO: &str = "auto";

/// One `name[-version][@edition][:components]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    /// The package.
    pub name: Name,
    /// The leading fields of its version.
    pub version: Option<Version>,
    /// Who packaged it.
    pub edition: Option<Name>,
    /// The parts wanted; empty for the usual ones.
    pub components: BTreeSet<Name>,
}

impl Term {
    /// A term that names a package and nothing else.
    pub fn bare(name: Name) -> Self {
        Self { name, version: None, edition: None, components: BTreeSet::new() }
    }

    /// Reads digits at the end of the name as the version: `cudnn8`, `cuda11.8`, `cu118`.
    pub fn with_version_split(&self) -> Option<Self> {
        let name = self.name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let digits = &self.name[name.len()..];
        if digits.is_empty() {
            return None;
        }
        let version = match VENDORS.short_names.get(name) {
            Some(_) if digits.len() == 3 && !digits.contains('.') => format!("{}.{}", &digits[..2], &digits[2..]),
            _ => digits.to_owned(),
        };
        let name = VENDORS.short_names.get(name).map_or(name, String::as_str).parse().ok()?;
        let version = version.parse().ok()?;

        self.version.is_none().then(|| Self { name, version: Some(version), ..self.clone() })
    }
}

impl FromStr for Term {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text: String = text.to_lowercase().split_whitespace().collect();
        ensure!(!text.is_empty(), "a term is empty");
        let (text, components) = match text.split_once(':') {
            Some((text, list)) => (text, list.split(',').map(str::parse).collect::<Result<_>>()?),
            None => (text.as_str(), BTreeSet::new()),
        };
        let (text, edition) = match text.split_once('@') {
            Some((text, edition)) => (text, Some(edition.parse()?)),
            None => (text, None),
        };
        let dash =
            text.match_indices(['-', '=']).find(|(at, _)| text[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
        let (name, version) = match dash {
            Some((at, _)) => (text[..at].trim_end_matches('='), Some(text[at + 1..].parse()?)),
            None => (text, None),
        };
        let term = Self { name: name.parse()?, version, edition, components };
        // Only the catalog can tell `cudnn8` from `bzip2`; these two forms need no catalog.
        let has_short_name = |split: &Self| VENDORS.short_names.values().any(|name| **name == *split.name);
        let split = term.with_version_split().filter(|split| term.name.contains('.') || has_short_name(split));
        Ok(split.unwrap_or(term))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)?;
        if let Some(version) = &self.version {
            write!(f, "-{version}")?;
        }
        if let Some(edition) = &self.edition {
            write!(f, "@{edition}")?;
        }
        for (index, component) in self.components.iter().enumerate() {
            write!(f, "{}{component}", if index == 0 { ':' } else { ',' })?;
        }
        Ok(())
    }
}

serde_as_text!(Term);

/// Terms joined by `+`. They print in the order typed, which means nothing else.
#[derive(Clone, Debug)]
pub struct Spec(Vec<Term>);

impl Spec {
    const MAX_TERMS: usize = 64;

    /// Joins terms, of which no two may differ about one package.
    pub fn new(terms: impl IntoIterator<Item = Term>) -> Result<Self> {
        let mut distinct: Vec<Term> = Vec::new();
        for term in terms {
            match distinct.iter().find(|other| other.name == term.name) {
                Some(other) => ensure!(*other == term, "`{other}` and `{term}` cannot be in one profile"),
                None => distinct.push(term),
            }
            ensure!(distinct.len() <= Self::MAX_TERMS, "a spec may have at most {} terms", Self::MAX_TERMS);
        }
        ensure!(!distinct.is_empty(), "a spec needs at least one package");
        Ok(Self(distinct))
    }

    /// The terms, in the order typed.
    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    /// The same spec with its terms in order of name.
    #[must_use]
    pub fn sorted(&self) -> Self {
        let mut terms = self.0.clone();
        terms.sort_by(|a, b| a.name.cmp(&b.name));
        Self(terms)
    }

    /// The same spec with `term` added, or in place of the term for its package.
    #[must_use]
    pub fn with(&self, term: Term) -> Self {
        let mut terms = self.0.clone();
        match terms.iter_mut().find(|other| other.name == term.name) {
            Some(other) => *other = term,
            None => terms.push(term),
        }
        Self(terms)
    }
}

impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        self.sorted().0 == other.sorted().0
    }
}

impl FromStr for Spec {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let terms = text.split('+').map(str::parse).collect::<Result<Vec<Term>>>();
        Self::new(
            terms.with_context(|| format!("cannot read the spec `{}`", text.escape_debug())).hint(
                "write `name[-version][@edition][:components]` and join terms with `+`, as in `cuda-11.8+cudnn-8`",
            )?,
        )
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().map(Term::to_string).collect::<Vec<_>>().join("+"))
    }
}

serde_as_text!(Spec);

/// Everything that decides which packages a profile gets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// The packages.
    pub spec: Spec,
    /// The GPUs that every package must support.
    #[serde(default, skip_serializing_if = "is_default")]
    pub arch: Archs,
    /// Whether to leave out the large run-time libraries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slim: bool,
    /// The oldest driver that must be able to run the result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub driver: Option<Version>,
    /// The text of a Python requirements file. A lock holds it once, in the package that it makes.
    #[serde(skip)]
    pub requirements: Option<String>,
}

impl From<Spec> for Request {
    fn from(spec: Spec) -> Self {
        Self { spec, arch: Archs::default(), slim: false, driver: None, requirements: None }
    }
}
