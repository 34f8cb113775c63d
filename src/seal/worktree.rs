//! A git worktree keeps its history in another folder, which its build needs to read.

use std::path::{Path, PathBuf};

use crate::common::files::read_text;

/// The real path that the file at `path` names after `label`.
fn named_in(path: &Path, label: &str) -> Option<PathBuf> {
    let text = read_text(Some(path).filter(|path| path.is_file())?).ok()??;
    path.with_file_name("").join(text.strip_prefix(label)?.trim()).canonicalize().ok()
}

/// The repository of which `folder` is a worktree, if it lies outside.
pub fn repository(folder: &Path) -> Option<PathBuf> {
    let link = folder.join(".git");
    let own = named_in(&link, "gitdir:")?;
    // A project can name any folder, so the repository must name the project in turn, from its list of worktrees.
    let list = own.parent().filter(|list| list.ends_with("worktrees"))?;
    let repository = list.parent().filter(|repository| !repository.starts_with(folder))?;
    (named_in(&own.join("gitdir"), "")? == link).then(|| repository.to_owned())
}
