//! What a task last did in one project and profile.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::common::files::{children, read_json};
use crate::common::formats::StoreFormat;
use crate::common::names::Id;
use crate::engine::history::History;
use crate::unpack::listing::Listing;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LastRun {
    pub format: StoreFormat,
    /// The object that it delivered, which `gc` keeps.
    pub object: Option<Id>,
    pub delivered: Listing,
    /// The inputs' fingerprint, and the digest that they had with it.
    pub known_inputs: Option<(String, String)>,
    /// The file that it was read from.
    #[serde(skip)]
    pub path: PathBuf,
}

impl LastRun {
    /// One that is missing or damaged counts as having delivered nothing, which is the safe side.
    pub fn read(path: &Path) -> Self {
        Self { path: path.into(), ..read_json(path).unwrap_or_default() }
    }

    /// Those of a project's tasks, but for the one in the file `except`.
    pub fn all(history: &History, except: Option<&Path>) -> Result<Vec<Self>> {
        let files = children(&history.tasks_folder())?;
        Ok(files.iter().filter(|path| Some(path.as_path()) != except).map(|path| Self::read(path)).collect())
    }

    /// The objects that a project's tasks last delivered.
    pub fn objects(history: &History) -> Result<Vec<Id>> {
        Ok(Self::all(history, None)?.into_iter().filter_map(|run| run.object).collect())
    }
}
