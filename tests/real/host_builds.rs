//! Whatever builds outside a profile does so inside it, against the host's libraries and as strictly.

use crate::site;
use crate::support::site::{assert_holds, assert_lacks};

const CUDA: &str = "cuda-12.9:cuobjdump+cmake+ninja+meson+pkg-config";
const COMPILERS: [&str; 3] = ["gcc-11", "gcc-15", "clang-17"];
const USES_ZLIB: &str = "#include <zlib.h>\nint main() { return !zlibVersion(); }\n";

#[test]
fn each_compiler_sees_the_hosts_headers_and_libraries_and_links_strictly() {
    for spec in COMPILERS {
        let site = site(&[spec]);
        site.write("extension.c", "#include <Python.h>\n");
        site.write("zlib.c", USES_ZLIB);
        site.write("library.c", "int missing(void); int f(void) { return missing(); }");
        site.write("caller.c", "int f(void); int main(void) { return f(); }");
        site.write(
            "build.sh",
            "$CC -shared -fPIC $(/usr/bin/python3-config --includes) extension.c -o extension.so
             for compiler in cc \"$CC\" /usr/bin/gcc; do \"$compiler\" zlib.c -lz -lcurl; ./a.out; done
             cc -static zlib.c -lz; ./a.out
             c++ -std=c++17 -static portable.cpp; ./a.out
             cc --version | grep clang || { cc -flto -O2 -fopenmp zlib.c -lz; ./a.out; }
             cc -shared -fPIC library.c -o libl.so",
        );
        site.ok(&format!("gpustore run {spec} -- sh -e build.sh"));
        for command in ["run", "build"] {
            site.fails(&format!("gpustore {command} {spec} -- cc caller.c -L. -ll"), &["missing"]);
        }
    }
}

#[test]
fn nvcc_cmake_meson_and_pkg_config_find_the_hosts_libraries() {
    let site = site(&[CUDA]);
    site.write("a.cu", USES_ZLIB);
    site.write("a.c", USES_ZLIB);
    site.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.30)\nproject(a CXX CUDA)\nfind_package(ZLIB REQUIRED)
         add_executable(a a.cu)\ntarget_link_libraries(a ZLIB::ZLIB)\n",
    );
    site.write("meson.build", "project('a', 'c')\nexecutable('a', 'a.c', dependencies: dependency('zlib'))\n");
    site.write(
        "build.sh",
        "nvcc -arch=sm_80 a.cu $(pkg-config --libs zlib); ./a.out
         cmake -GNinja -B with-cmake; ninja -C with-cmake; with-cmake/a
         meson setup with-meson; ninja -C with-meson; with-meson/a",
    );
    site.ok(&format!("gpustore run {CUDA} -- sh -e build.sh"));
}

#[test]
fn naming_the_sysroot_keeps_the_host_out_of_the_same_profile() {
    let site = site(&["gcc-15"]);
    site.write("a.c", USES_ZLIB);
    site.fails("gpustore run gcc-15+sysroot-2.28 -- cc a.c -lz", &["zlib.h"]);
    assert_eq!(site.ok("gpustore install gcc-15+sysroot-2.28"), site.ok("gpustore install gcc-15"));
}

#[test]
fn without_libc_headers_the_pinned_ones_serve_and_one_line_says_so() {
    let site = site(&["gcc-15"]);
    let hidden = "unshare --user --map-root-user --mount sh -ec 'mount -t tmpfs none /usr/include; \"$@\"' -";
    site.ok("gpustore install gcc-15");
    let said = site.says(&format!("{hidden} gpustore run gcc-15 -- c++ -std=c++17 -pthread portable.cpp; ./a.out"));
    assert_holds(&said, &["no libc headers"]);
    assert_eq!(said.lines().count(), 1, "{said}");
}

#[test]
fn the_standard_library_behaves_as_the_hosts_and_no_library_exports_a_copy() {
    let build = "sh -ec 'cd host; c++ -std=c++20 -O1 -shared -fPIC library.cpp -o liblibrary.so
        c++ -std=c++20 -O1 -pthread standard.cpp -L. -llibrary -Wl,-rpath,\\$ORIGIN; ./a.out'";
    let site = site(&COMPILERS);
    let expected = site.ok(build);
    assert_holds(&expected, &["1'234'567", "outerinner"]);
    for spec in COMPILERS {
        for command in ["run", "build"] {
            assert_eq!(site.ok(&format!("gpustore {command} {spec} -- {build}")), expected, "{command} {spec}");
            assert_lacks(&site.ok("nm -DC --defined-only host/liblibrary.so"), &[" T std::"]);
        }
    }
}

#[test]
fn newer_functions_of_the_standard_library_keep_sealed_outputs_portable() {
    let site = site(&["gcc-15"]);
    site.ok("gpustore build gcc-15 -- c++ -std=c++20 -pthread host/newer.cpp");
    assert_eq!(site.ok("./a.out"), "0.25 1970-01-01 true 7");
    let findings = site.json("gpustore doctor a.out --json");
    assert!(findings.as_array().unwrap().iter().all(|finding| finding["status"] == "ok"), "{findings}");
}

#[test]
fn an_active_environments_python_outranks_the_profiles() {
    let site = site(&["python-3.12"]);
    site.ok("/usr/bin/python3 -m venv --without-pip venv");
    let python = "gpustore run python-3.12 -- sh -c 'command -v python'";
    for activate in [". venv/bin/activate", "export CONDA_PREFIX=$PWD/venv PATH=$PWD/venv/bin:$PATH"] {
        assert_eq!(site.ok(&format!("{activate}; {python}")), site.path("venv/bin/python").to_string_lossy());
    }
    assert_holds(&site.ok(python), &["python-3.12"]);
}
