//! A folder of the user's own manifests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::manifest::Manifest;
use super::source::Location;
use crate::common::files::{children, read_toml};
use crate::common::names::{Id, Name};
use crate::spec::Term;

/// Deep enough for `pins/<package>/`.
const MAX_DEPTH: usize = 2;

/// A folder of manifests.
pub struct Folder {
    /// Where it is.
    pub path: PathBuf,
    /// How locks should spell that path: relative to the project, for a project's own folder.
    pub in_locks: PathBuf,
}

impl Folder {
    /// The folder at an absolute path.
    pub fn at(path: PathBuf) -> Self {
        Self { in_locks: path.clone(), path }
    }

    /// Its manifest files, each folder's before its subfolders'.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let (mut files, mut folders) = (Vec::new(), vec![(self.path.clone(), 0)]);
        while let Some((folder, depth)) = folders.pop() {
            for path in
                children(&folder)?.into_iter().filter(|path| !crate::common::files::file_name(path).starts_with('.'))
            {
                if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml")) {
                    files.push(path);
                } else if depth < MAX_DEPTH && path.is_dir() {
                    folders.push((path, depth + 1));
                }
            }
        }
        Ok(files)
    }

    /// Reads its manifests.
    pub fn read(&self) -> Result<Vec<Manifest>> {
        self.files()?.iter().map(|file| self.read_one(file)).collect()
    }

    fn read_one(&self, file: &Path) -> Result<Manifest> {
        let mut manifest: Manifest =
            read_toml(file)?.with_context(|| format!("`{}` is a broken link", file.display()))?;
        manifest.name = manifest.name.lower_case();
        ensure!(
            !manifest.name.contains('+') && manifest.name.parse::<Term>().is_ok_and(|term| term.name == manifest.name),
            "a spec could not name `{}` in `{}`: it would be read as a name and a version, or as two names",
            manifest.name,
            file.display()
        );
        let folder = self.in_locks.join(file.strip_prefix(&self.path)?.parent().unwrap_or(Path::new("")));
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
        let mut tables = BTreeMap::<Name, Vec<Option<toml::Table>>>::new();
        for file in self.files()? {
            tables.entry(self.read_one(&file)?.name).or_default().push(read_toml(&file)?);
        }
        Ok(tables.into_iter().map(|(name, tables)| (name, Id::of(&tables, "").digits().to_owned())).collect())
    }
}
