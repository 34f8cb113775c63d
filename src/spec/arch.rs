//! GPU architectures, read in any common spelling and written in each build system's own.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::common::error::refuse;
use crate::common::serde_as_text;

/// One target to compile for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arch {
    /// An NVIDIA compute capability.
    Sm {
        /// The capability times ten: 86 for 8.6.
        number: u16,
        /// `a` or `f`, for features of one chip or one family.
        suffix: Option<char>,
        /// Whether to embed PTX too, which later GPUs can compile.
        ptx: bool,
    },
    /// An AMD target such as `gfx90a`, with any features: `gfx90a:xnack+`.
    Gfx(String),
}

impl Arch {
    /// The processor alone, without `+PTX` or target features.
    #[must_use]
    pub fn processor(&self) -> Self {
        match self {
            Self::Sm { number, suffix, .. } => Self::Sm { number: *number, suffix: *suffix, ptx: false },
            Self::Gfx(target) => Self::Gfx(target.split(':').next().unwrap_or(target).to_owned()),
        }
    }

    fn parse_sm(text: &str) -> Option<Self> {
        let (text, ptx) = text.strip_suffix("+ptx").map_or((text, false), |text| (text, true));
        let text = text.trim_start_matches("sm").trim_start_matches(['_', '-']);
        let suffix = text.chars().last().filter(|c| matches!(c, 'a' | 'f'));
        let text = &text[..text.len() - usize::from(suffix.is_some())];
        let digits = match text.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
            Some(_) => return None,
            None => text.to_owned(),
        };
        // Below 30, `12` could be a mistyped 12.0.
        let number = digits.parse().ok().filter(|number| (30..1000).contains(number))?;
        Some(Self::Sm { number, suffix, ptx })
    }

    fn parse_card(text: &str) -> Option<Self> {
        let cards: BTreeMap<String, String> =
            toml::from_str(include_str!("../../manifests/data/cards.toml")).expect("cards.toml is valid");
        let (card, ptx) = text.split_at(text.find('+').unwrap_or(text.len()));
        format!("{}{ptx}", cards.get(&card.replace(['-', '_'], ""))?).parse().ok()
    }

    fn spell(&self, style: Style) -> String {
        let Self::Sm { number, suffix, ptx } = self else { return self.to_string() };
        let suffix = suffix.map(String::from).unwrap_or_default();
        match style {
            Style::Cmake => format!("{number}{suffix}{}", if *ptx { "" } else { "-real" }),
            Style::Torch => self.to_string(),
            Style::Number | Style::Commas | Style::Oldest => number.to_string(),
        }
    }
}

fn squeezed(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect()
}

impl FromStr for Arch {
    type Err = anyhow::Error;

    fn from_str(typed: &str) -> Result<Self> {
        let text = squeezed(typed);
        let target =
            |rest: &str| rest.len() >= 3 && rest.chars().all(|c| c.is_ascii_alphanumeric() || ":+-".contains(c));
        if text.strip_prefix("gfx").is_some_and(target) {
            return Ok(Self::Gfx(text));
        }
        match Self::parse_sm(&text).or_else(|| Self::parse_card(&text)) {
            Some(arch) => Ok(arch),
            None => refuse!(
                "`{}` is not a GPU architecture", typed.escape_debug();
                "write one like `8.0`, `sm_80`, `9.0a`, `9.0+PTX`, `gfx90a` or `h100`"
            ),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gfx(target) => f.write_str(target),
            Self::Sm { number, suffix, ptx } => {
                let suffix = suffix.map(String::from).unwrap_or_default();
                write!(f, "{}.{}{suffix}{}", number / 10, number % 10, if *ptx { "+PTX" } else { "" })
            }
        }
    }
}

serde_as_text!(Arch);

/// How a build system spells NVIDIA architectures. All spell AMD's alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    /// `80-real;90`
    Cmake,
    /// `8.0;9.0+PTX`
    Torch,
    /// `80;90`
    Number,
    /// `80,90` or `gfx90a,gfx942`
    Commas,
    /// `80`, for a reader that takes only one
    Oldest,
}

/// A set of targets, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Archs(BTreeSet<Arch>);

impl Archs {
    /// Whether no target is named.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `arch` is one of them.
    pub fn contains(&self, arch: &Arch) -> bool {
        self.0.contains(arch)
    }

    /// The targets.
    pub fn iter(&self) -> impl Iterator<Item = &Arch> {
        self.0.iter()
    }

    /// The list as a reader that knows only the targets `known` can take it. One that none of those runs on is left out.
    #[must_use]
    pub fn nearest_in(&self, known: &Self) -> Self {
        let nearest = |arch: &Arch| {
            let Arch::Sm { number, suffix, ptx } = *arch else {
                return known.contains(&arch.processor()).then(|| arch.clone());
            };
            // Machine code runs on later chips of its own major version, unless it has a suffix.
            let older = (number / 10 * 10..=number).rev().map(|number| (number, None));
            let mut candidates = [(number, suffix)].into_iter().chain(older);
            let (number, suffix) =
                candidates.find(|&(number, suffix)| known.contains(&Arch::Sm { number, suffix, ptx: false }))?;
            Some(Arch::Sm { number, suffix, ptx })
        };
        Self(self.iter().filter_map(nearest).collect())
    }

    /// The list as a variable's value.
    pub fn spell(&self, style: Style) -> String {
        let mut items: Vec<String> = self.iter().map(|arch| arch.spell(style)).collect();
        items.dedup();
        if style == Style::Oldest {
            items.truncate(1);
        }
        items.join(if style == Style::Commas { "," } else { ";" })
    }
}

impl FromStr for Archs {
    type Err = anyhow::Error;

    /// Reads a list separated by commas, semicolons or spaces. A lone `+PTX` belongs to the item before it.
    fn from_str(text: &str) -> Result<Self> {
        let mut items: Vec<String> = Vec::new();
        for part in text.split([',', ';']).map(str::trim).filter(|part| !part.is_empty()) {
            let is_card = part.starts_with(char::is_alphabetic)
                && part.contains(' ')
                && Arch::parse_card(&squeezed(part)).is_some();
            let words = if is_card { vec![part] } else { part.split_whitespace().collect() };
            for word in words {
                match items.last_mut() {
                    Some(last) if word.eq_ignore_ascii_case("+ptx") => last.push_str(word),
                    _ => items.push(word.to_owned()),
                }
            }
        }
        let all: BTreeSet<Arch> = items.iter().map(|item| item.parse()).collect::<Result<_>>()?;
        let covered = |arch: &Arch| match *arch {
            Arch::Sm { number, suffix, ptx } => !ptx && all.contains(&Arch::Sm { number, suffix, ptx: true }),
            Arch::Gfx(_) => false,
        };
        Ok(Self(all.iter().filter(|arch| !covered(arch)).cloned().collect()))
    }
}

impl<'de> Deserialize<'de> for Archs {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        fn text(value: &toml::Value) -> String {
            match value {
                toml::Value::String(text) => text.clone(),
                toml::Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
                other => other.to_string(),
            }
        }
        let list = text(&toml::Value::deserialize(deserializer)?).parse();
        list.map_err(|error| serde::de::Error::custom(crate::common::error::one_line(&error)))
    }
}
