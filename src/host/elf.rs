//! What a program or library needs and offers, read without running it.

use std::collections::BTreeSet;
use std::io::{Read, Seek};

use anyhow::Result;
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, Sym};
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
    /// The entries of its RPATH, which also serve the libraries that it loads.
    pub rpath: Vec<String>,
    /// The entries of its RUNPATH.
    pub runpath: Vec<String>,
    /// The symbol versions that it needs.
    pub needed_versions: Vec<NeededVersion>,
    /// The symbol versions that it offers.
    pub versions: BTreeSet<String>,
    /// The functions that it offers, each with its version.
    pub functions: Vec<(String, Option<String>)>,
    /// The GPUs that it has code for: `sm_80`, `compute_90` for PTX, or `gfx90a`.
    pub gpu_code: BTreeSet<String>,
}

/// A symbol version that a library must have.
#[derive(Debug)]
pub struct NeededVersion {
    /// Such as `libc.so.6`.
    pub library: String,
    /// Such as `GLIBC_2.28`.
    pub name: String,
}

type Sections<'a, R> = SectionTable<'a, elf::FileHeader64<Endianness>, R>;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Elf {
    /// `None` if `file` is something else.
    pub fn read(file: impl Read + Seek) -> Result<Option<Self>> {
        Self::read_parts(file, true)
    }

    /// Like `read`, but with only what the loader looks at to find libraries.
    pub fn read_needs(file: impl Read + Seek) -> Result<Option<Self>> {
        Self::read_parts(file, false)
    }

    fn read_parts(file: impl Read + Seek, with_code: bool) -> Result<Option<Self>> {
        let data = &ReadCache::new(file);
        let Ok(header) = elf::FileHeader64::<Endianness>::parse(data) else { return Ok(None) };
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        let mut found = Self::default();
        found.read_libraries(&sections, endian, data)?;
        found.read_versions(&sections, endian, data)?;
        if with_code {
            found.read_functions(&sections, endian, data)?;
            found.read_gpu_code(&sections, endian, data)?;
        }
        Ok(Some(found))
    }

    fn read_libraries<'a, R: ReadRef<'a>>(
        &mut self,
        sections: &Sections<'a, R>,
        endian: Endianness,
        data: R,
    ) -> Result<()> {
        let Some((entries, strings)) = sections.dynamic(endian, data)? else { return Ok(()) };
        let strings = sections.strings(endian, data, strings)?;
        for entry in entries {
            let value = || entry.string(endian, strings).map(text);
            match entry.tag(endian) {
                elf::DT_SONAME => self.soname = Some(value()?),
                elf::DT_NEEDED => self.needed.push(value()?),
                elf::DT_RPATH => self.rpath.extend(value()?.split(':').map(str::to_owned)),
                elf::DT_RUNPATH => self.runpath.extend(value()?.split(':').map(str::to_owned)),
                _ => {}
            }
        }
        Ok(())
    }

    fn read_versions<'a, R: ReadRef<'a>>(
        &mut self,
        sections: &Sections<'a, R>,
        endian: Endianness,
        data: R,
    ) -> Result<()> {
        if let Some((mut libraries, strings)) = sections.gnu_verneed(endian, data)? {
            let strings = sections.strings(endian, data, strings)?;
            while let Some((library, needs)) = libraries.next()? {
                for need in needs {
                    self.needed_versions.push(NeededVersion {
                        library: text(library.file(endian, strings)?),
                        name: text(need?.name(endian, strings)?),
                    });
                }
            }
        }
        if let Some((mut definitions, strings)) = sections.gnu_verdef(endian, data)? {
            let strings = sections.strings(endian, data, strings)?;
            while let Some((_, mut names)) = definitions.next()? {
                // Any further names are those of the versions that it builds on.
                if let Some(name) = names.next()? {
                    self.versions.insert(text(name.name(endian, strings)?));
                }
            }
        }
        Ok(())
    }

    fn read_functions<'a, R: ReadRef<'a>>(
        &mut self,
        sections: &Sections<'a, R>,
        endian: Endianness,
        data: R,
    ) -> Result<()> {
        let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM)?;
        let versions = sections.versions(endian, data)?.unwrap_or_default();
        for (index, symbol) in symbols.enumerate() {
            if symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(endian) {
                let version = versions.version(versions.version_index(endian, index).index())?;
                self.functions.push((text(symbols.symbol_name(endian, symbol)?), version.map(|it| text(it.name()))));
            }
        }
        Ok(())
    }

    fn read_gpu_code<'a, R: ReadRef<'a>>(
        &mut self,
        sections: &Sections<'a, R>,
        endian: Endianness,
        data: R,
    ) -> Result<()> {
        let targets = regex::bytes::Regex::new("amdhsa--(gfx[0-9a-f]{3,4})")?;
        for section in sections.iter() {
            match (sections.section_name(endian, section)?, section.file_range(endian)) {
                (b".nv_fatbin" | b"__nv_relfatbin", Some((start, size))) => {
                    self.read_fatbins(data, start, start.saturating_add(size));
                }
                (b".hip_fatbin", _) => {
                    self.gpu_code.extend(targets.captures_iter(section.data(endian, data)?).map(|it| text(&it[1])));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A section holds containers, and each container a run of entries. Only their headers are read.
    fn read_fatbins<'a>(&mut self, data: impl ReadRef<'a>, mut at: u64, end: u64) {
        let number = |at: u64, size| {
            data.read_bytes_at(at, size)
                .map_or(0, |bytes| bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
        };
        while at < end && number(at, 4) == FATBIN_MAGIC {
            let first = at + number(at + 6, 2).max(16);
            let last = first.saturating_add(number(at + 8, 8)).min(end);
            let mut entry = first;
            while entry < last && number(entry + 4, 4) >= 32 {
                let kind = if number(entry, 2) == FATBIN_PTX { "compute" } else { "sm" };
                self.gpu_code.insert(format!("{kind}_{}", number(entry + 28, 4)));
                entry = (entry + number(entry + 4, 4)).saturating_add(number(entry + 8, 8));
            }
            at = last.max(first).checked_next_multiple_of(8).unwrap_or(end);
        }
    }
}
