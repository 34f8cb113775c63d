//! Pinned archives, and which of their files go where.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::common::names::RelPath;
use crate::common::{is_default, serde_as_text};

/// A publisher of packages. Its address is the user's to choose, so no manifest or lock holds one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A conda server that has conda-forge.
    Conda,
    /// NVIDIA's redistributable archives.
    Nvidia,
    /// AMD's package repository.
    Amd,
    /// A Debian archive.
    Debian,
}

impl Origin {
    /// Every origin, in the order in which editions are preferred.
    pub const ALL: [Self; 4] = [Self::Conda, Self::Nvidia, Self::Amd, Self::Debian];

    /// Its name in manifests, mirrors and specs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Conda => "conda",
            Self::Nvidia => "nvidia",
            Self::Amd => "amd",
            Self::Debian => "debian",
        }
    }

    /// The origin called `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|origin| origin.name() == name)
    }
}

/// Where an archive is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// `<origin>:<path>`
    Origin(Origin, RelPath),
    /// `https://...`
    Url(Url),
    /// `file:<path>`; a relative path counts from the manifest, and in a lock from the project.
    File(PathBuf),
    /// `folder:<path>`, counted likewise. It stands for a tar file of that folder.
    Folder(PathBuf),
}

impl FromStr for Location {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, rest) = text.split_once(':').unwrap_or(("", text));
        if let Some(origin) = Origin::named(scheme) {
            return Ok(Self::Origin(origin, rest.parse()?));
        }
        match scheme {
            "file" if rest.starts_with("//") => {
                Ok(Self::File(Url::parse(text)?.to_file_path().ok().context("a file URL cannot name a host")?))
            }
            "file" => Ok(Self::File(rest.into())),
            "folder" => Ok(Self::Folder(rest.into())),
            "http" | "https" => {
                let url = Url::parse(text)?;
                ensure!(
                    url.username().is_empty() && url.password().is_none(),
                    "credentials in a source URL would be copied into locks; put them in `~/.netrc`"
                );
                Ok(Self::Url(url))
            }
            _ => bail!(
                "`{text}` must start with `https:`, `http:`, `file:`, `folder:`, `conda:`, `nvidia:`, `amd:` or `debian:`"
            ),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Origin(origin, path) => write!(f, "{}:{path}", origin.name()),
            Self::Url(url) => url.fmt(f),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Folder(path) => write!(f, "folder:{}", path.display()),
        }
    }
}

serde_as_text!(Location);

/// A SHA-256 digest, which is what publishers give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sha256(pub [u8; 32]);

impl From<ring::digest::Digest> for Sha256 {
    fn from(digest: ring::digest::Digest) -> Self {
        Self(digest.as_ref().try_into().expect("the digest is SHA-256"))
    }
}

impl FromStr for Sha256 {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(hex::FromHex::from_hex(text.trim()).context("a SHA-256 digest has 64 hexadecimal digits")?))
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

serde_as_text!(Sha256);

/// A run of whole xz blocks inside an archive, holding whole tar entries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ByteRange {
    /// Where the first block starts in the archive.
    pub offset: u64,
    /// The blocks' size in the archive.
    pub size: u64,
    /// The digest of those bytes.
    pub sha256: Sha256,
    /// The kind of check that ends each block, from the xz stream's header.
    pub check: u8,
    /// Decoded bytes before the first wanted family.
    pub skip: u64,
    /// Decoded bytes of entries.
    pub take: u64,
}

/// A pinned archive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// Its own version, where that is not the release's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// Where it is.
    pub from: Location,
    /// Its size in bytes, if known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Option<u64>,
    /// The digest of the whole archive.
    pub sha256: Sha256,
    /// If any, the only parts to fetch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ranges: Vec<ByteRange>,
}

impl Source {
    /// The bytes that installing it transfers; 0 if unknown.
    pub fn transfer_size(&self) -> u64 {
        if self.ranges.is_empty() {
            self.size.unwrap_or(0)
        } else {
            self.ranges.iter().fold(0, |sum, range| sum.saturating_add(range.size))
        }
    }

    /// Whether it is a conda package. The older kind is told from other `.tar.bz2` files by its origin.
    pub fn is_conda(&self) -> bool {
        matches!(self.from, Location::Origin(Origin::Conda, _)) || self.file_name().to_lowercase().ends_with(".conda")
    }

    /// The archive's file name, whose ending gives its format.
    pub fn file_name(&self) -> String {
        crate::common::files::file_name(match &self.from {
            Location::Origin(_, path) => path.as_ref(),
            Location::Url(url) => url.path().as_ref(),
            Location::File(path) => path,
            Location::Folder(path) => return crate::common::files::file_name(path) + ".tar",
        })
    }
}

/// Which files of an archive are kept, and where. The steps apply in the order of the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    /// Leading folders to drop from every path.
    #[serde(skip_serializing_if = "is_default")]
    pub strip: u8,
    /// If any, patterns of the only paths to keep.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: Vec<String>,
    /// Patterns of paths to leave out.
    #[serde(skip_serializing_if = "is_default")]
    pub skip: Vec<String>,
    /// Files or folders to move. The longest match wins.
    #[serde(rename = "move", skip_serializing_if = "is_default")]
    pub moves: BTreeMap<RelPath, RelPath>,
}

impl Layout {
    /// Lays `other` over this: moves add up, and its other fields replace ours where it has them.
    pub fn overlay(&mut self, other: &Self) {
        if other.strip != 0 {
            self.strip = other.strip;
        }
        for (ours, theirs) in [(&mut self.keep, &other.keep), (&mut self.skip, &other.skip)] {
            if !theirs.is_empty() {
                ours.clone_from(theirs);
            }
        }
        self.moves.extend(other.moves.clone());
    }
}
