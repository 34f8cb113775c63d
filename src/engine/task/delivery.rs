//! Puts a task's outputs into its project, where nothing is lost to them and none lands outside.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::last_run::LastRun;
use super::selection::Selection;
use crate::common::error::refuse;
use crate::common::files::{SPARE, optional};
use crate::common::names::RelPath;
use crate::common::{first_few, report};
use crate::store::verify::digest;
use crate::unpack::listing::{Listing, Node};

/// The folder of a project that gets the files which were in an output's place.
pub const SAVED: &str = ".gpustore-saved";

/// Whether `place` holds just what `node` describes.
pub fn is_there(node: &Node, place: &Path) -> bool {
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

/// One delivery.
pub struct Delivery<'a> {
    /// The real path of the project.
    pub project: &'a Path,
    /// The store, which may be inside it.
    pub store: &'a Path,
    /// What the task declares as its outputs now.
    pub declared: Selection<'a>,
    /// What it last delivered in this profile.
    pub last: &'a Listing,
    /// What the project's other tasks, and this one in other profiles, last did.
    pub others: &'a [LastRun],
}

impl Delivery<'_> {
    /// Delivers `outputs`, which are in `from`.
    pub fn run(&self, outputs: &Listing, from: &Path) -> Result<()> {
        let mut changed = Vec::new();
        for (path, node) in outputs {
            if !is_there(node, &self.place(path)?) {
                changed.push((path, node));
            }
        }
        self.remove_stale(outputs)?;
        let mut saved = Saved::default();
        for (path, node) in changed {
            // Again, since a link that was just delivered may have changed where it leads.
            let place = self.place(path)?;
            let copy = copy_beside(&from.join(path), node, &place)
                .with_context(|| format!("cannot copy the output `{path}`"))?;
            if !is_there(node, copy.path()) {
                refuse!("the stored output `{path}` is damaged"; "run `gpustore verify --repair`, then the task again");
            }
            match optional(fs_err::symlink_metadata(&place))? {
                Some(it) if it.is_dir() => {
                    refuse!("the output `{path}` cannot replace a folder"; "move that folder away")
                }
                Some(_) if !self.was_delivered(path, &place) => saved.take(self, path, &place)?,
                _ => {}
            }
            copy.persist(&place).map_err(|error| error.error).with_context(|| format!("cannot replace `{path}`"))?;
        }
        Ok(())
    }

    /// Where `path` is, unless a link among its folders leads out of the project.
    fn place(&self, path: &RelPath) -> Result<PathBuf> {
        let mut folders = path.folders().chain([""]).map(|folder| self.project.join(folder));
        let nearest = folders.find(|folder| folder.symlink_metadata().is_ok()).context("the project is gone")?;
        let place = self.project.join(path);
        let is_inside = |real: PathBuf| real.starts_with(self.project) && !real.starts_with(self.store);
        if !nearest.canonicalize().is_ok_and(is_inside) {
            refuse!(
                "the output `{path}` would land outside the project, by way of `{}`", nearest.display();
                "put a plain folder in the place of that link"
            );
        }
        Ok(place)
    }

    /// Whether the file at `place` is one that a task put there, and that nobody has changed since.
    fn was_delivered(&self, path: &RelPath, place: &Path) -> bool {
        let deliveries = [self.last].into_iter().chain(self.others.iter().map(|run| &run.delivered));
        deliveries.filter_map(|listing| listing.get(path)).any(|node| is_there(node, place))
    }

    /// Removes what the last delivery had and this one lacks. What is no longer declared an output is the user's now.
    fn remove_stale(&self, outputs: &Listing) -> Result<()> {
        for (path, node) in self.last {
            let is_claimed =
                outputs.contains_key(path) || self.others.iter().any(|run| run.delivered.contains_key(path));
            if !is_claimed
                && self.declared.contains(path)
                && let Ok(place) = self.place(path)
                && is_there(node, &place)
            {
                fs_err::remove_file(place)?;
            }
        }
        Ok(())
    }
}

fn copy_beside(original: &Path, node: &Node, place: &Path) -> Result<tempfile::NamedTempFile<()>> {
    let folder = place.parent().context("it has no folder")?;
    fs_err::create_dir_all(folder)?;
    Ok(tempfile::Builder::new().prefix(SPARE).make_in(folder, |spare| match node {
        Node::Link(text) => std::os::unix::fs::symlink(text, spare),
        Node::File(info) => {
            reflink_copy::reflink_or_copy(original, spare)?;
            std::fs::set_permissions(spare, Permissions::from_mode(info.mode() | 0o200))
        }
    })?)
}

/// The files that one delivery moved out of its way. It says where they are, even if the delivery then fails.
#[derive(Default)]
struct Saved {
    folder: Option<PathBuf>,
    paths: Vec<RelPath>,
}

impl Saved {
    fn take(&mut self, delivery: &Delivery, path: &RelPath, place: &Path) -> Result<()> {
        let folder = match &self.folder {
            Some(folder) => folder,
            None => self.folder.insert(Self::new_folder(delivery)?),
        };
        fs_err::create_dir_all(folder.join(path.folders().next().unwrap_or_default()))?;
        fs_err::rename(place, folder.join(path))?;
        self.paths.push(path.clone());
        Ok(())
    }

    /// Makes the first numbered folder that is free.
    fn new_folder(delivery: &Delivery) -> Result<PathBuf> {
        let mut number = 1;
        loop {
            let folder = delivery.place(&format!("{SAVED}/{number}").parse()?)?;
            fs_err::create_dir_all(delivery.project.join(SAVED))?;
            match fs_err::create_dir(&folder) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => number += 1,
                made => return Ok(made.map(|()| folder)?),
            }
        }
    }
}

impl Drop for Saved {
    fn drop(&mut self) {
        if let Some(folder) = self.folder.as_ref().filter(|_| !self.paths.is_empty()) {
            report::warn(format_args!(
                "moved your {} to `{}`, since a task had not delivered what was there",
                first_few(&self.paths),
                folder.display()
            ));
        }
    }
}
