//! Packs an installed folder into a tar file that depends on its contents alone.

use std::fs::File;
use std::io::{BufWriter, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tar::{EntryType, Header};

use crate::common::files::RECORD;
use crate::common::report;

/// The tar file of `folder`, as a nameless file in `spool`.
pub fn pack(folder: &Path, spool: &Path) -> Result<File> {
    let root = fs_err::canonicalize(folder)?;
    ensure!(!spool.starts_with(&root), "the store is inside `{}`", root.display());
    let mut builder = tar::Builder::new(BufWriter::with_capacity(1 << 20, tempfile::tempfile_in(spool)?));
    for found in
        walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().filter_entry(|it| it.file_name() != RECORD)
    {
        let found = found?;
        let path = found.path().strip_prefix(&root)?;
        let mut header = Header::new_gnu();
        if let Some(target) = found.path_is_symlink().then(|| inner_target(found.path(), &root)).flatten() {
            header.set_entry_type(EntryType::Symlink);
            header.set_size(0);
            builder.append_link(&mut header, path, target)?;
        } else if let Some(metadata) = found.path().metadata().ok().filter(std::fs::Metadata::is_file) {
            header.set_mode(if metadata.mode() & 0o100 == 0 { 0o644 } else { 0o755 });
            header.set_size(metadata.len());
            builder.append_data(&mut header, path, fs_err::File::open(found.path())?)?;
        } else if !found.file_type().is_dir() {
            report::warn(format_args!("left out `{}`, which leads to no file", found.path().display()));
        }
    }
    let mut file = builder.into_inner()?.into_inner()?;
    file.rewind()?;
    Ok(file)
}

/// Where a link ends up, from its own folder, if that is under `root`. A link to a file elsewhere is packed as that file.
fn inner_target(link: &Path, root: &Path) -> Option<PathBuf> {
    let real = link.canonicalize().ok().filter(|real| real.starts_with(root))?;
    Some(Path::new(".").join(pathdiff::diff_paths(real, link.parent()?)?))
}
