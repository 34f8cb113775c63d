//! Takes a build's outputs from its folder.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::inputs::Inputs;
use super::selection::{Links, Selection};
use crate::common::error::refuse;
use crate::common::names::RelPath;
use crate::unpack::listing::{Listing, Node};
use crate::unpack::tree::Tree;

/// Copies the files of `built` that `outputs` names into the empty folder `into`.
pub fn collect(outputs: &[RelPath], built: &Path, into: &Path) -> Result<Listing> {
    let found =
        Selection::new(outputs)?.find(built, Links::Keep, &|_| false).context("the build did not make its outputs")?;
    let mut tree = Tree::new(into);
    for (path, metadata) in found.paths.into_iter().filter(|(_, metadata)| !metadata.is_dir()) {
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

/// Fails if one of the `outputs` that were collected in `folder` is a link that would lead nowhere in the project.
pub fn check_links(outputs: &Listing, folder: &Path, inputs: &Inputs) -> Result<()> {
    for (path, node) in outputs {
        let Node::Link(text) = node else { continue };
        let target = path.follow(text)?;
        // A link to another link is judged when its turn comes.
        let is_output = folder.join(path).exists() || (target != *path && outputs.contains_key(&target));
        if !is_output && !inputs.files.keys().any(|input| input.below(&target).is_some()) {
            refuse!("the output `{path}` is a link to `{target}`, which is neither an output nor an input"; "add that to `outputs`");
        }
    }
    Ok(())
}
