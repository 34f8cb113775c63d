//! A prefix: objects merged into one tree, with generated files, links and patches.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::elf::{floor, older_glibc, stub};
use super::{View, placeholder};
use crate::catalog::manifest::{Floor, OlderGlibc, Patch, Stub};
use crate::common::error::refuse;
use crate::common::globs;
use crate::common::names::{Id, Name, RelPath};
use crate::store::{Shelf, Store};
use crate::unpack::listing::{FileInfo, Listing, Node};
use crate::unpack::tree::Tree;

/// Linux follows at most this many links in one path.
const MAX_LINKS: usize = 40;

/// What a prefix is made of, which its hash covers. Nothing in it depends on where the store is.
#[derive(Debug, Default, Serialize)]
pub struct Composition {
    /// The objects, each with patterns of its files to leave out.
    pub objects: BTreeMap<Id, Vec<String>>,
    /// Generated files.
    pub files: BTreeMap<RelPath, String>,
    /// Links, and the paths in the prefix that they lead to.
    pub links: BTreeMap<RelPath, RelPath>,
    /// Edits.
    pub patches: Vec<Patch>,
    /// Link stubs to generate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stubs: Vec<Stub>,
    /// Libraries to make for linking against older releases.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub floors: Vec<Floor>,
    /// Libraries to fit to an older glibc, in the views that run on the host's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub older_glibc: Option<OlderGlibc>,
    /// The `@conda` terms that it was solved for. Of two files with one path it keeps the first, since conda allows that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<Name>,
}

/// Where a path's content comes from.
enum Content<'a> {
    Stored(&'a Id, FileInfo),
    Generated(&'a str),
    Link(String),
}

impl Composition {
    /// Builds the prefix in `root`, to be used at `location`. Its objects are in the store.
    pub fn build(&self, store: &Store, root: &Path, location: &str, view: View) -> Result<Listing> {
        let mut contents = self.merge(store)?;
        drop_dead_links(&mut contents);
        let mut patches = self.patches.iter().map(Edit::new).collect::<Result<Vec<_>>>()?;
        let mut tree = Tree::new(root);
        for stub in &self.stubs {
            // Build systems look for a library in `lib`, and the loader shim knows a stub by its place.
            let name = format!("{}.so", stub.soname.split(".so").next().unwrap_or_default());
            tree.bytes(format!("lib/stubs/{name}").parse()?, false, &stub::library(stub)?)?;
            contents.insert(format!("lib/{name}").parse()?, Content::Link(format!("stubs/{name}")));
        }
        for wanted in &self.floors {
            add_floor(&mut tree, store, &contents, wanted).with_context(|| format!("cannot make `{}`", wanted.into))?;
        }
        let older = self.older_glibc.as_ref().filter(|_| view != View::SEALED);
        let too_new = globs(older.map(|older| &older.files))?;
        for (path, content) in contents {
            match content {
                Content::Link(text) => tree.link(path, text)?,
                Content::Generated(text) => tree.bytes(path, text.starts_with("#!"), text.as_bytes())?,
                Content::Stored(object, info) => {
                    let original = store.path(Shelf::Objects, object).join(&path);
                    let edits: Vec<&mut Edit> = patches.iter_mut().filter(|edit| edit.files.is_match(&path)).collect();
                    if edits.is_empty() && info.placeholder.is_none() {
                        let fitted = match older {
                            Some(older) if too_new.is_match(&path) => older_glibc::fit(&original, older)
                                .with_context(|| format!("cannot fit `{path}` to glibc {}", older.version))?,
                            _ => None,
                        };
                        match fitted {
                            Some(bytes) => tree.bytes(path, info.exec, &bytes)?,
                            None => tree.share(path, &original, info)?,
                        }
                        continue;
                    }
                    let mut bytes = edits.into_iter().fold(fs_err::read(&original)?, |bytes, edit| edit.apply(bytes));
                    if let Some(placeholder) = &info.placeholder {
                        bytes = placeholder::fill(&bytes, placeholder, location)
                            .with_context(|| format!("cannot place `{path}`"))?;
                    }
                    tree.bytes(path, info.exec, &bytes)?;
                }
            }
        }
        if let Some(Edit { patch, .. }) = patches.iter().find(|edit| !edit.applied && !edit.patch.optional) {
            bail!("a patch does not apply: nothing in `{}` matches `{}`", patch.files, patch.find);
        }
        tree.finish()
    }

    fn merge(&self, store: &Store) -> Result<BTreeMap<RelPath, Content<'_>>> {
        let mut merged = BTreeMap::<RelPath, (&Id, Node)>::new();
        for (object, left_out) in &self.objects {
            let left_out = globs(left_out)?;
            for (path, node) in store.record(Shelf::Objects, object)?.files {
                if left_out.is_match(&path) || self.files.contains_key(&path) || self.links.contains_key(&path) {
                    continue;
                }
                if let Some((other, _)) =
                    merged.get(&path).filter(|(_, theirs)| self.terms.is_empty() && !same_bytes(theirs, &node))
                {
                    refuse!(
                        "{} and {} bring different files for `{path}`", other.label(), object.label();
                        "leave one package out, or `skip` the file in its manifest"
                    );
                }
                merged.entry(path).or_insert((object, node));
            }
        }
        let stored = merged.into_iter().map(|(path, (object, node))| match node {
            Node::File(info) => (path, Content::Stored(object, info)),
            Node::Link(text) => (path, Content::Link(text)),
        });
        let files = self.files.iter().map(|(path, text)| (path.clone(), Content::Generated(text)));
        let links = self.links.iter().map(|(path, target)| (path.clone(), Content::Link(path.link_text(target))));
        Ok(stored.chain(files).chain(links).collect())
    }
}

