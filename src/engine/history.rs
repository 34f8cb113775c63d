//! What a store remembers of one project: the locks it has had, its tasks' results, and whether it is trusted.

use std::collections::BTreeMap;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::common::files::{SPARE, children, file_name, optional, read_json, read_text, write_atomic};
use crate::common::formats::StoreFormat;
use crate::common::names::{Id, Name, is_hex, path_hash};
use crate::project::Project;
use crate::store::Area;

/// A project file and its lock, as they once were.
#[derive(Clone, Serialize, Deserialize)]
pub struct Generation {
    /// The format's version.
    pub format: StoreFormat,
    /// When the lock was first seen.
    pub created: SystemTime,
    /// The project file's text.
    pub project: String,
    /// The lock's text.
    pub lock: String,
}

/// One project's folder in the store.
pub struct History(PathBuf);

impl History {
    /// The history of the project in `root`, in the store at `home`.
    pub fn of(home: &Path, root: &Path) -> Self {
        Self(home.join(Area::Projects.name()).join(path_hash(root)))
    }

    /// Every history in the store at `home`.
    pub fn all(home: &Path) -> Result<Vec<Self>> {
        let folders = children(&home.join(Area::Projects.name()))?.into_iter();
        Ok(folders.filter(|folder| is_hex(&file_name(folder), Id::HASH_DIGITS) && folder.is_dir()).map(Self).collect())
    }

    /// Whether gpustore writes a file at `path`, which counts from a history's folder.
    pub fn is_own_file(path: &Path) -> bool {
        let name = file_name(path);
        let stem = name.strip_suffix(".json");
        name.starts_with(SPARE)
            || match path.parent().and_then(Path::to_str) {
                Some("") => matches!(name.as_str(), "root" | "current" | "allowed"),
                Some("generations") => stem.is_some_and(|number| number.parse::<u32>().is_ok()),
                Some("tasks") => stem.is_some_and(|stem| stem.contains('@')),
                _ => false,
            }
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Where the project was last seen.
    pub fn root(&self) -> Result<Option<PathBuf>> {
        Ok(optional(fs_err::read(self.0.join("root")))?.map(|bytes| std::ffi::OsString::from_vec(bytes).into()))
    }

    /// Notes where the project is, by which `gc` tells whether it still exists.
    pub fn register(&self, root: &Path) -> Result<()> {
        if self.root()?.is_none() {
            write_atomic(&self.0.join("root"), root.as_os_str().as_bytes())?;
        }
        Ok(())
    }

    /// The file of the generation `number`.
    pub fn path(&self, number: u32) -> PathBuf {
        self.0.join(format!("generations/{number}.json"))
    }

    /// The kept generations' files.
    pub fn numbers(&self) -> Result<BTreeMap<u32, PathBuf>> {
        let files = children(&self.0.join("generations"))?.into_iter();
        Ok(files.filter_map(|path| Some((path.file_stem()?.to_str()?.parse().ok()?, path))).collect())
    }

    /// Reads a generation.
    pub fn get(&self, number: u32) -> Result<Generation> {
        read_json(&self.path(number))
    }

    /// The generation that the project was last seen at.
    pub fn current(&self) -> Result<Option<u32>> {
        Ok(read_text(&self.0.join("current"))?.and_then(|text| text.trim().parse().ok()))
    }

    /// Marks a generation as the current one.
    pub fn set_current(&self, number: u32) -> Result<()> {
        write_atomic(&self.0.join("current"), number.to_string())
    }

    /// The current generation's number, if that is `project` with `lock`.
    pub fn recorded(&self, project: &Project, lock: &str) -> Option<u32> {
        let number = self.current().ok()??;
        self.get(number).is_ok_and(|it| it.lock == lock && it.project == project.text).then_some(number)
    }

    /// Notes the project as it is now. A lock that differs from the current generation's starts a new one.
    pub fn record(&self, project: &Project, lock: &str) -> Result<u32> {
        self.register(&project.root)?;
        let current = self.current()?.and_then(|number| Some((number, self.get(number).ok()?)));
        let (number, created) = match current.filter(|(_, generation)| generation.lock == lock) {
            Some((number, generation)) => (number, generation.created),
            None => (self.numbers()?.keys().last().map_or(1, |last| last + 1), SystemTime::now()),
        };
        let generation =
            Generation { format: StoreFormat::NEWEST, created, project: project.text.clone(), lock: lock.to_owned() };
        write_atomic(&self.path(number), serde_json::to_vec(&generation)?)?;
        self.set_current(number)?;
        Ok(number)
    }

    /// The file that holds the user's consent to the project.
    pub fn consent_path(&self) -> PathBuf {
        self.0.join("allowed")
    }

    /// The file that holds a task's last result in a profile.
    pub fn task_path(&self, name: &Name, profile: &Name) -> PathBuf {
        self.tasks_folder().join(format!("{name}@{profile}.json"))
    }

    /// The folder of those files.
    pub fn tasks_folder(&self) -> PathBuf {
        self.0.join("tasks")
    }
}
