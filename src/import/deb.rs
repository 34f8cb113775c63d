//! Pins `.deb` files from the `Packages` index of a Debian-style repository.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Seek};

use anyhow::{Context, Result};

use super::{Draft, archive_of, ranges};
use crate::catalog::source::{Location, Origin, Source};
use crate::common::report;
use crate::fetch::Fetcher;
use crate::resolve::package::layout;
use crate::unpack::decode::decompress;

/// A repository's packages, by name.
pub struct Index(BTreeMap<String, Source>);

impl Index {
    /// Reads `Packages` files, plain or compressed. Their paths count from `root` at `origin`.
    pub fn load(files: &[Location], origin: Origin, root: &str, fetcher: &Fetcher) -> Result<Self> {
        let mut packages = BTreeMap::new();
        for file in files {
            let bytes = fetcher.read_index(file)?;
            let name = file.to_string();
            let text: Box<dyn Read> = if name.ends_with("Packages") {
                Box::new(bytes.as_slice())
            } else {
                decompress(&name, bytes.as_slice())?
            };
            for stanza in deb822_fast::Deb822::iter_paragraphs_from_reader(BufReader::new(text)) {
                let stanza = stanza.with_context(|| format!("cannot read `{name}`"))?;
                let field = |key: &str| stanza.get(key).with_context(|| format!("an entry of `{name}` has no `{key}`"));
                let version = field("Version")?;
                let upstream =
                    version.rsplit(':').next().and_then(|it| it.split(['-', '~', '+']).next()).unwrap_or(version);
                let source = Source {
                    version: Some(upstream.to_owned()),
                    from: Location::Origin(origin, format!("./{root}/{}", field("Filename")?).parse()?),
                    size: stanza.get("Size").map(str::parse).transpose()?,
                    sha256: field("SHA256")?.parse()?,
                    ranges: Vec::new(),
                };
                packages.insert(field("Package")?.to_owned(), source);
            }
        }
        Ok(Self(packages))
    }

    /// Pins the archives that the draft's components name and that are not pinned yet.
    pub fn pin(&self, draft: &mut Draft, fetcher: &Fetcher) -> Result<()> {
        let rule = draft
            .rule
            .clone()
            .with_context(|| format!("no manifest lists the packages that make up `{}`", draft.name))?;
        for name in draft.archives() {
            if !draft.release.sources.contains_key(name.as_str()) {
                match self.0.get(&name) {
                    Some(source) => drop(draft.release.sources.insert(name.parse()?, source.clone())),
                    None => report::notice(format_args!("note: the index has no `{name}`")),
                }
            }
        }
        for key in &rule.import.ranges {
            let mut source = self.0.get(archive_of(key)).with_context(|| format!("the index has no `{key}`"))?.clone();
            report::notice(format_args!("Finding the ranges of {key}"));
            let folder = tempfile::tempdir()?;
            let mut archive = fetcher.fetch(&source, &folder.path().join("partial"), &|_| Ok(()), |download| {
                let mut file = tempfile::tempfile()?;
                std::io::copy(download, &mut file)?;
                Ok(file)
            })?;
            archive.rewind()?;
            source.ranges = ranges::find(&archive, &layout(&rule.pick, key))?;
            draft.release.sources.insert(key.clone(), source);
        }
        Ok(())
    }
}
