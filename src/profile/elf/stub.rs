//! Writes a shared library that can be linked against but, having no segments, never loaded.

use anyhow::Result;
use object::write::elf::{FileHeader, SectionHeader, Sym, Verdef, Writer};
use object::{Endianness, elf};

use crate::catalog::manifest::Stub;
use crate::host::Platform;

pub fn library(stub: &Stub) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut bytes);
    // The first version names the file itself, and the functions get the last.
    let names: Vec<_> = [&stub.soname].into_iter().chain(&stub.version).collect();
    let versions: Vec<_> = names.iter().map(|name| writer.add_dynamic_string(name.as_bytes())).collect();
    let soname = versions[0];
    let count = u16::try_from(versions.len())?;
    let functions: Vec<_> =
        stub.functions.split_whitespace().map(|name| writer.add_dynamic_string(name.as_bytes())).collect();

    writer.reserve_file_header();
    writer.reserve_null_section_index();
    let text_name = writer.add_section_name(b".text");
    let text = writer.reserve_section_index();
    writer.reserve_dynsym_section_index();
    writer.reserve_dynstr_section_index();
    writer.reserve_gnu_versym_section_index();
    writer.reserve_gnu_verdef_section_index();
    writer.reserve_dynamic_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_null_dynamic_symbol_index();
    for _ in &functions {
        writer.reserve_dynamic_symbol_index();
    }
    writer.reserve_dynsym();
    writer.reserve_dynstr()?;
    writer.reserve_gnu_versym();
    writer.reserve_gnu_verdef(count, count.into());
    writer.reserve_dynamic(2);
    writer.reserve_shstrtab()?;
    writer.reserve_section_headers();

    let e_machine = if Platform::HOST == Platform::X86_64 { elf::EM_X86_64 } else { elf::EM_AARCH64 };
    writer.write_file_header(&FileHeader { e_type: elf::ET_DYN, e_machine, ..FileHeader::default() })?;
    writer.write_null_dynamic_symbol();
    for name in &functions {
        let st_name = writer.dynamic_string_offset(Some(*name));
        let st_info = elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC);
        let section = Some(text.0);
        let st_other = elf::SymbolOther::default();
        let st_shndx = elf::SHN_UNDEF;
        writer.write_dynamic_symbol(&Sym { section, st_name, st_info, st_other, st_shndx, st_value: 0, st_size: 0 });
    }
    writer.write_dynstr();
    writer.write_null_gnu_versym();
    for _ in &functions {
        writer.write_gnu_versym(elf::VersymIndex(count));
    }
    writer.write_align_gnu_verdef();
    for (index, (name, id)) in (1..).zip(names.iter().zip(versions)) {
        writer.write_gnu_verdef(&Verdef {
            version: elf::VER_DEF_CURRENT,
            flags: if index == 1 { elf::VER_FLG_BASE } else { elf::VersionFlags::default() },
            index: elf::VersionIndex(index),
            aux_count: 1,
            name: writer.dynamic_string_offset(Some(id)),
            hash: elf::hash(name.as_bytes()),
        });
    }
    writer.write_align_dynamic();
    writer.write_dynamic_string(elf::DT_SONAME, soname)?;
    writer.write_dynamic(elf::DT_NULL, 0)?;
    writer.write_shstrtab();

    writer.write_null_section_header();
    let sh_name = writer.section_name_offset(Some(text_name));
    let sh_flags = elf::SHF_ALLOC | elf::SHF_EXECINSTR;
    writer.write_section_header(&SectionHeader {
        sh_name,
        sh_type: elf::SHT_NOBITS,
        sh_flags,
        ..SectionHeader::default()
    });
    writer.write_dynsym_section_header(0, 1);
    writer.write_dynstr_section_header(0);
    writer.write_gnu_versym_section_header(0);
    writer.write_gnu_verdef_section_header(0);
    writer.write_dynamic_section_header(0);
    writer.write_shstrtab_section_header();
    Ok(bytes)
}
