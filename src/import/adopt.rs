//! Pins a folder or an archive that the user already has.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Draft, unpack_whole};
use crate::catalog::Catalog;
use crate::catalog::source::{Layout, Location, Source};
use crate::common::error::{Hint, refuse};
use crate::fetch::{Fetcher, folder};
use crate::host::Platform;
use crate::spec::Term;
use crate::unpack::listing::Listing;

/// A folder that has one of these is a package's root, and not a wrapper around it.
const ROOT_FOLDERS: [&str; 5] = ["bin", "include", "lib", "lib64", "targets"];

/// A draft of the package at `path`. `named` says what it is where its own headers do not.
pub fn pin(catalog: &Catalog, path: &Path, named: Option<&Term>, scratch: &Path, fetcher: &Fetcher) -> Result<Draft> {
    let source = source(&fs_err::canonicalize(path)?, scratch)?;
    let (unpacked, files) = unpack_whole(&source, scratch, fetcher)?;
    let wrappers = wrappers(&files);
    let found = catalog.identify(&unpacked.join(wrappers.join("/")))?;
    let found = found.filter(|(family, _)| named.is_none_or(|term| term.name == family.name || term.version.is_none()));
    let (name, version) = match (named, found) {
        (Some(Term { name, version: Some(version), .. }), _) => (name.clone(), version.clone()),
        (named, Some((family, version))) => (named.map_or(&family.name, |term| &term.name).clone(), version),
        _ => refuse!("cannot tell what `{}` holds", path.display(); "say so, as in `--as cudnn-8.0.5`"),
    };
    let mut draft = Draft::new(catalog, &name, version, None, Platform::HOST)?;
    if let Some(detect) = catalog.find(&name).and_then(|family| family.detect.as_ref()) {
        draft.release.fits.requires.extend(detect.toolkit_in(&source.file_name())?);
    }
    draft.release.sources.insert(name.parse()?, source);
    draft.layout = Some(Layout { strip: wrappers.len().try_into()?, ..Layout::default() });
    Ok(draft)
}

fn source(path: &Path, scratch: &Path) -> Result<Source> {
    path.to_str().context("the path is not UTF-8").hint("rename it")?;
    let (from, mut file) = if path.is_dir() {
        (Location::Folder(path.into()), folder::pack(path, scratch)?)
    } else {
        (Location::File(path.into()), fs_err::File::open(path)?.into())
    };
    let mut hasher = ring::digest::Context::new(&ring::digest::SHA256);
    let mut buffer = vec![0; 1 << 20];
    while let count @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
    }
    Ok(Source {
        version: None,
        from,
        size: Some(file.metadata()?.len()),
        sha256: hasher.finish().into(),
        ranges: Vec::new(),
    })
}

/// The leading folders that hold everything else.
fn wrappers(files: &Listing) -> Vec<&str> {
    let only_folder = |depth: usize| {
        let names: BTreeSet<Option<&str>> =
            files.keys().map(|path| path.split('/').nth(depth + 1).and(path.split('/').nth(depth))).collect();
        names.first().copied().flatten().filter(|name| names.len() == 1 && !ROOT_FOLDERS.contains(name))
    };
    (0..).map_while(only_folder).collect()
}
