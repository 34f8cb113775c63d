//! Names and paths that are safe to put on disk, checked once when they are parsed.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::serde_as_text;

macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(String);

        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<Path> for $name {
            fn as_ref(&self) -> &Path {
                Path::new(&self.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        serde_as_text!($name);
    };
}

checked_string! {
    /// The name of a package, component, profile or task. It is one path part, and means nothing to a shell.
    Name
}

impl Name {
    /// The same name in lower case.
    #[must_use]
    pub fn lower_case(&self) -> Self {
        Self(self.0.to_ascii_lowercase())
    }
}

impl FromStr for Name {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
        ensure!(
            (1..=100).contains(&text.len()) && text.chars().all(allowed) && !text.starts_with(['.', '-']),
            "`{}` is not a valid name: use up to 100 letters, digits and `._+-`, not starting with `.` or `-`",
            text.escape_debug()
        );
        Ok(Self(text.to_owned()))
    }
}

checked_string! {
    /// The name of an environment variable.
    Variable
}

impl FromStr for Variable {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(
            text.starts_with(|c: char| !c.is_ascii_digit())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
            "`{}` is not a valid variable name: use letters, digits and `_`, not starting with a digit",
            text.escape_debug()
        );
        Ok(Self(text.to_owned()))
    }
}

checked_string! {
    /// The name of a store entry: `<hash>-<label>`.
Id
}

/// The name under which the store keeps what it knows of the file or folder at `path`.
pub fn path_hash(path: &Path) -> String {
    blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex()[..Id::HASH_DIGITS].to_owned()
}

/// Whether `text` is `digits` lower-case hexadecimal digits.
pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Id {
    /// The length of the hash.
    pub const HASH_DIGITS: usize = 32;

    /// The `format` key of what names entries. A new value would rename them all, so no file's format affects it.
    pub const SCHEME: u32 = 1;

    /// Hashes the canonical JSON of `inputs`. The label is for people only.
    pub fn of(inputs: &impl Serialize, label: &str) -> Self {
        let mut canonical = serde_json::to_value(inputs).expect("inputs have string keys");
        canonical.sort_all_objects();
        let hash = blake3::hash(canonical.to_string().as_bytes()).to_hex();
        let plain = |c: char| if c.is_ascii_alphanumeric() || "._+-".contains(c) { c } else { '_' };
        let label: String = label.chars().map(plain).take(64).collect();
        Self(format!("{}-{label}", &hash[..Self::HASH_DIGITS]))
    }

    /// The hash, without the label.
    pub fn digits(&self) -> &str {
        &self.0[..Self::HASH_DIGITS]
    }

    /// The label, without the hash.
    pub fn label(&self) -> &str {
        &self.0[Self::HASH_DIGITS + 1..]
    }
}

impl FromStr for Id {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse::<Name>()?.split_once('-') {
            Some((hash, _)) if hash.len() == Self::HASH_DIGITS && hash.bytes().all(|b| b.is_ascii_hexdigit()) => {
                Ok(Self(text.to_owned()))
            }
            _ => bail!("`{text}` is not the name of a store entry"),
        }
    }
}

checked_string! {
    /// A normalised relative path that cannot leave the folder it is joined to. The empty path is that folder.
    RelPath
}

impl RelPath {
    const MAX_BYTES: usize = 1024;
    const MAX_DEPTH: usize = 64;

    /// The folders above this path, nearest first, without the root.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.rmatch_indices('/').map(|(end, _)| &self.0[..end])
    }

    /// Where a link at this path leads. An absolute target counts from the root, as in a package.
    pub fn follow(&self, target: &str) -> Result<Self> {
        let start = if target.starts_with('/') { None } else { self.folders().next() };
        let mut parts: Vec<&str> = start.into_iter().flat_map(|folder| folder.split('/')).collect();
        for part in target.split('/') {
            match part {
                "" | "." => {}
                ".." => ensure!(parts.pop().is_some(), "the link `{self}` leads outside its package, to `{target}`"),
                _ => parts.push(part),
            }
        }
        parts.join("/").parse()
    }

    /// The text of a link at this path that leads to `target`.
    pub fn link_text(&self, target: &Self) -> String {
        let root = Path::new("/");
        let from = root.join(self.folders().next().unwrap_or_default());
        let text = pathdiff::diff_paths(root.join(target), from).expect("both paths are absolute");
        if text.as_os_str().is_empty() { ".".into() } else { text.to_string_lossy().into_owned() }
    }

    /// What is left of this path below `folder`, if it is that folder or inside it.
    pub fn below(&self, folder: &str) -> Option<&str> {
        let rest = self.0.strip_prefix(folder)?;
        if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    /// This path with `rest` appended.
    pub fn join(&self, rest: &str) -> Result<Self> {
        format!("./{self}/{rest}").parse()
    }
}

impl FromStr for RelPath {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(text.len() <= Self::MAX_BYTES, "a path is longer than the limit of {} bytes", Self::MAX_BYTES);
        let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let shown = text.escape_debug();
        ensure!(!text.starts_with('/'), "the path `{shown}` is absolute");
        ensure!(!parts.contains(&".."), "the path `{shown}` holds `..`");
        ensure!(!text.contains('\0'), "the path `{shown}` holds a NUL");
        ensure!(parts.len() <= Self::MAX_DEPTH, "the path `{shown}` is deeper than the limit of {}", Self::MAX_DEPTH);
        Ok(Self(parts.join("/")))
    }
}
