//! What links in a profile starts in it, and the loader shim goes unnoticed.

use crate::support::site::{assert_holds, assert_lacks};
use crate::{CUDA_11, CUDA_12, site};

const NCCL: &str = "cuda-12.9:cuobjdump+nccl";

#[test]
fn every_library_loads_into_the_hosts_python_by_its_true_path() {
    for (spec, library) in [(CUDA_11, "libcublas.so.11"), (CUDA_12, "libcudnn.so.9"), (NCCL, "libnccl.so.2")] {
        assert_holds(&site(&[spec]).ok(&format!("gpustore run {spec} -- sh host/load-all.sh")), &[library]);
    }
}

#[test]
fn a_program_that_needs_a_newer_cxx_runtime_starts_and_doctor_knows_where_it_would_not() {
    let site = site(&[NCCL]);
    site.write("a.cu", "#include <nccl.h>\nint main() { int version; return ncclGetVersion(&version); }\n");
    site.ok(&format!("gpustore run {NCCL} -- sh -ec 'nvcc -arch=sm_80 a.cu -lnccl; ./a.out; gpustore doctor a.out'"));
    let alone = format!("export LD_LIBRARY_PATH=$(gpustore install {NCCL})/toolkit/lib");
    site.fails(&format!("{alone}; ./a.out"), &["not found"]);
    site.fails(&format!("{alone}; gpustore doctor a.out >&2"), &["libstdc++.so.6` lacks"]);
}

#[test]
fn valgrind_and_the_sanitizers_are_quiet() {
    let site = site(&[CUDA_12]);
    site.write(
        "a.cpp",
        "#include <thread>\nextern \"C\" long cudnnGetVersion();\nint main() { std::thread(cudnnGetVersion).join(); }",
    );
    site.write(
        "check.sh",
        "c++ a.cpp -lcudnn; valgrind -q --error-exitcode=9 ./a.out
         for compiler in c++ /usr/bin/g++; do for it in address undefined thread; do
             $compiler -fsanitize=$it a.cpp -lcudnn; setarch -R ./a.out
         done; done",
    );
    assert_eq!(site.says(&format!("gpustore -q run {CUDA_12} -- sh -e check.sh")), "");
}

#[test]
fn programs_of_another_width_or_under_another_root_say_nothing_of_the_shim() {
    let site = site(&["gcc-15"]);
    site.write(
        "check.sh",
        "/lib32/libc.so.6; /lib/ld-linux.so.2 --list /lib32/libm.so.6; /lib/x86_64-linux-gnu/libc.so.6
         bwrap --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 /usr/bin/true",
    );
    assert_eq!(site.says("gpustore -q run gcc-15 -- sh -e check.sh"), "");
}

#[test]
fn cuobjdump_shows_machine_code() {
    let site = site(&[CUDA_12]);
    let listing =
        site.ok(&format!("gpustore run {CUDA_12} -- sh -ec 'nvcc -arch=sm_80 -c sum.cu; cuobjdump -sass sum.o'"));
    assert_holds(&listing, &["EXIT"]);
    assert_lacks(&listing, &["nvdisasm"]);
}
