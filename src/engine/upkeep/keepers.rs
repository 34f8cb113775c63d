//! Files outside the store, such as modulefiles, that keep entries for as long as they exist.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::common::error::Hint;
use crate::common::files::{children, file_name, read_json, write_atomic};
use crate::common::formats::StoreFormat;
use crate::common::names::{Id, is_hex, path_hash};
use crate::spec::Term;
use crate::store::{Area, Store};

/// The store's note of one such file.
#[derive(Serialize, Deserialize)]
pub struct Keeper {
    format: StoreFormat,
    /// The file.
    pub file: PathBuf,
    /// The entries.
    pub keeps: BTreeSet<Id>,
    /// Where the note is.
    #[serde(skip)]
    pub path: PathBuf,
}

impl Keeper {
    /// Has `file` keep some entries, in place of any that it kept before.
    pub fn save(store: &Store, file: &Path, keeps: BTreeSet<Id>) -> Result<()> {
        let _no_gc = store.lock_shared()?;
        let file = fs_err::canonicalize(file)?;
        let path = store.area(Area::Keepers).join(path_hash(&file));
        write_atomic(&path, serde_json::to_vec(&Self { format: StoreFormat::NEWEST, file, keeps, path: path.clone() })?)
    }

    /// All in `store`.
    pub fn all(store: &Store) -> Result<Vec<Self>> {
        let notes =
            children(&store.area(Area::Keepers))?.into_iter().filter(|path| is_hex(&file_name(path), Id::HASH_DIGITS));
        let read = |path: PathBuf| {
            let keeper = read_json(&path).hint("delete that file to give up what it keeps")?;
            Ok(Self { path, ..keeper })
        };
        notes.map(read).collect()
    }

    /// The adopted package that it stands for. Release 0.1 noted one by its manifest, `pins/NAME/VERSION-local*.toml`.
    pub fn adopted(&self) -> Option<Term> {
        let folder = self.file.parent()?;
        let name = file_name(&self.file);
        let (version, _) = name.strip_suffix(".toml")?.split_once("-local.")?;
        format!("{}-{version}@local", file_name(folder)).parse().ok()
    }
}
