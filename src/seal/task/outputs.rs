//! Takes a task's outputs from its build folder, and delivers them to the project.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::files::Selection;
use crate::common::error::{Hint, refuse};
use crate::common::files::SPARE;
use crate::store::verify::digest;
use crate::unpack::listing::{Listing, Node};
use crate::unpack::tree::Tree;

/// Copies the selected files of `built` into the empty folder `into`.
pub fn collect(outputs: &Selection, built: &Path, into: &Path) -> Result<Listing> {
    let mut tree = Tree::new(into);
    for (path, metadata) in outputs.find(built, false, |_| false).context("the task did not make its outputs")? {
        if metadata.is_symlink() {
            let text = fs_err::read_link(built.join(&path))?.to_string_lossy().into_owned();
            ensure!(
                !text.starts_with('/'),
                "the output `{path}` is a link to the absolute path `{text}`; make it relative"
            );
            let text = path.link_text(&path.follow(&text)?);
            tree.link(path, text)?;
        } else {
            let mut file = fs_err::File::open(built.join(&path))?;
            tree.file(path, metadata.mode() & 0o100 != 0, metadata.len(), &mut file)?;
        }
    }
    tree.finish()
}

fn is_there(node: &Node, place: &Path) -> bool {
    match (node, place.symlink_metadata()) {
        (Node::File(info), Ok(it))
            if it.is_file() && it.len() == info.size && (it.mode() & 0o100 != 0) == info.exec =>
        {
            digest(place).is_ok_and(|digest| digest == info.blake3)
        }
        (Node::Link(text), Ok(_)) => place.read_link().is_ok_and(|actual| actual == Path::new(text)),
        _ => false,
    }
}

/// Puts the outputs `new`, which are in `from`, into the project.
///
/// Of the last delivery, `old`, it removes what is no longer an output, unless the user has changed it.
pub fn deliver(new: &Listing, old: &Listing, from: &Path, project: &Path) -> Result<()> {
    for (path, _) in old.iter().filter(|(path, node)| !new.contains_key(*path) && is_there(node, &project.join(path))) {
        fs_err::remove_file(project.join(path))?;
    }
    for (path, node) in new.iter().filter(|(path, node)| !is_there(node, &project.join(path))) {
        let folder = project.join(path.folders().next().unwrap_or_default());
        fs_err::create_dir_all(&folder)?;
        let made = tempfile::Builder::new().prefix(SPARE).make_in(&folder, |spare| match node {
            Node::Link(text) => std::os::unix::fs::symlink(text, spare),
            Node::File(info) => {
                reflink_copy::reflink_or_copy(from.join(path), spare)?;
                std::fs::set_permissions(spare, Permissions::from_mode(info.mode() | 0o200))
            }
        });
        let made = made.with_context(|| format!("cannot copy the output `{path}`"))?;
        if !is_there(node, made.path()) {
            refuse!("the stored output `{path}` is damaged"; "run `gpustore verify --repair`, then the task again");
        }
        made.persist(project.join(path))
            .map_err(|error| error.error)
            .with_context(|| format!("cannot replace `{path}`"))
            .hint("move it away")?;
    }
    Ok(())
}
