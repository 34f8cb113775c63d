//! What a binary or a wheel needs in order to run.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Finding;
use super::loading::{self, Binary, Folders, Obstacles};
use crate::common::commas;
use crate::common::files::file_name;
use crate::host::driver::is_driver_library;
use crate::host::elf::Elf;
use crate::spec::version::Version;

/// The most that a wheel's binaries may unpack to.
const MAX_BYTES: u64 = 16 << 30;
/// Each kind of symbol version, its library, and the newest that `manylinux_2_28` allows.
const FLOORS: [(&str, &str, &str); 3] =
    [("GLIBC_", "glibc", "2.28"), ("GLIBCXX_", "libstdc++", "3.4.24"), ("CXXABI_", "C++ ABI", "1.3.11")];

/// The binaries in `path`.
fn binaries(path: &Path, scratch: &Path) -> Result<Vec<Binary>> {
    if let Some(elf) = Elf::read(fs_err::File::open(path)?)? {
        return Ok(vec![Binary { name: file_name(path), elf }]);
    }
    let mut zip = zip::ZipArchive::new(BufReader::new(fs_err::File::open(path)?))
        .ok()
        .context("it is neither a 64-bit ELF file nor a wheel")?;
    let mut found = Vec::new();
    let mut budget = MAX_BYTES;
    for index in 0..zip.len() {
        let mut member = zip.by_index(index)?;
        let mut magic = [0; 4];
        if member.read_exact(&mut magic).is_ok() && magic == *b"\x7fELF" {
            let name = member.name()?.to_string();
            let mut copy = tempfile::tempfile_in(scratch)?;
            budget -= io::copy(&mut magic.chain(member).take(budget), &mut copy)?;
            ensure!(budget > 0, "its binaries are larger than the limit of 16 GiB");
            copy.rewind()?;
            found.extend(
                Elf::read(copy)
                    .with_context(|| format!("cannot read `{name}`"))?
                    .map(|elf| Binary { name: file_name(name.as_ref()), elf }),
            );
        }
    }
    ensure!(!found.is_empty(), "it holds no binary");
    Ok(found)
}

/// Looks at `path`. Libraries are sought in it, along its own search paths and in `folders`.
pub fn examine(path: &Path, folders: &Folders, scratch: &Path) -> Result<Vec<Finding>> {
    let binaries = binaries(path, scratch).with_context(|| format!("cannot examine `{}`", path.display()))?;
    let all = || binaries.iter().map(|binary| &binary.elf);
    let code: BTreeSet<&String> = all().flat_map(|elf| &elf.gpu_code).collect();
    let mut findings = vec![Finding::ok("gpu code", if code.is_empty() { "none found".into() } else { commas(code) })];

    for (prefix, topic, portable) in FLOORS {
        let needed = all()
            .flat_map(|elf| &elf.needed_versions)
            .filter_map(|need| need.name.strip_prefix(prefix)?.parse::<Version>().ok());
        let Some(floor) = needed.max() else { continue };
        let text = format!("needs {prefix}{floor}");
        findings.push(if floor <= portable.parse()? {
            Finding::ok(topic, text)
        } else {
            Finding::warning(
                topic,
                format!("{text}, which is newer than manylinux_2_28 has"),
                "for other machines, make it with `gpustore build`, or add `+sysroot-2.28` to the spec",
            )
        });
    }

    let origin = fs_err::canonicalize(path)?.with_file_name("");
    findings.extend(of_libraries(&loading::obstacles(&binaries, &origin, folders)));

    let entries: BTreeSet<&String> = all().flat_map(|elf| elf.rpath.iter().chain(&elf.runpath)).collect();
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

fn of_libraries(Obstacles { missing, too_old }: &Obstacles) -> Vec<Finding> {
    const TOPIC: &str = "libraries";
    const FIX: &str = "run it in the profile and Python environment that it was built for";
    let (driver, others): (Vec<&String>, Vec<&String>) = missing.iter().partition(|name| is_driver_library(name));
    let mut findings = Vec::new();
    if !driver.is_empty() {
        let text = format!("needs the driver's {}", commas(driver));
        findings.push(Finding::warning(TOPIC, text, "run it on a machine with a GPU"));
    }
    for (library, versions) in too_old {
        findings.push(Finding::problem(TOPIC, format!("`{}` lacks {}", library.display(), commas(versions)), FIX));
    }
    if !others.is_empty() {
        findings.push(Finding::problem(TOPIC, format!("cannot find {}", commas(others)), FIX));
    } else if too_old.is_empty() {
        findings.push(Finding::ok(TOPIC, "all that it loads at start can be found, and is new enough"));
    }
    findings
}
