//! Pins what linking needs to know of large libraries, so that `--slim` can do without them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::{Draft, unpack_whole};
use crate::catalog::manifest::Stub;
use crate::common::globs;
use crate::fetch::Fetcher;
use crate::host::elf::Elf;
use crate::unpack::listing::Node;

impl Draft {
    /// Reads the libraries that its rules name, from their verified archives.
    pub fn pin_stubs(&mut self, fetcher: &Fetcher) -> Result<()> {
        for (key, pattern) in self.rule.iter().flat_map(|rule| &rule.import.stubs) {
            let source = self.release.sources.get(key).with_context(|| format!("`{key}` is not pinned"))?;
            let folder = tempfile::tempdir()?;
            let (root, files) = unpack_whole(source, folder.path(), fetcher)?;
            let pattern = globs([pattern])?;
            for (path, _) in files.iter().filter(|(path, node)| matches!(node, Node::File(_)) && pattern.is_match(path))
            {
                let library = Elf::read(fs_err::File::open(root.join(path))?)?
                    .with_context(|| format!("`{path}` is no library"))?;
                let names: BTreeSet<&str> = library.functions.iter().map(|(name, _)| name.as_str()).collect();
                let versions: BTreeSet<_> = library.functions.iter().map(|(_, version)| version).collect();
                anyhow::ensure!(versions.len() == 1, "`{path}` has several symbol versions, which a stub cannot");
                self.release.stubs.push(Stub {
                    soname: library.soname.as_ref().with_context(|| format!("`{path}` has no soname"))?.parse()?,
                    version: versions.into_iter().flatten().next().map(|version| version.parse()).transpose()?,
                    functions: names.into_iter().collect::<Vec<_>>().join(" "),
                });
            }
        }
        Ok(())
    }
}
