//! What a store remembers of one project: the locks it has had, its tasks' results, and whether it is trusted.

use std::collections::BTreeMap;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::project::Project;
use crate::common::files::{Format, children, optional, read_json, read_text, write_atomic};
use crate::common::names::{Id, Name};

/// A project file and its lock, as they once were.
#[derive(Clone, Serialize, Deserialize)]
pub struct Generation {
    /// The format's version.
    pub format: Format,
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
    /// The history of the project in `root`, under the store's folder of `projects`.
    pub fn of(projects: &Path, root: &Path) -> Self {
        Self(projects.join(&blake3::hash(root.as_os_str().as_bytes()).to_hex()[..32]))
    }

    /// Every history in the store's folder of `projects`.
    pub fn all(projects: &Path) -> Result<Vec<Self>> {
        Ok(children(projects)?.into_iter().map(Self).collect())
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Where the project was last seen.
    pub fn root(&self) -> Result<Option<PathBuf>> {
        Ok(optional(fs_err::read(self.0.join("root")))?.map(|bytes| std::ffi::OsString::from_vec(bytes).into()))
    }

    fn register(&self, project: &Project) -> Result<()> {
        if self.root()?.is_none() {
            write_atomic(&self.0.join("root"), project.root.as_os_str().as_bytes())?;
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

    /// Notes the project as it is now. A lock that differs from the current generation's starts a new one.
    pub fn record(&self, project: &Project, lock: &str) -> Result<u32> {
        self.register(project)?;
        let current = self.current()?.and_then(|number| Some((number, self.get(number).ok()?)));
        let (number, created) = match current.filter(|(_, generation)| generation.lock == lock) {
            Some((number, generation)) if generation.project == project.text => return Ok(number),
            Some((number, generation)) => (number, generation.created),
            None => (self.numbers()?.keys().last().map_or(1, |last| last + 1), SystemTime::now()),
        };
        let generation = Generation { format: Format, created, project: project.text.clone(), lock: lock.to_owned() };
        write_atomic(&self.path(number), serde_json::to_vec(&generation)?)?;
        self.set_current(number)?;
        Ok(number)
    }

    /// The file that holds the user's consent to the project's variables.
    pub fn consent_path(&self) -> PathBuf {
        self.0.join("allowed")
    }

    /// Lets the directory hook apply the project's variables, as they are now.
    pub fn allow(&self, project: &Project) -> Result<()> {
        self.register(project)?;
        write_atomic(&self.consent_path(), variables_digest(project).as_bytes())
    }

    /// Whether the user has allowed exactly these variables.
    pub fn is_allowed(&self, project: &Project) -> Result<bool> {
        Ok(read_text(&self.consent_path())?.is_some_and(|allowed| allowed == *variables_digest(project)))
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

fn variables_digest(project: &Project) -> Id {
    let tables = project.profiles.iter().filter(|(_, it)| !it.env.is_empty()).map(|(name, it)| (name, &it.env));
    Id::of(&tables.collect::<Vec<_>>(), "env")
}
