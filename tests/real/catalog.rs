//! The rest of the catalog: libraries, old toolkits and ROCm.

use crate::site;
use crate::support::site::{assert_holds, assert_lacks};

#[test]
fn magma_links_and_runs() {
    for (spec, version) in [("cuda-11.8+magma", "2.7.2"), ("cuda-12.9+magma", "2.9.0")] {
        let site = site(&[spec]);
        site.copy("examples/magma", "magma");
        let script = "sh -ec 'test -f $MAGMA_HOME/include/magma.h; nvcc magma/version.cu -lmagma -llapack; ./a.out'";
        for command in ["run", "build"] {
            assert_eq!(site.ok(&format!("gpustore {command} {spec} -- {script}")), version);
        }
    }
}

#[test]
fn old_toolkits_bring_their_cudnn_and_say_that_they_have_no_compiler() {
    for (spec, cudnn, cudart) in [("cuda-10.2+cudnn-7", "7605", "10.2"), ("cuda-11.0+cudnn-8.0", "8005", "11.0")] {
        let site = site(&[spec]);
        assert_holds(&site.ok(&format!("gpustore info {spec}")), &["no compiler"]);
        site.ok(&format!("gcc open_cudnn.c -DNAME='\"libcudnn.so.{}\"' -ldl -o version", &cudnn[..1]));
        assert_eq!(site.ok(&format!("gpustore run {spec} -- ./version")), cudnn);
        site.ok(&format!("gpustore run {spec} -- sh -c 'ls $CUDA_HOME/lib64/libcudart.so.{cudart}'"));
    }
}

#[test]
fn a_cub_version_replaces_cub_and_thrust_together() {
    for (spec, version) in [("cuda-11.8+cub-1.17.2", "101702"), ("cuda-12.9+cccl-2.7", "200700")] {
        let site = site(&[spec]);
        let script =
            "sh -ec 'test -d $CUB_HOME/cub; nvcc -c cmake/reduce.cu; nvcc cub_version.cu -o version; ./version'";
        assert_eq!(site.ok(&format!("gpustore build {spec} -- {script}")), format!("{version} {version}"));
    }
}

#[test]
fn rocm_builds_a_hipcub_program_with_hipcc_and_cmake() {
    for version in ["5.7", "6.4"] {
        let spec = format!("rocm-{version}+hipcub+cmake+ninja");
        let site = site(&[&spec]);
        let script = "hipcc --offload-arch=gfx90a hip/sum.hip -o sum; cmake -GNinja -S hip -B out; ninja -C out; hipconfig --version";
        assert_holds(
            &site.ok(&format!("gpustore build {spec} --arch gfx90a -- sh -ec '{script}' | tail -n 1")),
            &[version],
        );
        for program in ["sum", "out/sum"] {
            assert_eq!(site.ok(&format!("grep -aoP 'amdhsa--\\Kgfx\\w+' {program} | sort -u")), "gfx90a");
            assert_lacks(&site.ok(&format!("readelf -d {program}")), &["/gpustore"]);
        }
    }
}

#[test]
fn debians_rocm_and_magma_load_over_an_older_host() {
    for (spec, library) in [("rocm-6.4@debian", "libamdhip64.so.6"), ("cuda-12.9+magma", "libmagma")] {
        assert_holds(&site(&[spec]).ok(&format!("gpustore run {spec} -- sh host/load-all.sh")), &[library]);
    }
    let site = site(&["rocm-6.4@debian"]);
    site.write("a.hip", "#include <hip/hip_runtime.h>\nint main() { int count; (void)hipGetDeviceCount(&count); }\n");
    site.ok("gpustore run rocm-6.4@debian -- sh -ec 'hipcc --offload-arch=gfx90a a.hip -l m -l z -z now; ./a.out'");
}

#[test]
fn rocms_math_libraries_are_components() {
    let spec = "rocm-6.4@debian:hipblas,rocthrust+cmake+ninja";
    let site = site(&[spec]);
    site.write(
        "a.hip",
        "#include <hipblas/hipblas.h>\n#include <thrust/device_vector.h>\nint main() { hipblasStatusToString({}); }",
    );
    site.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.21)\nproject(a CXX HIP)\nfind_package(hipblas REQUIRED)
         find_package(rocthrust REQUIRED)\nadd_executable(a a.hip)\ntarget_link_libraries(a roc::hipblas roc::rocthrust)\n");
    site.ok(&format!("gpustore build {spec} --arch gfx90a -- sh -ec 'cmake -GNinja -B out; ninja -C out; out/a'"));
}

#[test]
fn an_adopted_rocm_builds_too() {
    let site = site(&["rocm-6.4"]);
    assert_eq!(site.ok("gpustore adopt $(gpustore install rocm-6.4)/toolkit"), "rocm-6.4@local");
    site.ok(
        "gpustore build rocm@local -- hipcc --offload-arch=gfx90a hip/sum.hip; gpustore info rocm@local --arch gfx928",
    );
}

#[test]
fn the_oldest_and_newest_gcc_build_programs_that_run_outside() {
    let site = site(&["gcc-7", "gcc-15"]);
    site.write(
        "hello.cpp",
        "#include <iostream>\nint main() { try { throw __GNUC__; } catch (int it) { std::cout << it; } }",
    );
    for version in ["7", "15"] {
        let script =
            format!("gpustore build gcc-{version} -- g++ hello.cpp; ./a.out; objdump -p a.out | sed -n /PATH/p");
        assert_eq!(site.ok(&script), version);
    }
}

#[test]
fn tools_run_over_the_host_and_sealed() {
    let spec = "clang-17+python-3.12+uv+git+pkg-config+meson+ccache";
    let site = site(&[spec]);
    let script = "for it in uv git pkg-config meson ccache; do $it --version; done; python -m venv venv; venv/bin/python -V; rm -r venv
        c++ -std=c++17 -pthread portable.cpp; ./a.out; ar qc a.a a.out; ar tv a.a; rm a.a";
    for command in ["run", "build"] {
        assert_holds(
            &site.ok(&format!("gpustore {command} {spec} -- sh -ec '{script}'")),
            &["Python 3.12", "filesystem streams", " 1970 "],
        );
    }
}

#[test]
fn a_slim_profile_links_what_the_full_one_runs_and_will_not_run_it_itself() {
    let site = site(&[crate::CUDA_12]);
    let slim = format!("{}@conda --slim", crate::CUDA_12);
    let full = crate::CUDA_12;
    for command in ["run", "build"] {
        site.ok(&format!("gpustore {command} {slim} -- nvcc version.cu -lcudnn -lcublas -o version"));
        site.fails(&format!("gpustore {command} {slim} -- ./version"), &["this profile is slim", "without `--slim`"]);
        assert_eq!(site.ok(&format!("gpustore {command} {full} -- ./version")), "91002");
    }
    let in_full = site.ok(&format!(
        "gpustore build {full} -- nvcc version.cu -lcudnn -lcublas -o version; objdump -p version | grep -i libcu"
    ));
    let in_slim = site.ok(&format!(
        "gpustore build {slim} -- nvcc version.cu -lcudnn -lcublas -o version; objdump -p version | grep -i libcu"
    ));
    assert_eq!(in_slim, in_full);
}
