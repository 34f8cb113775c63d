//! Finds, hashes and copies the files that a build starts with.

use std::collections::BTreeMap;
use std::fs::{Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::delivery::SAVED;
use super::selection::{Found, Links, Selection, fixed_start};
use crate::common::error::refuse;
use crate::common::files::{RECORD, SPARE, file_name};
use crate::common::names::RelPath;
use crate::common::{first_few, report};
use crate::project::Task;
use crate::store::verify::digest;
use crate::unpack::write::EPOCH;

/// What the shims write where make or ninja has run a compiler.
const BUILT_RECORD: &str = ".gpustore-built";

/// A build's input files and empty folders. Links are followed, so that what a build sees is what was hashed.
pub struct Inputs<'a> {
    root: &'a Path,
    pub files: BTreeMap<RelPath, Metadata>,
    /// Files that `inputs` names, and that are left out because `outputs` does too.
    pub hidden: Vec<RelPath>,
    /// When the search for them began.
    seen: SystemTime,
}

fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

impl<'a> Inputs<'a> {
    /// The files of the store object at `root`.
    pub fn of_object(root: &'a Path) -> Result<Self> {
        let found = Selection::new(&["".parse()?])?.find(root, Links::Follow, &|path| &**path == RECORD)?;
        Ok(Self { root, files: found.paths, hidden: Vec::new(), seen: SystemTime::now() })
    }

    /// The inputs of `task` in the project at `root`, which may hold the store at `store`.
    pub fn of_task(task: &Task, root: &'a Path, store: &Path) -> Result<Self> {
        let seen = SystemTime::now();
        let outputs = Selection::new(&task.outputs)?;
        if let Some(both) = task.inputs.iter().find(|input| outputs.contains(input)) {
            refuse!("`{both}` is both an input and an output"; "have the task write its outputs somewhere else");
        }
        let store = store.strip_prefix(root).ok();
        let is_gpustores = |path: &RelPath| {
            let name = path.rsplit('/').next().unwrap_or_default();
            name == BUILT_RECORD
                || name.starts_with(SPARE)
                || path.below(SAVED).is_some()
                || store.is_some_and(|store| Path::new(&**path).starts_with(store))
        };
        let Found { paths, leading_out } = Selection::new(&task.inputs)?.find(root, Links::Follow, &is_gpustores)?;
        if !leading_out.is_empty() {
            report::warn(format_args!(
                "left {} out of the inputs, since such links lead out of the project",
                first_few(&leading_out)
            ));
        }
        // Whether these folders exist depends on whether the task has run.
        let starts = task.outputs.iter().map(fixed_start).collect::<Result<Vec<_>>>()?;
        let mut inputs = Self { root, files: BTreeMap::new(), hidden: Vec::new(), seen };
        for (path, metadata) in paths {
            let is_output = outputs.contains(&path);
            if metadata.is_dir() && (is_output || starts.iter().any(|start| start.below(&path).is_some())) {
                continue;
            }
            if !is_output {
                inputs.files.insert(path, metadata);
            } else if !file_name(path.as_ref()).starts_with('.') {
                inputs.hidden.push(path);
            }
        }
        Ok(inputs)
    }

    /// A digest of the files' inodes and times, which any edit changes.
    ///
    /// `None` if one was changed so lately that a second edit could get the same time.
    pub fn fingerprint(&self) -> Option<String> {
        let now = self.seen.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        let mut hasher = blake3::Hasher::new();
        for (path, it) in &self.files {
            let tick = if it.ctime_nsec() == 0 { Duration::from_secs(2) } else { Duration::from_millis(50) };
            if Duration::new(it.ctime().try_into().ok()?, it.ctime_nsec().try_into().ok()?) + tick > now {
                return None;
            }
            let times = [it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()].map(i64::cast_unsigned);
            let numbers = [it.dev(), it.ino(), it.len(), it.mode().into()].into_iter().chain(times);
            hasher.update(path.as_bytes()).update(&[0]).update(&numbers.flat_map(u64::to_le_bytes).collect::<Vec<_>>());
        }
        Some(hasher.finalize().to_string())
    }

    /// A digest of the files' names, modes and bytes, as they are under `root`.
    pub fn digest_at(&self, root: &Path) -> Result<String> {
        let content = |(path, metadata): (&RelPath, &Metadata)| {
            if metadata.is_dir() { Ok([0; 32]) } else { digest(&root.join(path)) }
        };
        let digests: Vec<[u8; 32]> = self.files.par_iter().map(content).collect::<Result<_, _>>()?;
        let mut hasher = blake3::Hasher::new();
        for ((path, metadata), digest) in self.files.iter().zip(digests) {
            let kind = if metadata.is_dir() { 2 } else { is_executable(metadata).into() };
            hasher.update(path.as_bytes()).update(&[0, kind]).update(&digest);
        }
        Ok(hasher.finalize().to_string())
    }

    /// Copies them into `folder`, with modes and times that say nothing of the checkout.
    pub fn copy_to(&self, folder: &Path) -> Result<()> {
        for (path, metadata) in &self.files {
            let copy = folder.join(path);
            if metadata.is_dir() {
                fs_err::create_dir_all(copy)?;
                continue;
            }
            fs_err::create_dir_all(folder.join(path.folders().next().unwrap_or_default()))?;
            reflink_copy::reflink_or_copy(self.root.join(path), &copy)
                .with_context(|| format!("cannot copy `{path}`"))?;
            fs_err::set_permissions(
                &copy,
                Permissions::from_mode(if is_executable(metadata) { 0o755 } else { 0o644 }),
            )?;
            std::fs::File::open(&copy)?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(EPOCH))?;
        }
        Ok(())
    }
}
