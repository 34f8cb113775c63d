//! Cuts a run-time library's static archive down to its newer functions that keep no state.
//!
//! The archive has a section for each function and variable. Those that the wanted functions lead to are *live*, and
//! become private to whatever links them. All that the shared library has is left to it. The rest stays in place,
//! but can no longer be named, run at start-up or draw in anything else.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use object::LittleEndian;
use object::elf::{self, SectionHeader64, Sym64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::read::{SectionIndex, SymbolIndex};

use super::{ENDIAN, Edits, Header};

type Names<'a> = HashSet<&'a [u8]>;

/// A section of the archive: its member's number, and its own.
type Place = (usize, SectionIndex);

struct Member<'a> {
    data: &'a [u8],
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    /// The symbols that each section refers to.
    uses: HashMap<SectionIndex, Vec<SymbolIndex>>,
}

impl<'a> Member<'a> {
    fn parse(data: &'a [u8]) -> Result<Self> {
        let sections = Header::parse(data)?.sections(ENDIAN, data)?;
        let mut uses = HashMap::new();
        for section in sections.iter() {
            if let Some((relocations, _)) = section.rela(ENDIAN, data)? {
                let symbols = relocations.iter().filter_map(|relocation| relocation.symbol(ENDIAN, false));
                uses.insert(section.info_link(ENDIAN), symbols.collect());
            }
        }
        Ok(Self { data, sections, symbols: sections.symbols(ENDIAN, data, elf::SHT_SYMTAB)?, uses })
    }

    fn name(&self, symbol: &Sym64<LittleEndian>) -> &'a [u8] {
        self.symbols.symbol_name(ENDIAN, symbol).unwrap_or_default()
    }

    fn home(&self, index: SymbolIndex) -> Option<SectionIndex> {
        self.symbols.symbol_section(ENDIAN, self.symbols.symbol(index).ok()?, index).ok()?
    }

    fn is_named(&self, section: &SectionHeader64<LittleEndian>, starts: &[&str]) -> bool {
        let name = self.sections.section_name(ENDIAN, section).unwrap_or_default();
        starts.iter().any(|start| name.starts_with(start.as_bytes()))
    }

    /// Whether only the tables for unwinding lead to `section`.
    fn serves_exceptions(&self, section: &SectionHeader64<LittleEndian>) -> bool {
        self.is_named(section, &[".gcc_except_table", ".data.rel.local.DW.ref.", ".data.DW.ref."])
    }

    fn holds_state(&self, section: &SectionHeader64<LittleEndian>, harmless: &[String]) -> bool {
        let name = String::from_utf8_lossy(self.sections.section_name(ENDIAN, section).unwrap_or_default());
        section.sh_flags(ENDIAN).contains(elf::SHF_WRITE)
            && !self.is_named(section, &[".data.rel.ro"])
            && !self.serves_exceptions(section)
            && !harmless.iter().any(|part| name.contains(part))
    }
}

/// Which section leads to which.
type Graph = HashMap<Place, Vec<Place>>;

fn reached(graph: &Graph, starts: impl Iterator<Item = Place>) -> HashSet<Place> {
    let mut seen = HashSet::new();
    let mut open: Vec<Place> = starts.collect();
    while let Some(place) = open.pop() {
        if seen.insert(place) {
            open.extend(graph.get(&place).into_iter().flatten());
        }
    }
    seen
}

struct Archive<'a> {
    members: Vec<Member<'a>>,
    /// Where each global symbol is first defined.
    definitions: HashMap<&'a [u8], Place>,
}