/// The bytes of the stored file that `path` is, or is a link to.
fn read_stored(store: &Store, contents: &BTreeMap<RelPath, Content>, path: &RelPath) -> Result<Vec<u8>> {
    let mut real = path.clone();
    for _ in 0..MAX_LINKS {
        match contents.get(&real) {
            Some(Content::Link(text)) => real = real.follow(text)?,
            Some(Content::Stored(object, _)) => {
                return Ok(fs_err::read(store.path(Shelf::Objects, object).join(real))?);
            }
            _ => break,
        }
    }
    bail!("no package has `{path}`")
}

fn add_floor(tree: &mut Tree, store: &Store, contents: &BTreeMap<RelPath, Content>, wanted: &Floor) -> Result<()> {
    if !contents.contains_key(&wanted.old) {
        // A compiler that comes without an old release has no floor.
        return Ok(());
    }
    let mut library = read_stored(store, contents, &wanted.library)?;
    let mut archive = None;
    if let Some(pattern) = &wanted.archive {
        let matcher = globs([pattern])?;
        let path = contents
            .keys()
            .find(|path| matcher.is_match(path))
            .with_context(|| format!("nothing matches `{pattern}`"))?;
        archive = Some(read_stored(store, contents, path)?);
    }
    floor::lower(&mut library, &read_stored(store, contents, &wanted.old)?, archive.as_deref_mut(), &wanted.harmless)?;
    tree.bytes(wanted.into.clone(), false, &library)?;
    let archive_path = Path::new(&*wanted.into).with_extension("a").to_string_lossy().parse()?;
    archive.map_or(Ok(()), |bytes| tree.bytes(archive_path, false, &bytes))
}

fn same_bytes(a: &Node, b: &Node) -> bool {
    match (a, b) {
        (Node::File(a), Node::File(b)) => a.blake3 == b.blake3,
        _ => a == b,
    }
}

/// Drops links to what the chosen components lack, so that a linker moves on to the stubs instead of failing.
fn drop_dead_links(contents: &mut BTreeMap<RelPath, Content>) {
    let is_dead = |link: &&RelPath| matches!(contents[*link], Content::Link(_)) && !exists(contents, (*link).clone());
    for link in contents.keys().filter(is_dead).cloned().collect::<Vec<_>>() {
        contents.remove(&link);
    }
}

fn exists(contents: &BTreeMap<RelPath, Content>, mut path: RelPath) -> bool {
    use std::ops::Bound::{Included, Unbounded};
    for _ in 0..MAX_LINKS {
        let link = [&*path].into_iter().chain(path.folders()).find_map(|part| match contents.get_key_value(part) {
            Some((link, Content::Link(text))) => Some((link, text)),
            _ => None,
        });
        let Some((link, text)) = link else {
            let inside = format!("{path}/");
            let next = contents.range::<str, _>((Included(inside.as_str()), Unbounded)).next();
            return path.is_empty()
                || contents.contains_key(&path)
                || next.is_some_and(|(next, _)| next.starts_with(&inside));
        };
        match link.follow(text).and_then(|target| target.join(path.below(link).unwrap_or_default())) {
            Ok(followed) => path = followed,
            Err(_) => return false,
        }
    }
    false
}

/// A compiled patch.
struct Edit<'a> {
    patch: &'a Patch,
    files: globset::GlobSet,
    find: regex::bytes::Regex,
    applied: bool,
}

impl<'a> Edit<'a> {
    fn new(patch: &'a Patch) -> Result<Self> {
        ensure!(!patch.find.is_empty(), "the patch of `{}` has an empty `find`", patch.files);
        let find = regex::bytes::RegexBuilder::new(&patch.find).multi_line(true).build()?;
        Ok(Self { patch, files: globs([&patch.files])?, find, applied: false })
    }

    fn apply(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        if !self.find.is_match(&bytes) {
            return bytes;
        }
        self.applied = true;
        self.find.replace_all(&bytes, regex::bytes::NoExpand(self.patch.replace.as_bytes())).into_owned()
    }
}
