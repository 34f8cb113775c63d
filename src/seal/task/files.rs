//! Finds, hashes and copies the files that a task names.

use std::collections::BTreeMap;
use std::fs::{Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::common::globs;
use crate::common::names::RelPath;
use crate::store::verify::digest;
use crate::unpack::write::EPOCH;

/// Files and folders named by paths and patterns. A folder stands for all that is in it.
pub struct Selection<'a> {
    entries: &'a [RelPath],
    patterns: globset::GlobSet,
}

fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

impl<'a> Selection<'a> {
    pub fn new(entries: &'a [RelPath]) -> Result<Self> {
        let patterns: Vec<String> = entries.iter().filter(|entry| is_pattern(entry)).map(RelPath::to_string).collect();
        Ok(Self { entries, patterns: globs(&patterns)? })
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        self.entries.iter().any(|entry| path.below(entry).is_some())
            || (!self.patterns.is_empty()
                && [&**path].into_iter().chain(path.folders()).any(|it| self.patterns.is_match(it)))
    }

    /// The selected files under `root`, but for those `left_out`. Each entry must match something.
    pub fn find(
        &self,
        root: &Path,
        follow_links: bool,
        left_out: impl Fn(&RelPath) -> bool,
    ) -> Result<BTreeMap<RelPath, Metadata>> {
        let mut found = BTreeMap::new();
        for entry in self.entries {
            let own = Selection::new(std::slice::from_ref(entry))?;
            let fixed: Vec<&str> = entry.split('/').take_while(|part| !is_pattern(part)).collect();
            let start = root.join(fixed.join("/"));
            ensure!(start.symlink_metadata().is_ok(), "`{entry}` does not exist");
            // A build could leave a link to a host folder where its output should be.
            let above = start.parent().filter(|folder| !follow_links && folder.starts_with(root));
            ensure!(
                above.is_none_or(|it| it.canonicalize().is_ok_and(|real| real.starts_with(root))),
                "`{entry}` leads outside the build"
            );
            let depth = if entry.contains("**") || !is_pattern(entry) { 0 } else { entry.split('/').count() };
            let relative =
                |path: &Path| path.strip_prefix(root)?.to_str().context("a name is not UTF-8")?.parse::<RelPath>();
            let wanted = |it: &walkdir::DirEntry| {
                // Below a pattern's own depth, only what it matched is entered.
                let is_past = |path: &RelPath| {
                    depth > 0 && !path.is_empty() && path.split('/').count() >= depth && !own.contains(path)
                };
                !relative(it.path()).is_ok_and(|path| left_out(&path) || is_past(&path))
            };
            let mut matched = !is_pattern(entry);
            for item in walkdir::WalkDir::new(&start)
                .follow_links(follow_links)
                .follow_root_links(follow_links)
                .into_iter()
                .filter_entry(wanted)
            {
                let item = item?;
                let path = relative(item.path()).with_context(|| format!("cannot use `{}`", item.path().display()))?;
                if (item.file_type().is_file() || item.file_type().is_symlink()) && own.contains(&path) {
                    matched = true;
                    found.insert(
                        path,
                        if follow_links {
                            fs_err::metadata(item.path())
                        } else {
                            fs_err::symlink_metadata(item.path())
                        }?,
                    );
                }
            }
            ensure!(matched, "`{entry}` matches nothing");
        }
        Ok(found)
    }
}

/// A task's input files. Links are followed, so that what a build sees is what was hashed.
pub struct Inputs<'a> {
    pub root: &'a Path,
    pub files: BTreeMap<RelPath, Metadata>,
    /// When the search for them began.
    pub seen: SystemTime,
}

fn is_executable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

impl<'a> Inputs<'a> {
    /// Everything under `root` but the file `except`.
    pub fn all(root: &'a Path, except: &str) -> Result<Self> {
        let files = Selection::new(&["".parse()?])?.find(root, true, |path| &**path == except)?;
        Ok(Self { root, files, seen: SystemTime::now() })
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
        let digests: Vec<[u8; 32]> =
            self.files.par_iter().map(|(path, _)| digest(&root.join(path))).collect::<Result<_, _>>()?;
        let mut hasher = blake3::Hasher::new();
        for ((path, metadata), digest) in self.files.iter().zip(digests) {
            hasher.update(path.as_bytes()).update(&[0, is_executable(metadata).into()]).update(&digest);
        }
        Ok(hasher.finalize().to_string())
    }

    /// Copies them into `folder`, with modes and times that say nothing of the checkout.
    pub fn copy_to(&self, folder: &Path) -> Result<()> {
        fs_err::create_dir_all(folder)?;
        for (path, metadata) in &self.files {
            let copy = folder.join(path);
            path.folders().next().map(|parent| fs_err::create_dir_all(folder.join(parent))).transpose()?;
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
