//! Reading the files people edit, and writing files that a crash cannot tear.

use std::fs::Permissions;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use fs_err::os::unix::fs::OpenOptionsExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::{Hint, nearest, refuse};
use super::formats::Versioned;

/// The name of a store entry's record, which no package may use.
pub const RECORD: &str = ".gpustore.json";
/// How the name of a file starts until it is whole.
pub const SPARE: &str = ".gpustore-tmp-";
/// The largest project file, lock or manifest that is read.
const MAX_TEXT: u64 = 16 << 20;

/// Turns "not found" into `None`.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Reads a UTF-8 file as it was saved, or `None` if there is none.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    // A link to a pipe or a terminal must not make the caller wait.
    let opened = fs_err::OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    let Some(file) = optional(opened)? else { return Ok(None) };
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "`{}` is not a regular file", path.display());
    let mut bytes = Vec::with_capacity(metadata.len().min(MAX_TEXT) as usize + 1);
    file.take(MAX_TEXT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_TEXT, "`{}` is larger than the limit of 16 MiB", path.display());
    let text = String::from_utf8(bytes).with_context(|| format!("`{}` is not UTF-8 text", path.display()));
    text.map(Some).hint("save it as UTF-8")
}

/// Parses TOML. An error shows the line, and the nearest known key for an unknown one.
pub fn parse_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    // TOML keeps CRLF inside multi-line strings, where it would reach hashes and scripts.
    toml::from_str(&text.replace("\r\n", "\n")).or_else(|error| explain_toml(&error, text, path))
}

/// Like [`parse_toml`], but a document from a newer release is refused as that, whatever else is strange in it.
pub fn parse_versioned<T: DeserializeOwned + Versioned>(text: &str, path: &Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Head<F> {
        #[serde(rename = "format")]
        _format: Option<F>,
    }
    parse_toml(text, path).map_err(|error| parse_toml::<Head<T::Format>>(text, path).err().unwrap_or(error))
}

fn explain_toml<T>(error: &toml::de::Error, text: &str, path: &Path) -> Result<T> {
    let path = path.display();
    if let Some(line) = text.lines().position(|line| line.starts_with("<<<<<<< ")) {
        refuse!("`{path}` has a merge conflict at line {}", line + 1; "keep one side of each conflict, then run `gpustore lock`");
    }
    let report = anyhow!("cannot read `{path}`: {error}");
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    match quoted.next().filter(|_| error.message().starts_with("unknown")).and_then(|key| nearest(key, quoted)) {
        Some(key) => Err(report.hint(format!("did you mean `{key}`?"))),
        None => Err(report),
    }
}

/// Reads one of gpustore's own TOML files, or `None` if there is none.
pub fn read_versioned<T: DeserializeOwned + Versioned>(path: &Path) -> Result<Option<T>> {
    match read_text(path)? {
        Some(text) => Ok(Some(parse_versioned(&text, path)?)),
        None => Ok(None),
    }
}

/// Reads a JSON file that gpustore wrote.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs_err::read(path)?).with_context(|| format!("cannot read `{}`", path.display()))
}

/// Replaces a file in one step, once its new bytes are on disk. It keeps its mode, and a link to it stays a link.
pub fn write_atomic(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_atomic_with(path, |file| Ok(file.write_all(bytes.as_ref())?))
}

/// Like [`write_atomic`], with the bytes that `fill` writes.
pub fn write_atomic_with<T>(path: &Path, fill: impl FnOnce(&mut std::fs::File) -> Result<T>) -> Result<T> {
    let write = || -> Result<T> {
        let path = optional(path.canonicalize())?.map_or_else(|| std::path::absolute(path), Ok)?;
        let folder = path.parent().context("it is a folder")?;
        fs_err::create_dir_all(folder)?;
        remove_abandoned_spares(folder);
        let mut file =
            tempfile::Builder::new().prefix(SPARE).permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        if let Ok(old) = path.metadata() {
            ensure!(old.is_file(), "it is not a regular file");
            file.as_file().set_permissions(old.permissions())?;
        }
        let value = fill(file.as_file_mut())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(value)
    };
    write().with_context(|| format!("cannot write `{}`", path.display()))
}

/// Removes what killed writers left in `folder`. It may be the user's and have no locks, so only age tells.
fn remove_abandoned_spares(folder: &Path) {
    let is_old =
        |path: &Path| Some(path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok()? > Duration::from_hours(1));
    let spares = children(folder).unwrap_or_default().into_iter().filter(|path| file_name(path).starts_with(SPARE));
    // Another user's may not be ours to remove.
    spares.filter(|path| is_old(path) == Some(true)).for_each(|path| _ = std::fs::remove_file(path));
}

/// The paths in a folder, sorted; none if it does not exist.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = optional(fs_err::read_dir(folder))?.into_iter().flatten();
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Whether `metadata` is that of one of this user's own files.
pub fn is_own(metadata: &std::fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::uid(metadata) == nix::unistd::geteuid().as_raw()
}

/// The last part of a path, as text.
pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Removes a file or a tree, read-only folders included. Links are not followed, and another process may be at it too.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    if !optional(fs_err::symlink_metadata(path))?.is_some_and(|metadata| metadata.is_dir()) {
        return optional(fs_err::remove_file(path)).map(drop);
    }
    if std::fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        optional(fs_err::set_permissions(&folder, Permissions::from_mode(0o700)))?;
        let entries = optional(fs_err::read_dir(&folder))?.into_iter().flatten().flatten();
        folders.extend(entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir())).map(|entry| entry.path()));
    }
    optional(fs_err::remove_dir_all(path)).map(drop)
}
