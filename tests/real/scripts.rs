//! What ordinary build scripts ask of any Linux works in both sandboxes.

use crate::support::site::{Site, assert_holds};
use crate::{SANDBOXES, site};

fn in_each_sandbox(spec: &str, script: &str) -> [String; 2] {
    SANDBOXES.map(|kind| {
        let site: Site = site(&[spec]);
        site.write("script", script);
        site.ok(&format!("GPUSTORE_SANDBOX={kind} gpustore build {spec} -- sh -e script"))
    })
}

#[test]
fn scripts_can_ask_about_the_system() {
    let script = "getconf LONG_BIT; . /etc/os-release; echo $ID; hostname; ldd /bin/sh; file -L /bin/sh
        echo packed | xz | xz -d; ldconfig -p; mkdir a; chmod 555 a; cp -rp a b; unzip -v";
    for said in in_each_sandbox("gcc-15", script) {
        assert_holds(&said, &["64\ngpustore\ngpustore\n", "libc.so.6", "ELF", "packed", "libstdc++.so.6 (libc6"]);
    }
}

#[test]
fn a_sealed_toolkits_folders_can_be_copied_twice_and_removed() {
    let spec = "cuda-12.9:cuobjdump";
    let script = "cp -r $CUDA_HOME/include/crt .; cp -rf $CUDA_HOME/include/crt .; rm -rf crt";
    site(&[spec]).ok(&format!("gpustore build {spec} -- sh -ec '{script}'"));
}

#[test]
fn the_address_sanitizer_runs() {
    let script = "echo 'int main(void) {}' | cc -fsanitize=address -xc -; ./a.out; ASAN_OPTIONS=detect_leaks=0 ./a.out; echo ran";
    assert_eq!(in_each_sandbox("gcc-15", script), ["ran"; 2]);
}

#[test]
fn pip_builds_a_wheel() {
    let script = "mkdir a; echo 'import setuptools; setuptools.setup(name=\"a\", version=\"1\")' > a/setup.py
        pip wheel -q --no-build-isolation --no-deps -w wheels ./a; ls wheels";
    assert_eq!(in_each_sandbox("python-3.12", script), ["a-1-py3-none-any.whl"; 2]);
}

#[test]
fn cmake_finds_libc_through_any_compiler_and_no_library_of_its_own() {
    let script = "printf '%s\\n' 'cmake_minimum_required(VERSION 3.20)' 'project(a C)' 'find_library(DL dl REQUIRED)' \
        'find_path(HEADER dlfcn.h REQUIRED)' 'find_package(OpenSSL)' 'find_package(BZip2)' 'find_package(LibLZMA)' > CMakeLists.txt
        cmake -B out";
    for said in in_each_sandbox("clang-17+cmake", script) {
        assert_holds(&said, &["NOT find OpenSSL", "NOT find BZip2", "NOT find LibLZMA"]);
    }
}
