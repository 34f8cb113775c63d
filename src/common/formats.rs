//! The version of each thing that gpustore stores. They change one by one, and none is part of a hash.

use serde::{Deserialize, Serialize};

/// A document whose `format` key is checked before any other is complained of.
pub trait Versioned {
    /// The type of that key.
    type Format: serde::de::DeserializeOwned;
}

macro_rules! formats {
    ($($(#[$doc:meta])* $name:ident = $newest:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(try_from = "u32", into = "u32")]
        pub struct $name(u32);

        impl $name {
            /// The version that every release reads.
            pub const FIRST: Self = Self(1);
            /// The newest version that this release reads.
            pub const NEWEST: Self = Self($newest);
        }

        impl Default for $name {
            fn default() -> Self {
                Self::FIRST
            }
        }

        impl TryFrom<u32> for $name {
            type Error = String;

            fn try_from(version: u32) -> Result<Self, String> {
                check(version, $newest).map(Self)
            }
        }

        impl From<$name> for u32 {
            fn from(format: $name) -> Self {
                format.0
            }
        }
    )*};
}

formats! {
    /// Of a store's marker and records.
    StoreFormat = 1;
    /// Of `gpustore.lock`. Format 2 adds keys, and a lock that has none of them is written as format 1.
    LockFormat = 2;
    /// Of `gpustore.toml`.
    ProjectFormat = 1;
    /// Of a manifest.
    ManifestFormat = 1;
    /// Of `config.toml`.
    ConfigFormat = 1;
    /// Of a bundle's index.
    BundleFormat = 1;
    /// Of the signed files in a cache.
    CacheFormat = 1;
    /// Of a packed object, in a bundle or a cache.
    PackFormat = 1;
}

fn check(version: u32, newest: u32) -> Result<u32, String> {
    match version {
        0 => Err("formats start at 1".into()),
        _ if version > newest => Err(format!("format {version} was written by a newer gpustore; upgrade to read it")),
        _ => Ok(version),
    }
}
