//! Applies a layout to the paths in an archive.

use anyhow::Result;
use globset::GlobSet;

use crate::catalog::source::Layout;
use crate::common::globs;
use crate::common::names::RelPath;

/// A compiled layout.
pub struct Selector<'a> {
    layout: &'a Layout,
    keep: GlobSet,
    skip: GlobSet,
}

impl<'a> Selector<'a> {
    /// Fails on a bad pattern.
    pub fn new(layout: &'a Layout) -> Result<Self> {
        Ok(Self { layout, keep: globs(&layout.keep)?, skip: globs(&layout.skip)? })
    }

    /// Where the archive's `path` goes; `None` if it is left out.
    pub fn place(&self, path: &RelPath) -> Result<Option<RelPath>> {
        let stripped = self.stripped(path)?;
        let kept = !stripped.is_empty() && (self.keep.is_empty() || self.keep.is_match(&stripped));
        (kept && !self.skip.is_match(&stripped)).then(|| self.moved(&stripped)).transpose()
    }

    /// Where the archive's `path` would go. A link's target may be in another package, so it moves even if not kept.
    pub fn target(&self, path: &RelPath) -> Result<RelPath> {
        self.moved(&self.stripped(path)?)
    }

    fn stripped(&self, path: &RelPath) -> Result<RelPath> {
        let count = usize::from(self.layout.strip);
        path.splitn(count + 1, '/').nth(count).unwrap_or_default().parse()
    }

    fn moved(&self, path: &RelPath) -> Result<RelPath> {
        // In sorted order, a longer match comes after the shorter ones.
        match self.layout.moves.iter().rev().find_map(|(from, to)| Some((to, path.below(from)?))) {
            Some((to, rest)) => to.join(rest),
            None => Ok(path.clone()),
        }
    }
}
