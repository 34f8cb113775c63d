//! Fits a library to an older glibc than it was linked against.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use memmap2::{MmapMut, MmapOptions};
use object::elf;
use object::read::elf::FileHeader;

use super::{ENDIAN, Edits, Header};
use crate::catalog::manifest::OlderGlibc;
use crate::spec::version::Version;

/// The bytes of the stored file at `path` once it is fitted; `None` if it needs no change.
pub fn fit(path: &Path, older: &OlderGlibc) -> Result<Option<MmapMut>> {
    // SAFETY: nothing writes to a stored file. Some are a gigabyte, of which only the changed pages take memory.
    let mut bytes = unsafe { MmapOptions::new().map_copy(fs_err::File::open(path)?.file()) }?;
    let edits = find_edits(&bytes, older)?;
    if edits.changes.is_empty() {
        return Ok(None);
    }
    edits.apply(&mut bytes)?;
    Ok(Some(bytes))
}

fn find_edits(file: &[u8], older: &OlderGlibc) -> Result<Edits> {
    let mut edits = Edits::of(file);
    let Ok(header) = Header::parse(file) else { return Ok(edits) };
    let sections = header.sections(ENDIAN, file)?;
    let Some((mut libraries, strings)) = sections.gnu_verneed(ENDIAN, file)? else { return Ok(edits) };
    let strings = sections.strings(ENDIAN, file, strings)?;
    let mut dropped = HashSet::new();
    while let Some((_, needs)) = libraries.next()? {
        let needs = needs.collect::<Result<Vec<_>, _>>()?;
        let is_too_new = |need: &&elf::Vernaux<object::LittleEndian>| {
            let name = String::from_utf8_lossy(need.name(ENDIAN, strings).unwrap_or_default());
            name.strip_prefix("GLIBC_").and_then(|it| it.parse::<Version>().ok()).is_some_and(|it| it > older.version)
        };
        let (too_new, others): (Vec<&elf::Vernaux<_>>, Vec<_>) = needs.into_iter().partition(is_too_new);
        for need in too_new {
            // A need cannot be taken out without moving the others, so it repeats one of them.
            let other = others.first().context("it needs nothing older of that library")?;
            dropped.insert(need.vna_other.get(ENDIAN).0);
            edits.change(need, |need| {
                need.vna_name = other.vna_name;
                need.vna_hash = other.vna_hash;
            });
        }
    }
    let symbols = sections.symbols(ENDIAN, file, elf::SHT_DYNSYM)?;
    let (versions, _) = sections.gnu_versym(ENDIAN, file)?.context("its symbols have no versions")?;
    for (symbol, version) in symbols.iter().zip(versions).filter(|(_, it)| dropped.contains(&it.0.get(ENDIAN).0)) {
        edits.change(version, |version| version.0.set(ENDIAN, elf::VER_NDX_GLOBAL.into()));
        let name = symbols.symbol_name(ENDIAN, symbol)?;
        if let Some(prefix) = older.drop_prefixes.iter().find(|prefix| name.starts_with(prefix.as_bytes())) {
            let rest = symbol.st_name.get(ENDIAN) + u32::try_from(prefix.len())?;
            edits.change(symbol, |symbol| symbol.st_name.set(ENDIAN, rest));
        }
    }
    Ok(edits)
}
