//! What a binary or a wheel needs in order to run.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Finding;
use crate::common::commas;
use crate::common::files::file_name;
use crate::host::driver::{is_driver_library, library_folders};
use crate::host::elf::Elf;
use crate::spec::version::Version;

/// The most that a wheel's binaries may unpack to.
const MAX_BYTES: u64 = 16 << 30;
/// Each kind of symbol version, its library, and the newest that `manylinux_2_28` allows.
const FLOORS: [(&str, &str, &str); 3] =
    [("GLIBC_", "glibc", "2.28"), ("GLIBCXX_", "libstdc++", "3.4.24"), ("CXXABI_", "C++ ABI", "1.3.11")];

/// The binaries in `path`, each with its file name.
fn binaries(path: &Path, scratch: &Path) -> Result<Vec<(String, Elf)>> {
    if let Some(elf) = Elf::read(fs_err::File::open(path)?)? {
        return Ok(vec![(file_name(path), elf)]);
    }
    let mut zip = zip::ZipArchive::new(BufReader::new(fs_err::File::open(path)?))
        .ok()
        .context("it is neither a 64-bit ELF file nor a wheel")?;
    let (mut found, mut budget) = (Vec::new(), MAX_BYTES);
    for index in 0..zip.len() {
        let (mut member, mut magic) = (zip.by_index(index)?, [0; 4]);
        if member.read_exact(&mut magic).is_ok() && magic == *b"\x7fELF" {
            let (name, mut copy) = (member.name()?.to_string(), tempfile::tempfile_in(scratch)?);
            budget -= io::copy(&mut magic.chain(member).take(budget), &mut copy)?;
            ensure!(budget > 0, "its binaries are larger than the limit of 16 GiB");
            copy.rewind()?;
            found.extend(
                Elf::read(copy)
                    .with_context(|| format!("cannot read `{name}`"))?
                    .map(|elf| (file_name(name.as_ref()), elf)),
            );
        }
    }
    ensure!(!found.is_empty(), "it holds no binary");
    Ok(found)
}

/// Looks at `path`. Libraries are sought in it, along its own search paths, in `folders` and on the host.
pub fn examine(path: &Path, folders: &[PathBuf], scratch: &Path) -> Result<Vec<Finding>> {
    let binaries = binaries(path, scratch).with_context(|| format!("cannot examine `{}`", path.display()))?;
    let all = || binaries.iter().map(|(_, elf)| elf);
    let code: BTreeSet<&String> = all().flat_map(|elf| &elf.gpu_code).collect();
    let mut findings = vec![Finding::ok("gpu code", if code.is_empty() { "none found".into() } else { commas(code) })];

    for (prefix, topic, portable) in FLOORS {
        let needed = all()
            .flat_map(|elf| &elf.needed_versions)
            .filter_map(|name| name.strip_prefix(prefix)?.parse::<Version>().ok());
        let Some(floor) = needed.max() else { continue };
        let text = format!("needs {prefix}{floor}");
        findings.push(if floor <= portable.parse()? {
            Finding::ok(topic, text)
        } else {
            Finding::warning(
                topic,
                format!("{text}, which is newer than manylinux_2_28 has"),
                "build it with a profile's own compiler",
            )
        });
    }

    let origin = fs_err::canonicalize(path)?.with_file_name("").to_string_lossy().into_owned();
    let entries: BTreeSet<&String> = all().flat_map(|elf| &elf.search_path).collect();
    let own =
        entries.iter().map(|entry| PathBuf::from(entry.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &origin)));
    let searched: Vec<PathBuf> = own.chain(folders.iter().cloned()).chain(library_folders()).collect();
    let is_there = |name: &&String| {
        binaries.iter().any(|(file, elf)| file == *name || elf.soname.as_ref() == Some(name))
            || searched.iter().any(|it| it.join(name).is_file())
    };
    let missing: BTreeSet<&String> = all().flat_map(|elf| &elf.needed).filter(|name| !is_there(name)).collect();
    let (driver, others): (Vec<&String>, Vec<&String>) = missing.into_iter().partition(|name| is_driver_library(name));
    if !driver.is_empty() {
        findings.push(Finding::warning(
            "libraries",
            format!("needs the driver's {}", commas(driver)),
            "run it on a machine with a GPU",
        ));
    }
    findings.push(if others.is_empty() {
        Finding::ok("libraries", "all that it loads at start can be found")
    } else {
        Finding::problem(
            "libraries",
            format!("cannot find {}", commas(others)),
            "run it in the profile and Python environment that it was built for",
        )
    });

    let leaked: Vec<_> = entries
        .iter()
        .filter(|entry| !entry.starts_with('$') || entry.contains("stubs"))
        .map(|it| format!("`{it}`"))
        .collect();
    let fix = "link without `-rpath`, or use `$ORIGIN`";
    findings.push(match &leaked[..] {
        [] => Finding::ok("paths", "its RPATH names no folder of the build machine"),
        _ if leaked.iter().any(|it| it.contains("stubs")) => {
            Finding::problem("paths", format!("its RPATH would load link stubs: {}", commas(leaked)), fix)
        }
        _ => Finding::warning("paths", format!("its RPATH names {}", commas(leaked)), fix),
    });
    Ok(findings)
}
