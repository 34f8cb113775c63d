//! Old and new toolkits on old and new Debian, and on one with no compiler or headers at all.

use std::path::PathBuf;
use std::process::Command;

use crate::site;
use crate::support::site::{BINARY, TEST_DIR};

const SPECS: [&str; 3] = ["cuda-11.8:cuobjdump", "cuda-12.9:cuobjdump", "cuda-13.0:cuobjdump"];

/// Here debootstrap is the package client, with the address that apt has. Its script for sid serves every release.
const BOOTSTRAP: &str = r#"[ -e "$1/done" ] && exit
    address=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/\?$')
    rm -rf "$1"; debootstrap --no-check-gpg --variant=minbase ${2:+--include=$2} "$0" "$1" "$address" sid >/dev/null
    touch "$1/done""#;

fn root(suite: &str, packages: &str) -> PathBuf {
    let folder = TEST_DIR.join(format!("root-{suite}{}", if packages.is_empty() { "-bare" } else { "" }));
    assert!(Command::new("sh").args(["-ec", BOOTSTRAP, suite]).arg(&folder).arg(packages).status().unwrap().success());
    folder
}

#[test]
#[ignore = "makes four Debian roots, which takes root and minutes; run with `--ignored`"]
fn each_toolkit_builds_and_runs_a_program_on_each_debian() {
    let site = site(&SPECS);
    let with_headers =
        ["bookworm", "trixie", "forky"].map(|suite| (root(suite, "libc6-dev,zlib1g-dev"), "-lz", "5 zlib"));
    for (root, libraries, expected) in with_headers.into_iter().chain([(root("bookworm", ""), "", "5")]) {
        let enter = format!(
            "bwrap --ro-bind {} / --dev /dev --proc /proc --tmpfs /tmp --tmpfs /var/tmp --bind {tests} {tests} {}",
            root.display(),
            BINARY.display(),
            tests = TEST_DIR.display(),
        );
        for spec in SPECS {
            let build = format!("nvcc -std=c++17 -arch=sm_80 host/threads.cu {libraries}; ./a.out");
            assert_eq!(site.ok(&format!("{enter} run {spec} -- sh -ec '{build}'")), expected, "{spec} in {root:?}");
        }
    }
}
