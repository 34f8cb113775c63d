//! Unpacks archives as they stream in. No script in them is ever run.

mod bzip;
pub mod decode;
pub mod listing;
pub mod select;
pub mod tree;
pub mod write;

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use rattler_conda_types::package::{FileMode, PathsJson};
use tar::EntryType;

use crate::catalog::source::{Layout, Source};
use crate::common::names::RelPath;
use listing::{Listing, Node, Placeholder};
use select::Selector;
use tree::Tree;

/// An archive may unpack to this many times its size, plus the allowance, and never to more than the maximum.
const MAX_RATIO: u64 = 200;
const ALLOWANCE: u64 = 256 << 20;
const MAX_BYTES: u64 = 128 << 30;
/// The most that one entry's headers, or conda's list of paths, may take in memory.
const MAX_METADATA: u64 = 64 << 20;

/// Unpacks `source`, whose pinned bytes `input` gives, into the empty folder `root`.
pub fn unpack(source: &Source, layout: &Layout, input: &mut dyn BufRead, root: &Path) -> Result<Listing> {
    let name = source.file_name().to_lowercase();
    let mut unpacker = Unpacker {
        selector: Selector::new(layout)?,
        tree: Tree::new(root),
        budget: source
            .size
            .map_or(MAX_BYTES, |size| size.saturating_mul(MAX_RATIO).saturating_add(ALLOWANCE).min(MAX_BYTES)),
        is_conda: source.is_conda(),
        conda_paths: None,
    };
    match name.rsplit('.').next().unwrap_or_default() {
        _ if !source.ranges.is_empty() => {
            for range in &source.ranges {
                let mut blocks = input.take(range.size);
                unpacker.tar(decode::range_stream(range, &mut blocks)?)?;
                io::copy(&mut blocks, &mut io::sink())?;
            }
        }
        // The name is in no key, so it must not choose between two readings of the same bytes.
        "conda" | "zip" | "whl" if source.is_conda() => unpacker.conda(input, root)?,
        "zip" | "whl" => {
            let archive = spool(input, root)?;
            anyhow::ensure!(archive.offset() == 0, "it is something else with a zip file at its end");
            unpacker.zip(archive)?;
        }
        "deb" => unpacker.deb(input)?,
        _ => unpacker.tar(decode::decompress(&name, input)?)?,
    }
    unpacker.finish()
}

/// Opens a zip file, whose index comes last, by way of a nameless file in `folder`.
fn spool(input: &mut dyn BufRead, folder: &Path) -> Result<zip::ZipArchive<BufReader<std::fs::File>>> {
    let mut file = tempfile::tempfile_in(folder)?;
    io::copy(input, &mut file)?;
    Ok(zip::ZipArchive::new(BufReader::new(file))?)
}

/// A reader that fails once it has given its allowance, which the owner can renew.
struct Metered<R> {
    inner: R,
    allowance: Rc<Cell<u64>>,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("an entry's headers are larger than the limit of 64 MiB"))?);
        Ok(count)
    }
}

struct Unpacker<'a> {
    selector: Selector<'a>,
    tree: Tree,
    /// The bytes it may still decode.
    budget: u64,
    /// Whether `info/` describes the package and is no part of it.
    is_conda: bool,
    conda_paths: Option<PathsJson>,
}

