//! What a tree holds: a digest for each file and a target for each link.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::common::is_default;
use crate::common::names::RelPath;

/// Every file and link of a tree. Folders are implied.
pub type Listing = BTreeMap<RelPath, Node>;

/// A file or a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Node {
    /// A regular file.
    File(FileInfo),
    /// A symbolic link, with its text.
    Link(String),
}

/// A regular file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileInfo {
    /// Its size in bytes.
    pub size: u64,
    /// The digest of its bytes.
    #[serde(with = "hex")]
    pub blake3: [u8; 32],
    /// Whether it is executable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exec: bool,
    /// The build prefix that conda left in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub placeholder: Option<Placeholder>,
}

impl FileInfo {
    /// Its permission bits in the store.
    pub fn mode(&self) -> u32 {
        if self.exec { 0o555 } else { 0o444 }
    }
}

/// Text in a file that stands for the prefix it is installed in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placeholder {
    /// The text.
    pub text: String,
    /// Whether it is inside C strings, whose offsets must not move.
    pub binary: bool,
}
