//! Files that somebody put into an entry. gpustore did not make them, so it moves them out and never deletes them.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Area, Shelf, Store};
use crate::common::files::RECORD;
use crate::common::names::Id;
use crate::common::{first_few, report};

impl Store {
    /// Moves the files of an entry that its record does not list into the store's folder of strays.
    pub fn rescue_strays(&self, shelf: Shelf, id: &Id) -> Result<()> {
        let Ok(record) = self.record(shelf, id) else { return Ok(()) };
        let root = self.path(shelf, id);
        let mut strays = Vec::new();
        for found in walkdir::WalkDir::new(&root).into_iter().flatten().filter(|found| !found.file_type().is_dir()) {
            let path = found.path().strip_prefix(&root)?;
            if !path.to_str().is_some_and(|path| path == RECORD || record.files.contains_key(path)) {
                strays.push(path.to_owned());
            }
        }
        if strays.is_empty() {
            return Ok(());
        }
        let prefix = format!("{}.", id.label());
        let folder = tempfile::Builder::new().prefix(&prefix).tempdir_in(self.make_area(Area::Strays)?)?.keep();
        for path in &strays {
            move_out(&root.join(path), &folder.join(path))?;
        }
        let names: Vec<_> = strays.iter().map(PathBuf::as_path).map(Path::display).collect();
        report::warn(format_args!(
            "{} was no part of {}, and is now in `{}`",
            first_few(&names),
            id.label(),
            folder.display()
        ));
        Ok(())
    }
}

fn move_out(stray: &Path, to: &Path) -> Result<()> {
    let Some((from_folder, to_folder)) = stray.parent().zip(to.parent()) else { return Ok(()) };
    fs_err::create_dir_all(to_folder)?;
    fs_err::set_permissions(from_folder, Permissions::from_mode(0o755))?;
    fs_err::rename(stray, to)?;
    Ok(fs_err::set_permissions(from_folder, Permissions::from_mode(0o555))?)
}
