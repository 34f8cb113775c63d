//! A base for sandboxes and a toolkit with a compiler, made of this machine's own programs.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;

use super::archive::{Member, file, pack};
use super::site::Site;

/// The values of `GPUSTORE_SANDBOX`.
pub const SANDBOXES: [&str; 2] = ["namespaces", "landlock"];
const PROGRAMS: &str = "bash awk cat chmod cp env head ln ls make mkdir mv readlink rm sed sleep touch wc";

fn words_of(script: &str) -> Vec<String> {
    let output = Command::new("bash").args(["-euo", "pipefail", "-c", script]).output().unwrap();
    assert!(output.status.success(), "the tests need these programs: {PROGRAMS}");
    String::from_utf8(output.stdout).unwrap().split_whitespace().map(str::to_owned).collect()
}

fn copy(from: &str, to: &str) -> Member {
    Member { mode: 0o755, ..file(to, std::fs::read(from).unwrap()) }
}

/// The catalog's rules for the base apply to this archive too.
static BASE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let name = |path: &str| path.rsplit('/').next().unwrap().to_owned();
    let programs = words_of(&format!("for it in {PROGRAMS}; do type -P $it; done"));
    let mut members: Vec<Member> = programs.iter().map(|path| copy(path, &format!("bin/{}", name(path)))).collect();
    members.push(copy(&programs[1], "bin/gawk"));
    let libraries = words_of(&format!("ldd {} | grep -o '/[^ ]*[.]so[^ ]*'", programs.join(" ")));
    for path in libraries.iter().collect::<BTreeSet<_>>() {
        members.push(copy(path, &format!("root{path}")));
        members.push(copy(path, &format!("{}-conda-linux-gnu/sysroot/lib64/{}", std::env::consts::ARCH, name(path))));
        // A confined build takes glibc from the host, and the rest from here.
        if !["libc.", "libm.", "ld-"].iter().any(|start| name(path).starts_with(start)) {
            members.push(copy(path, &format!("lib/{}", name(path))));
        }
    }
    pack("tar", &members)
});

impl Site {
    /// One site for each kind of sandbox, each with a base and the tool `hello`.
    pub fn for_each_sandbox() -> impl Iterator<Item = Self> {
        SANDBOXES.into_iter().map(|kind| {
            let mut site = Self::with_base();
            site.set("GPUSTORE_SANDBOX", kind);
            site
        })
    }

    pub fn with_base() -> Self {
        let site = Self::new();
        site.declare("base", "9", "", &site.publish_bytes("base.tar", &BASE));
        site.package("sysroot", "2.1", "", &[file("x-conda-linux-gnu/sysroot/x", "")]);
        site.tool("hello", "1");
        site
    }

    /// A toolkit called `kit`, whose `nvcc -o FILE` writes the toolkit's version there.
    pub fn kit_with_compiler(&self, version: &str) {
        let rules = "role = 'toolkit'\n[[rule]]\nsetup.paths.PATH = ['{{prefix}}/bin']";
        self.package("kit", version, rules, &[file("bin/nvcc", format!("#!/bin/sh\necho {version} > \"$2\"\n"))]);
    }

    /// A project whose task `t` says when it runs.
    pub fn task(&self, inputs: &str, run: &str, outputs: &str) {
        let task = format!("inputs = {inputs}\noutputs = {outputs}\nrun = '''echo ran; {run}'''");
        self.write("gpustore.toml", format!("[profiles.default]\nspec = 'hello'\n[tasks.t]\n{task}\n"));
    }
}
