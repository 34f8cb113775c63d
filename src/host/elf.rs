//! What a program or library needs and offers, read without running it.

use std::collections::BTreeSet;
use std::io::{Read, Seek};

use anyhow::Result;
use object::read::elf::{Dyn, FileHeader, SectionHeader, Sym};
use object::{Endianness, ReadCache, ReadRef, elf};

const FATBIN_MAGIC: u64 = 0xba55_ed50;
const FATBIN_PTX: u64 = 1;

/// One 64-bit ELF file.
#[derive(Debug, Default)]
pub struct Elf {
    /// The name that programs load it by.
    pub soname: Option<String>,
    /// The libraries that it loads.
    pub needed: Vec<String>,
    /// The entries of its RPATH and RUNPATH.
    pub search_path: Vec<String>,
    /// The symbol versions that it needs, such as `GLIBC_2.28`.
    pub needed_versions: BTreeSet<String>,
    /// The functions that it offers, each with its version.
    pub functions: Vec<(String, Option<String>)>,
    /// The GPUs that it has code for: `sm_80`, `compute_90` for PTX, or `gfx90a`.
    pub gpu_code: BTreeSet<String>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Elf {
    /// `None` if `file` is something else.
    pub fn read(file: impl Read + Seek) -> Result<Option<Self>> {
        let data = &ReadCache::new(file);
        let Ok(header) = elf::FileHeader64::<Endianness>::parse(data) else { return Ok(None) };
        let endian = header.endian()?;
        let (sections, mut found) = (header.sections(endian, data)?, Self::default());
        if let Some((entries, strings)) = sections.dynamic(endian, data)? {
            let strings = sections.strings(endian, data, strings)?;
            for entry in entries {
                let value = || entry.string(endian, strings).map(text);
                match entry.tag(endian) {
                    elf::DT_SONAME => found.soname = Some(value()?),
                    elf::DT_NEEDED => found.needed.push(value()?),
                    elf::DT_RPATH | elf::DT_RUNPATH => found.search_path.extend(value()?.split(':').map(str::to_owned)),
                    _ => {}
                }
            }
        }
        let (symbols, versions) =
            (sections.symbols(endian, data, elf::SHT_DYNSYM)?, sections.versions(endian, data)?.unwrap_or_default());
        for (index, symbol) in symbols.enumerate().skip(1) {
            let version = versions.version(versions.version_index(endian, index).index())?;
            match version {
                Some(version) if version.file().is_some() => drop(found.needed_versions.insert(text(version.name()))),
                _ if symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(endian) => {
                    found
                        .functions
                        .push((text(symbols.symbol_name(endian, symbol)?), version.map(|it| text(it.name()))));
                }
                _ => {}
            }
        }
        let targets = regex::bytes::Regex::new("amdhsa--(gfx[0-9a-f]{3,4})")?;
        for section in sections.iter() {
            match (sections.section_name(endian, section)?, section.file_range(endian)) {
                (b".nv_fatbin" | b"__nv_relfatbin", Some((start, size))) => {
                    found.read_fatbins(data, start, start.saturating_add(size));
                }
                (b".hip_fatbin", _) => {
                    found.gpu_code.extend(targets.captures_iter(section.data(endian, data)?).map(|it| text(&it[1])));
                }
                _ => {}
            }
        }
        Ok(Some(found))
    }

    /// A section holds containers, and each container a run of entries. Only their headers are read.
    fn read_fatbins<'a>(&mut self, data: impl ReadRef<'a>, mut at: u64, end: u64) {
        let number = |at: u64, size| {
            data.read_bytes_at(at, size)
                .map_or(0, |bytes| bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
        };
        while at < end && number(at, 4) == FATBIN_MAGIC {
            let first = at + number(at + 6, 2).max(16);
            let (mut entry, last) = (first, first.saturating_add(number(at + 8, 8)).min(end));
            while entry < last && number(entry + 4, 4) >= 32 {
                let kind = if number(entry, 2) == FATBIN_PTX { "compute" } else { "sm" };
                self.gpu_code.insert(format!("{kind}_{}", number(entry + 28, 4)));
                entry = (entry + number(entry + 4, 4)).saturating_add(number(entry + 8, 8));
            }
            at = last.max(first).checked_next_multiple_of(8).unwrap_or(end);
        }
    }
}
