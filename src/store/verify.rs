//! Checks entries against their records.

use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::{Shelf, Store};
use crate::common::files::RECORD;
use crate::common::names::Id;
use crate::unpack::listing::{FileInfo, Node};

/// What is wrong with one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Problem {
    /// It is recorded but absent or unreadable.
    Missing,
    /// Its bytes, mode, kind or target differ.
    Changed,
    /// It is present but not recorded.
    Extra,
}

/// One damaged path.
#[derive(Debug, Serialize)]
pub struct Damage {
    /// The shelf of its entry.
    pub shelf: Shelf,
    /// Its entry.
    pub entry: Id,
    /// Its path in the entry.
    pub path: String,
    /// What is wrong.
    pub problem: Problem,
}

/// The BLAKE3 digest of a file.
pub fn digest(path: &Path) -> std::io::Result<[u8; 32]> {
    Ok(blake3::Hasher::new().update_reader(fs_err::File::open(path)?)?.finalize().into())
}

/// Like [`digest`], on all cores. Only for stored files: a mapped file that shrinks kills its reader.
fn stored_digest(path: &Path) -> Option<[u8; 32]> {
    Some(blake3::Hasher::new().update_mmap_rayon(path).ok()?.finalize().into())
}

fn looks_right(metadata: &Metadata, info: &FileInfo) -> bool {
    metadata.is_file() && metadata.len() == info.size && metadata.mode() & 0o7777 == info.mode()
}

/// How the file at `path` differs from `info`, if it does.
pub fn file_problem(path: &Path, info: &FileInfo) -> Option<Problem> {
    let Ok(metadata) = path.symlink_metadata() else { return Some(Problem::Missing) };
    (!looks_right(&metadata, info) || digest(path).ok() != Some(info.blake3)).then_some(Problem::Changed)
}

/// A file whose bytes are still to be checked.
struct Pending {
    entry: usize,
    path: String,
    inode: (u64, u64),
    expected: [u8; 32],
}

impl Store {
    /// Checks every path of `entries`. A file that several share is read once.
    pub fn verify(&self, entries: &[(Shelf, Id)]) -> Result<Vec<Damage>> {
        let scans: Vec<_> =
            entries.par_iter().enumerate().map(|(index, (shelf, id))| self.scan(index, *shelf, id)).collect();
        let pending = || scans.iter().flat_map(|(_, pending)| pending);
        let distinct: HashMap<(u64, u64), &Pending> = pending().map(|file| (file.inode, file)).collect();
        let place = |file: &Pending| self.path(entries[file.entry].0, &entries[file.entry].1).join(&file.path);
        let digests: HashMap<_, _> =
            distinct.into_par_iter().map(|(inode, file)| (inode, stored_digest(&place(file)))).collect();

        let changed = pending().filter(|file| digests[&file.inode] != Some(file.expected));
        let changed = changed.map(|file| (file.entry, file.path.clone(), Problem::Changed));
        let seen = scans
            .iter()
            .enumerate()
            .flat_map(|(index, (seen, _))| seen.iter().map(move |(path, it)| (index, path.clone(), *it)));
        let damage = |(index, path, problem): (usize, String, Problem)| Damage {
            shelf: entries[index].0,
            entry: entries[index].1.clone(),
            path,
            problem,
        };
        Ok(seen.chain(changed).map(damage).collect())
    }

    /// How many paths of `entries` are wrong in a way that shows without reading them.
    pub fn count_damaged(&self, entries: &[(Shelf, Id)]) -> usize {
        entries.par_iter().map(|(shelf, id)| self.scan(0, *shelf, id).0.len()).sum()
    }

    /// Compares an entry's names, kinds, sizes and modes with its record.
    fn scan(&self, entry: usize, shelf: Shelf, id: &Id) -> (BTreeMap<String, Problem>, Vec<Pending>) {
        let mut problems = BTreeMap::new();
        let mut pending = Vec::new();
        let Ok(mut record) = self.record(shelf, id) else {
            return (BTreeMap::from([(RECORD.into(), Problem::Changed)]), pending);
        };
        let root = self.path(shelf, id);
        // What cannot be listed stays in the record, and is reported as missing.
        for found in walkdir::WalkDir::new(&root).into_iter().flatten().filter(|found| !found.file_type().is_dir()) {
            let path = found.path().strip_prefix(&root).unwrap_or(found.path()).to_string_lossy().into_owned();
            match (record.files.remove(path.as_str()), found.path().symlink_metadata()) {
                (None, _) if path == RECORD => {}
                (None, _) => drop(problems.insert(path, Problem::Extra)),
                (Some(Node::Link(text)), _)
                    if found.path().read_link().is_ok_and(|actual| actual == Path::new(&text)) => {}
                (Some(Node::File(info)), Ok(metadata)) if looks_right(&metadata, &info) => {
                    pending.push(Pending {
                        entry,
                        path,
                        inode: (metadata.dev(), metadata.ino()),
                        expected: info.blake3,
                    });
                }
                _ => drop(problems.insert(path, Problem::Changed)),
            }
        }
        problems.extend(record.files.keys().map(|path| (path.to_string(), Problem::Missing)));
        (problems, pending)
    }
}
