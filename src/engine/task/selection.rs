//! Finds the files that a task's `inputs` or `outputs` name, without leaving the folder that they count from.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::common::error::refuse;
use crate::common::files::{children, optional};
use crate::common::globs;
use crate::common::names::RelPath;

/// Links to folders can multiply a few names into very many.
const MAX_NAMES: usize = 2_000_000;

/// Files and folders named by paths and patterns. A folder stands for all that is in it.
pub struct Selection<'a> {
    items: &'a [RelPath],
    patterns: globset::GlobSet,
}

fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// The part of `item` before its first pattern.
pub fn fixed_start(item: &RelPath) -> Result<RelPath> {
    item.split('/').take_while(|part| !is_pattern(part)).collect::<Vec<_>>().join("/").parse()
}

/// What to do with a symbolic link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    /// Take what it leads to, if that is there and is inside the root.
    Follow,
    /// Take the link itself.
    Keep,
}

/// What a search found.
#[derive(Default)]
pub struct Found {
    /// Files, kept links and empty folders.
    pub paths: BTreeMap<RelPath, Metadata>,
    /// Links that were not followed, since they lead out of the root.
    pub leading_out: Vec<RelPath>,
}

impl<'a> Selection<'a> {
    pub fn new(items: &'a [RelPath]) -> Result<Self> {
        let patterns: Vec<String> = items.iter().filter(|item| is_pattern(item)).map(RelPath::to_string).collect();
        Ok(Self { items, patterns: globs(&patterns)? })
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        let matches_pattern = || [&**path].into_iter().chain(path.folders()).any(|it| self.patterns.is_match(it));
        self.items.iter().any(|item| path.below(item).is_some()) || (!self.patterns.is_empty() && matches_pattern())
    }

    /// What is selected under the real path `root`, but for that which is `left_out`. Each item must match something.
    pub fn find(&self, root: &Path, links: Links, left_out: &dyn Fn(&RelPath) -> bool) -> Result<Found> {
        let mut found = Found::default();
        for item in self.items {
            let start = fixed_start(item)?;
            let mut walk = Walk {
                root,
                links,
                left_out,
                item: Selection::new(std::slice::from_ref(item))?,
                pattern_depth: (is_pattern(item) && !item.contains("**")).then(|| item.split('/').count()),
                above: Vec::new(),
                names: 0,
                has_matched: !is_pattern(item),
                found: &mut found,
            };
            walk.visit(&start, &real_start(root, &start, links).with_context(|| format!("cannot use `{item}`"))?)?;
            ensure!(walk.has_matched, "`{item}` matches nothing");
        }
        Ok(found)
    }
}

/// Where `start` really is. With [`Links::Keep`], its own last part is not followed.
fn real_start(root: &Path, start: &RelPath, links: Links) -> Result<PathBuf> {
    let path = root.join(start);
    ensure!(path.symlink_metadata().is_ok(), "it does not exist");
    let real = match (links, path.parent(), path.file_name()) {
        (Links::Keep, Some(folder), Some(name)) if !start.is_empty() => fs_err::canonicalize(folder)?.join(name),
        _ => optional(fs_err::canonicalize(&path))?.context("it is a link to nothing")?,
    };
    if !real.starts_with(root) {
        refuse!("a link leads it out of the project, to `{}`", real.display(); "copy it into the project, or show it with `--bind`");
    }
    Ok(real)
}

/// The search for one item.
struct Walk<'a> {
    root: &'a Path,
    links: Links,
    left_out: &'a dyn Fn(&RelPath) -> bool,
    item: Selection<'a>,
    /// From this depth on, only what the pattern has matched is entered.
    pattern_depth: Option<usize>,
    /// The real folders that are being searched.
    above: Vec<PathBuf>,
    names: usize,
    has_matched: bool,
    found: &'a mut Found,
}

impl Walk<'_> {
    /// Looks at `path`, which is at `real`.
    fn visit(&mut self, path: &RelPath, real: &Path) -> Result<()> {
        self.names += 1;
        ensure!(self.names <= MAX_NAMES, "there are more than the limit of {MAX_NAMES} files");
        let is_selected = self.item.contains(path);
        let is_past_pattern =
            !path.is_empty() && self.pattern_depth.is_some_and(|depth| path.split('/').count() >= depth);
        if (self.left_out)(path) || (is_past_pattern && !is_selected) {
            return Ok(());
        }
        // An editor's lock file may have gone since the folder was listed.
        let Some(metadata) = optional(fs_err::symlink_metadata(real))? else { return Ok(()) };
        if metadata.is_symlink() && self.links == Links::Follow {
            return self.follow(path, real, is_selected);
        }
        let is_leaf =
            if metadata.is_dir() { self.enter(path, real)? == 0 } else { metadata.is_file() || metadata.is_symlink() };
        if is_leaf && is_selected && !path.is_empty() {
            self.has_matched = true;
            self.found.paths.insert(path.clone(), metadata);
        }
        Ok(())
    }

    fn follow(&mut self, path: &RelPath, link: &Path, is_selected: bool) -> Result<()> {
        let Ok(real) = link.canonicalize() else { return Ok(()) };
        let Ok(inside) = real.strip_prefix(self.root) else {
            self.found.leading_out.extend(is_selected.then(|| path.clone()));
            return Ok(());
        };
        let is_left_out = inside.to_string_lossy().parse().is_ok_and(|inside| (self.left_out)(&inside));
        let is_loop = self.above.iter().any(|folder| folder.starts_with(&real));
        if is_left_out || is_loop { Ok(()) } else { self.visit(path, &real) }
    }

    /// Visits what is in a folder, and returns how many names that was.
    fn enter(&mut self, path: &RelPath, real: &Path) -> Result<usize> {
        let inside = children(real)?;
        self.above.push(real.into());
        for child in &inside {
            let name = child.file_name().and_then(|name| name.to_str());
            let name = name.with_context(|| format!("the name of `{}` is not UTF-8", child.display()))?;
            self.visit(&path.join(name)?, child)?;
        }
        self.above.pop();
        Ok(inside.len())
    }
}
