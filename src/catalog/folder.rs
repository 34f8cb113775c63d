//! A folder of the user's own manifests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::manifest::Manifest;
use super::source::Location;
use crate::common::files::{children, file_name, parse_toml, parse_versioned, read_text};
use crate::common::names::{Id, Name};
use crate::spec::Term;

/// Deep enough for `pins/<package>/`.
const MAX_DEPTH: usize = 2;
/// The most names that are looked at, and the most text that is read.
const MAX_NAMES: usize = 20_000;
const MAX_BYTES: usize = 64 << 20;

/// A folder of manifests, as it was when it was read.
#[derive(Clone)]
pub struct Folder {
    /// Where it is.
    pub path: PathBuf,
    /// How locks spell that path: relative to the project, for a project's own folder.
    in_locks: PathBuf,
    /// The path in it and the text of each manifest, each folder's before its subfolders'.
    pub files: Vec<(PathBuf, String)>,
}

impl Folder {
    /// Reads the files in `path`, which need not exist.
    pub fn read(path: PathBuf, in_locks: PathBuf) -> Result<Self> {
        let mut files = Vec::new();
        let mut open = vec![PathBuf::new()];
        let mut names = 0;
        let mut bytes = 0;
        while let Some(folder) = open.pop() {
            for found in children(&path.join(&folder))?.iter().filter(|found| !file_name(found).starts_with('.')) {
                let relative = found.strip_prefix(&path)?.to_owned();
                if found.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml")) {
                    let text = read_text(found)?.with_context(|| format!("`{}` is a broken link", found.display()))?;
                    bytes += text.len();
                    files.push((relative, text));
                } else if folder.iter().count() < MAX_DEPTH && found.is_dir() {
                    open.push(relative);
                }
                names += 1;
                ensure!(
                    names <= MAX_NAMES && bytes <= MAX_BYTES,
                    "`{}` is past the limit of {MAX_NAMES} files or 64 MiB of manifests",
                    path.display()
                );
            }
        }
        Ok(Self { path, in_locks, files })
    }

    /// Parses its manifests.
    pub fn manifests(&self) -> Result<Vec<Manifest>> {
        self.files.iter().map(|(relative, text)| self.parse(relative, text)).collect()
    }

    fn parse(&self, relative: &Path, text: &str) -> Result<Manifest> {
        let file = self.path.join(relative);
        let mut manifest: Manifest = parse_versioned(text, &file)?;

        manifest.name = manifest.name.lower_case();
        ensure!(
            !manifest.name.contains('+') && manifest.name.parse::<Term>().is_ok_and(|term| term.name == manifest.name),
            "a spec could not name `{}` in `{}`: it would be read as a name and a version, or as two names",
            manifest.name,
            file.display()
        );
        let folder = self.in_locks.join(relative.parent().unwrap_or(Path::new("")));
        for rule in &mut manifest.rules {
            rule.fits.lower_case();
        }
        for release in &mut manifest.releases {
            release.edition = release.edition.lower_case();
            release.fits.lower_case();
            for source in release.sources.values_mut() {
                if let Location::File(path) | Location::Folder(path) = &mut source.from {
                    *path = folder.join(&path).components().collect();
                }
            }
        }
        Ok(manifest)
    }

    /// For each package, a digest of what its manifests here say. Comments, layout and line ends do not count.
    pub fn digests(&self) -> Result<BTreeMap<Name, String>> {
        let mut tables = BTreeMap::<Name, Vec<toml::Table>>::new();
        for (relative, text) in &self.files {
            tables.entry(self.parse(relative, text)?.name).or_default().push(parse_toml(text, relative)?);
        }
        Ok(tables.into_iter().map(|(name, tables)| (name, Id::of(&tables, "").digits().to_owned())).collect())
    }
}
