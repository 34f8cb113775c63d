//! A library to link against, with which programs ask no more of the run-time library than an old release has.
//!
//! It is the new release with other default versions. A symbol that the old release has gets its old version. A newer
//! one comes from the static archive if it keeps no state. Any other stays with the run-time library, since a second
//! copy of its state would be wrong, and a program that uses it needs a release that has it. Libraries on the link
//! line still find every version that they ask for, so links stay strict.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use object::LittleEndian;
use object::elf::{self, Versym, VersymIndex};
use object::read::elf::{FileHeader, Sym};

use super::{ENDIAN, Edits, Header, newer_functions};

/// The bit by which a symbol's version is not its default one.
const NOT_DEFAULT: u16 = 0x8000;

/// One version of a symbol that a library defines.
struct Export<'a> {
    name: &'a [u8],
    version: &'a [u8],
    record: &'a Versym<LittleEndian>,
}

impl Export<'_> {
    fn is_default(&self) -> bool {
        self.record.0.get(ENDIAN).0 & NOT_DEFAULT == 0
    }
}

fn exports(library: &[u8]) -> Result<Vec<Export<'_>>> {
    let sections = Header::parse(library)?.sections(ENDIAN, library)?;
    let symbols = sections.symbols(ENDIAN, library, elf::SHT_DYNSYM)?;
    let versions = sections.versions(ENDIAN, library)?.unwrap_or_default();
    let (records, _) = sections.gnu_versym(ENDIAN, library)?.context("its symbols have no versions")?;
    let mut found = Vec::new();
    for (symbol, record) in symbols.iter().zip(records).filter(|(symbol, _)| !symbol.is_undefined(ENDIAN)) {
        let name = symbols.symbol_name(ENDIAN, symbol)?;
        // Each version has a symbol of its own name, which only says that it exists.
        if let Some(version) = versions.version(record.0.get(ENDIAN).index())?.filter(|version| version.name() != name)
        {
            found.push(Export { name, version: version.name(), record });
        }
    }
    Ok(found)
}

/// Turns `library` into one to link against in place of `old`, and `archive` into the newer functions that go with it.
pub fn lower(library: &mut [u8], old: &[u8], archive: Option<&mut [u8]>, harmless: &[String]) -> Result<()> {
    let old_exports = exports(old)?.into_iter().filter(Export::is_default);
    let old_versions: HashMap<&[u8], &[u8]> = old_exports.map(|export| (export.name, export.version)).collect();
    let all = exports(library)?;
    let is_newer = |export: &&Export| export.is_default() && !old_versions.contains_key(export.name);
    let mut linked_statically: HashSet<&[u8]> = all.iter().filter(is_newer).map(|export| export.name).collect();
    if let Some(archive) = archive {
        newer_functions::keep(archive, &old_versions.keys().copied().collect(), &mut linked_statically, harmless)?;
    }
    let mut edits = Edits::of(library);
    for export in &all {
        let is_default = match old_versions.get(export.name) {
            Some(version) => *version == export.version,
            None => export.is_default() && !linked_statically.contains(export.name),
        };
        if is_default != export.is_default() {
            edits.change(export.record, |record| {
                record.0.set(ENDIAN, VersymIndex(record.0.get(ENDIAN).0 ^ NOT_DEFAULT));
            });
        }
    }
    edits.apply(library)
}
