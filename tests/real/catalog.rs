//! The rest of the catalog: libraries, old toolkits and ROCm.

use crate::site;
use crate::support::site::{assert_holds, assert_lacks};

#[test]
fn magma_links_and_runs() {
    for (spec, version) in [("cuda-11.8+magma", "2.7.2"), ("cuda-12.9+magma", "2.9.0")] {
        let site = site(&[spec]);
        let script = "sh -ec 'test -f $MAGMA_HOME/include/magma.h; nvcc magma.cu -lmagma -llapack -o magma; ./magma'";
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