impl Unpacker<'_> {
    fn spend(&mut self, bytes: u64) -> Result<()> {
        self.budget = self.budget.checked_sub(bytes).with_context(|| {
            format!("it unpacks to more than the limit: {MAX_RATIO} times its size plus 256 MiB, and at most 128 GiB")
        })?;
        Ok(())
    }

    fn conda(&mut self, mut input: &mut dyn BufRead, root: &Path) -> Result<()> {
        let mut member = |name: String, content: &mut dyn Read| {
            if !name.ends_with(".tar.zst") {
                return Ok(());
            }
            self.tar(decode::decompress(&name, BufReader::with_capacity(128 << 10, content))?)
        };
        // A zip file written to a pipe has no sizes in its headers, which this flag says, so it cannot be streamed.
        if input.fill_buf()?.get(6).is_some_and(|flags| flags & 8 != 0) {
            let mut archive = spool(input, root)?;
            for index in 0..archive.len() {
                let mut file = archive.by_index(index)?;
                member(file.name()?.to_string(), &mut file)?;
            }
        } else {
            while let Some(mut file) = zip::read::read_zipfile_from_stream(&mut input)? {
                member(file.name()?.to_string(), &mut file)?;
            }
        }
        Ok(())
    }

    fn deb(&mut self, input: &mut dyn BufRead) -> Result<()> {
        let mut archive = ar::Archive::new(input);
        while let Some(member) = archive.next_entry() {
            let member = member?;
            let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
            if name.starts_with("data.tar") {
                return self.tar(decode::decompress(&name, BufReader::with_capacity(128 << 10, member))?);
            }
        }
        bail!("it has no `data.tar`")
    }

    fn zip(&mut self, mut archive: zip::ZipArchive<impl Read + io::Seek>) -> Result<()> {
        for index in 0..archive.len() {
            let mut file = archive.by_index(index)?;
            let path: RelPath = file.name()?.parse()?;
            let size = file.size();
            let is_link = file.is_symlink();
            let mode = file.unix_mode().unwrap_or(0);
            let Some(place) = self.selector.place(&path)?.filter(|_| !file.is_dir()) else { continue };
            self.spend(size)?;
            if is_link {
                self.link(&path, place, &io::read_to_string(file.take(4096))?)?;
            } else {
                self.tree.file(place, mode & 0o100 != 0, size, &mut file)?;
            }
        }
        Ok(())
    }

    fn tar(&mut self, input: impl Read) -> Result<()> {
        let allowance = Rc::new(Cell::new(MAX_METADATA));
        let mut archive = tar::Archive::new(Metered { inner: input, allowance: Rc::clone(&allowance) });
        for entry in archive.entries()? {
            let mut entry = entry?;
            let headers = MAX_METADATA.saturating_sub(allowance.get());
            self.spend(headers.saturating_add(entry.size()))?;
            allowance.set(entry.size() + MAX_METADATA);
            self.tar_entry(&mut entry)?;
        }
        Ok(())
    }

    fn tar_entry(&mut self, entry: &mut tar::Entry<impl Read>) -> Result<()> {
        let kind = entry.header().entry_type();
        if matches!(kind, EntryType::Directory | EntryType::XGlobalHeader) {
            return Ok(());
        }
        let path: RelPath = std::str::from_utf8(&entry.path_bytes()).context("a name is not UTF-8")?.parse()?;
        if self.is_conda && path.below("info").is_some() {
            if &*path == "info/paths.json" {
                let json = serde_json::from_reader(BufReader::new(entry.take(MAX_METADATA)));
                self.conda_paths = Some(json.context("cannot read `info/paths.json`")?);
            }
            return Ok(());
        }
        let Some(place) = self.selector.place(&path)? else { return Ok(()) };
        let target = String::from_utf8(entry.link_name_bytes().unwrap_or_default().into_owned())?;
        match kind {
            EntryType::Regular | EntryType::Continuous => {
                let size = entry.size();
                let exec = entry.header().mode()? & 0o100 != 0;
                self.tree.file(place, exec, size, entry)
            }
            EntryType::Symlink => self.link(&path, place, &target),
            EntryType::Link => self.tree.alias(place, &self.selector.target(&target.parse()?)?),
            _ => bail!("`{path}` is a device, pipe or sparse file, which no package may hold"),
        }
    }

    fn link(&mut self, path: &RelPath, place: RelPath, target: &str) -> Result<()> {
        let text = place.link_text(&self.selector.target(&path.follow(target)?)?);
        self.tree.link(place, text)
    }

    fn finish(mut self) -> Result<Listing> {
        for entry in self.conda_paths.take().into_iter().flat_map(|json| json.paths) {
            let Some(placeholder) = entry.prefix_placeholder.filter(|it| !it.placeholder.is_empty()) else { continue };
            let place = self.selector.place(&entry.relative_path.to_string_lossy().parse()?)?;
            if let Some(Node::File(info)) = place.and_then(|place| self.tree.listing().get_mut(&place)) {
                let binary = placeholder.file_mode == FileMode::Binary;
                info.placeholder = Some(Placeholder { text: placeholder.placeholder, binary });
            }
        }
        self.tree.finish()
    }
}
