//! The key of a store object: one hash over all that goes into it, whether it is unpacked or built.

use std::collections::BTreeMap;

use serde::Serialize;

use super::plan::Given;
use crate::catalog::source::{ByteRange, Layout, Sha256};
use crate::common::names::{Id, RelPath};
use crate::spec::arch::Archs;

/// How a build is kept from the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// By namespaces.
    Sealed,
    /// By Landlock and seccomp, which leave it on the host's libc and at host paths.
    Confined,
}

impl std::fmt::Display for Isolation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(if *self == Self::Sealed { "sealed" } else { "confined" })
    }
}

/// What an object is made from. No address and no location on disk is among it.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Inputs<'a> {
    /// Some files of an archive.
    Archive {
        /// The archive's digest.
        sha256: Sha256,
        /// Whether it is read as a conda package. With the bytes, this settles its format.
        conda: bool,
        /// The only parts of it that are read, if any.
        ranges: &'a [ByteRange],
        /// Which files are kept, and where.
        layout: &'a Layout,
    },
    /// A package that is built from source.
    Recipe {
        /// The script.
        run: &'a str,
        /// The profile that it runs in.
        profile: &'a Id,
        /// The objects that its folder starts with.
        sources: Vec<Id>,
        /// Its architectures or requirements, and its kind of sandbox.
        given: &'a Given,
    },
    /// The outputs of a project's task.
    Task {
        /// The script.
        run: &'a str,
        /// The profile that it runs in.
        profile: &'a Id,
        /// The digest of the files that its folder starts with.
        inputs: &'a str,
        /// What is taken from that folder.
        outputs: &'a [RelPath],
        /// The GPUs to build for.
        arch: &'a Archs,
        /// The declared variables.
        env: BTreeMap<String, String>,
        /// The kind of sandbox.
        sandbox: Isolation,
        /// The digest of what every sandbox of this release adds: its shims and its fixed variables.
        surroundings: Id,
    },
}

impl Inputs<'_> {
    /// The object's name in the store.
    pub fn key(&self, label: &str) -> Id {
        #[derive(Serialize)]
        struct Hashed<'a> {
            format: u32,
            label: &'a str,
            #[serde(flatten)]
            inputs: &'a Inputs<'a>,
        }
        Id::of(&Hashed { format: Id::SCHEME, label, inputs: self }, label)
    }
}