impl<'a> Archive<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut archive = Self { members: Vec::new(), definitions: HashMap::new() };
        for (number, member) in ArchiveFile::parse(bytes)?.members().enumerate() {
            let member = Member::parse(member?.data(bytes)?)?;
            for (index, symbol) in member.symbols.enumerate().filter(|(_, symbol)| !symbol.is_local()) {
                if let Some(section) = member.home(index) {
                    archive.definitions.entry(member.name(symbol)).or_insert((number, section));
                }
            }
            archive.members.push(member);
        }
        Ok(archive)
    }

    /// Every reference, but for those to the symbols `shared`.
    fn graph(&self, shared: &Names) -> Graph {
        let mut graph = Graph::new();
        for (number, member) in self.members.iter().enumerate() {
            let target = |index: &SymbolIndex| {
                let symbol = member.symbols.symbol(*index).ok()?;
                if symbol.is_local() {
                    return Some((number, member.home(*index)?));
                }
                let name = member.name(symbol);
                self.definitions.get(name).copied().filter(|_| !shared.contains(name))
            };
            graph.extend(
                member
                    .uses
                    .iter()
                    .map(|(section, used)| ((number, *section), used.iter().filter_map(target).collect())),
            );
        }
        graph
    }

    fn sections_that(&self, test: impl Fn(&Member<'a>, &SectionHeader64<LittleEndian>) -> bool) -> Vec<Place> {
        let mut places = Vec::new();
        for (number, member) in self.members.iter().enumerate() {
            places.extend(
                member
                    .sections
                    .enumerate()
                    .filter(|(_, section)| test(member, section))
                    .map(|(index, _)| (number, index)),
            );
        }
        places
    }

    /// Leaves the `live` sections of one member working, and their symbols private.
    fn cut(&self, number: usize, live: &HashSet<Place>, shared: &Names, edits: &mut Edits) -> Result<()> {
        let member = &self.members[number];
        let is_live = |section: SectionIndex| live.contains(&(number, section));
        for section in member.sections.iter() {
            let is_dead_relocation = section.sh_type(ENDIAN) == elf::SHT_RELA && {
                let target = section.info_link(ENDIAN);
                !is_live(target) && !member.is_named(member.sections.section(target)?, &[".eh_frame"])
            };
            if is_dead_relocation || member.is_named(section, &[".init_array", ".fini_array", ".ctors", ".dtors"]) {
                edits.change(section, |section| section.sh_size.set(ENDIAN, 0));
            }
            // A group that is cut must not be kept in place of a whole one of the same name.
            if section.sh_type(ENDIAN) == elf::SHT_GROUP
                && let Some(flags) = section.data(ENDIAN, member.data)?.first()
            {
                edits.change(flags, |flags| *flags = 0);
            }
        }
        let used: HashSet<&SymbolIndex> =
            member.uses.iter().filter(|(section, _)| is_live(**section)).flat_map(|(_, used)| used).collect();
        for (index, symbol) in member.symbols.enumerate().filter(|(_, symbol)| !symbol.is_local()) {
            let name = member.name(symbol);
            let home = member.home(index);
            if home.is_some_and(is_live) && !shared.contains(name) {
                edits.change(symbol, make_private);
            } else if used.contains(&index) {
                if home.is_some() {
                    edits.change(symbol, make_undefined);
                }
            } else if name.starts_with(b"_") && self.definitions.contains_key(name) {
                edits.change(symbol, make_unnameable);
            }
        }
        Ok(())
    }
}

fn make_private(symbol: &mut Sym64<LittleEndian>) {
    symbol.st_info = elf::SymbolInfo::new(elf::STB_WEAK, symbol.st_type());
    symbol.st_other = elf::STV_HIDDEN.into();
}

fn make_undefined(symbol: &mut Sym64<LittleEndian>) {
    let kind = if symbol.st_type() == elf::STT_TLS { elf::STT_TLS } else { elf::STT_NOTYPE };
    symbol.st_info = elf::SymbolInfo::new(elf::STB_GLOBAL, kind);
    symbol.st_shndx.set(ENDIAN, elf::SHN_UNDEF);
    symbol.st_value.set(ENDIAN, 0);
    symbol.st_size.set(ENDIAN, 0);
}

/// A symbol cannot be taken out without moving the others, but without its first `_` nothing asks for it.
fn make_unnameable(symbol: &mut Sym64<LittleEndian>) {
    make_undefined(symbol);
    symbol.st_name.set(ENDIAN, symbol.st_name.get(ENDIAN) + 1);
    symbol.st_shndx.set(ENDIAN, elf::SHN_ABS);
    symbol.st_info = elf::SymbolInfo::new(elf::STB_WEAK, elf::STT_NOTYPE);
    symbol.st_other = elf::STV_HIDDEN.into();
}

/// Cuts `bytes` down to those of the symbols `newer` that keep no state, and takes the others out of `newer`.
///
/// The symbols `old` are in every release of the shared library. The variables `harmless` do not count as state.
pub fn keep<'a>(bytes: &mut [u8], old: &Names<'a>, newer: &mut Names<'a>, harmless: &[String]) -> Result<()> {
    let archive = Archive::parse(bytes)?;
    let mut used_by = Graph::new();
    for (user, targets) in archive.graph(old) {
        for target in targets {
            used_by.entry(target).or_default().push(user);
        }
    }
    let with_state =
        reached(&used_by, archive.sections_that(|member, section| member.holds_state(section, harmless)).into_iter());
    let mut shared = old.clone();
    shared
        .extend(newer.extract_if(|name| archive.definitions.get(name).is_none_or(|place| with_state.contains(place))));

    let wanted = newer.iter().map(|name| archive.definitions[name]);
    let for_exceptions = archive.sections_that(Member::serves_exceptions);
    let live = reached(&archive.graph(&shared), wanted.chain(for_exceptions));
    let mut edits = Edits::of(bytes);
    for number in 0..archive.members.len() {
        archive.cut(number, &live, &shared, &mut edits)?;
    }
    edits.apply(bytes)
}
