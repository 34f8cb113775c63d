//! Recognises packages that were installed by other means, by their own headers.

use std::path::Path;

use anyhow::Result;
use regex::Regex;

use super::manifest::Detect;
use super::{Catalog, Family};
use crate::common::files::read_text;
use crate::common::names::Name;
use crate::spec::version::{Range, Version};

/// The groups of the first match of `pattern`, joined by dots.
fn fields(pattern: &str, text: &str) -> Result<Option<String>> {
    let groups =
        |found: regex::Captures| found.iter().skip(1).flatten().map(|it| it.as_str()).collect::<Vec<_>>().join(".");
    Ok(Regex::new(pattern)?.captures(text).map(groups))
}

impl Detect {
    /// The version of the copy at `root`, if one is there.
    pub fn version_at(&self, root: &Path) -> Result<Option<Version>> {
        for text in self.files.iter().filter_map(|file| read_text(&root.join(file)).ok()?) {
            if let Some(version) = fields(&self.version, &text)? {
                return version.parse().map(Some);
            }
        }
        Ok(None)
    }

    /// The toolkit that an archive's name says it was built for.
    pub fn toolkit_in(&self, file_name: &str) -> Result<Option<(Name, Range)>> {
        for (toolkit, pattern) in &self.built_for {
            if let Some(version) = fields(pattern, file_name)? {
                return Ok(Some((toolkit.clone(), version.parse()?)));
            }
        }
        Ok(None)
    }
}

impl Catalog {
    /// The package at `root`. A toolkit counts before the libraries that were copied into it.
    pub fn identify(&self, root: &Path) -> Result<Option<(&Family, Version)>> {
        let mut found = Vec::new();
        for family in self.families() {
            if let Some(detect) = &family.detect
                && let Some(version) = detect.version_at(root)?
            {
                found.push((family, version));
            }
        }
        Ok(found.into_iter().min_by_key(|(family, _)| family.role))
    }
}
