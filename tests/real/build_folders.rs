//! Switching toolchains under a build folder, with the real build systems.

use crate::support::site::Site;
use crate::{SANDBOXES, site};

const OLD: &str = "cuda-12.9:cuobjdump+cmake+ninja+meson";
const NEW: &str = "cuda-13.0:cuobjdump+cmake+ninja+meson";

fn project() -> Site {
    let site = site(&[&format!("{OLD}+git"), NEW]);
    site.write("p/v.cu", "#include <cstdio>\nint main() { std::printf(\"%d\", __CUDACC_VER_MAJOR__); }\n");
    site.write("p/CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(v CUDA)\nadd_executable(v v.cu)\n");
    site.write("p/meson.build", "project('v', 'cuda')\nexecutable('v', 'v.cu')\n");
    site
}

#[test]
fn a_configured_folder_names_itself_for_deletion() {
    let ninja = ("cmake -GNinja -S p -B out", "ninja -C out");
    let make = ("cmake -S p -B out", "cmake --build out");
    let meson = ("meson setup out p", "meson compile -C out");
    let cases = [
        ("run", SANDBOXES[0], make),
        ("run", SANDBOXES[0], meson),
        ("build", SANDBOXES[0], ninja),
        ("build", SANDBOXES[1], ninja),
    ];
    for (command, sandbox, (configure, build)) in cases {
        let mut site = project();
        site.set("GPUSTORE_SANDBOX", sandbox);
        let inside = |spec: &str, script: &str| format!("gpustore {command} {spec} -- sh -ec '{script}' >&2");
        site.ok(&inside(OLD, configure));
        for other in [NEW, &format!("{OLD} --arch 9.0")] {
            site.fails(&inside(other, build), &["delete the build folder", "/out: it was configured with cuda-12.9"]);
        }
        assert_eq!(site.ok(&format!("{}; out/v", inside(&format!("{OLD}+git"), build))), "12");
    }
}

#[test]
fn plain_ninja_builds_again() {
    let site = project();
    site.write("p/build.ninja", "rule nvcc\n  command = nvcc $in -o $out\nbuild v: nvcc v.cu\n");
    for (spec, version) in [(OLD, "12"), (NEW, "13")] {
        assert_eq!(site.ok(&format!("gpustore run {spec} -- ninja -C p >&2; p/v")), version);
    }
}

#[test]
fn a_folder_that_another_toolkit_configured_outside_any_profile_is_noticed() {
    let site = project();
    site.ok(&format!("gpustore run {OLD} -- env -u LD_AUDIT cmake -GNinja -S p -B out"));
    site.fails(&format!("gpustore run {NEW} -- cmake --build out"), &["delete the build folder", "bin/nvcc"]);
}

#[test]
fn neither_threads_nor_the_clock_change_a_byte() {
    let site = project();
    site.write("k.cu", "static __global__ void k() {} static int start = (k<<<1, 1>>>(), 0);");
    let build = |threads: &str| {
        let script = format!(
            "nvcc -arch=sm_80 {threads} -lib k.cu -o a.a; cp a.a b.a; strip -g b.a; objcopy a.a c.a; sha256sum ?.a; rm ?.a; sleep 1"
        );
        site.ok(&format!("gpustore build {OLD} -- sh -ec '{script}'"))
    };
    let plain = build("");
    assert_eq!([build("--threads 2"), build("-t4")], [plain.clone(), plain]);
}
