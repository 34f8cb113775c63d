//! A profile over the host gives a working toolchain, and leaves the host's programs alone.

use crate::support::server::Server;
use crate::support::site::{Site, TEST_DIR, USERS, assert_holds, assert_lacks};
use crate::{CUDA_11, CUDA_12, site, site_with_empty_store};

/// Builds with no further flags, and prints the versions of nvcc and cuDNN.
pub const FIRST_PROGRAM: &str = "
    set -e
    nvcc --version
    nvcc -arch=sm_80 sum.cu -lcudnn -lcublas -lcuda -o sum
    nvcc version.cu -lcudnn -o version
    printf 'cudnn '; ./version";

/// Plants a toolkit and compilers that leave a mark if they are run, wherever a build might look.
fn plant_decoys(site: &mut Site) {
    let decoy = site.path("decoy").display().to_string();
    for name in [
        "decoy/bin/nvcc",
        "decoy/bin/ptxas",
        "decoy/bin/hipcc",
        "host/gcc",
        "host/g++",
        "host/cc",
        "host/c++",
        "host/ld",
    ] {
        site.write(name, "#!/bin/sh\ntouch \"$SITE/decoy-ran\"\nexit 1\n");
    }
    site.write("decoy/include/cudnn.h", "#error decoy\n");
    site.write("decoy/nvvm/libdevice/libdevice.10.bc", "");
    site.write("decoy/lib64/libcudnn.so.8", "not a library");
    site.ok("chmod +x decoy/bin/* host/*");
    let path = format!("{decoy}/bin:{}:{}", site.path("host").display(), site.get("PATH"));
    site.set("PATH", path).set("CPATH", format!("{decoy}/include")).set("LD_LIBRARY_PATH", format!("{decoy}/lib64"));
    for name in ["CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "CUDAToolkit_ROOT"] {
        site.set(name, &decoy);
    }
}

#[test]
fn an_empty_store_with_a_space_in_its_path_gives_cuda_11_and_then_needs_no_network() {
    let mut site = site_with_empty_store(USERS[1], &[CUDA_11]);
    let server = Server::of(TEST_DIR.join("mirror"));
    let home = site.path("../my store").display().to_string();
    site.set("GPUSTORE_MIRROR", &server.url).set("GPUSTORE_HOME", home);
    plant_decoys(&mut site);

    let output = site.ok(&format!("test $(id -u) != 0; gpustore shell {CUDA_11} 2>&1 <<'END'{FIRST_PROGRAM}\nEND"));
    assert_holds(&output, &["release 11.8", "cudnn 8907", "using cuda-11.8.0@debian", "End User License Agreement"]);
    assert!(!site.path("../decoy-ran").exists());
    assert!(server.sent("nvidia-cuda-dev") < 40_000_000);

    let requests = server.requests().len();
    let profile = site.ok("gpustore run 'cudnn-8 + CUDA-11.8' -- sh -c 'basename \"$GPUSTORE_PROFILE\"'");
    assert_eq!(server.requests().len(), requests);

    let other = crate::site(&[CUDA_11]);
    assert_eq!(other.ok(&format!("basename $(gpustore install {CUDA_11})")), profile);
    assert!(site.objects().iter().all(|object| other.objects().contains(object)));
}

#[test]
fn two_toolkits_work_side_by_side_with_nvcc_and_cmake() {
    let cases =
        [(CUDA_11, "release 11.8", "8907"), (CUDA_12, "release 12.9", "91002")].map(|(spec, release, cudnn)| {
            let spec = format!("{spec}+cmake+ninja");
            let mut site = site(&[&spec]);
            plant_decoys(&mut site);
            let cmake = "cmake -GNinja -S cmake -B out && ninja -C out && echo app $(out/app)";
            (site.spawn(&format!("gpustore shell {spec} <<'END'{FIRST_PROGRAM}\n{cmake}\nEND")), site, release, cudnn)
        });
    for (shell, site, release, cudnn) in cases {
        assert_holds(&shell.ok(), &[release, &format!("cudnn {cudnn}"), &format!("app {cudnn}")]);
        assert!(!site.path("../decoy-ran").exists());
    }
}

#[test]
fn host_programs_load_the_same_libraries_inside() {
    let site = site(&[CUDA_12]);
    site.write(
        "loaded",
        r"for it in git curl; do LD_DEBUG=files $it --version 2>&1 | sed -n 's/.*calling init: //p'; done",
    );
    let outside = site.ok("sh loaded");
    assert_holds(&outside, &["libssl", "libz"]);
    assert_eq!(site.ok(&format!("gpustore run {CUDA_12} -- sh loaded | grep -v libgpustore-loader")), outside);
}

#[test]
fn one_profile_inside_another_leaves_nothing_of_the_first() {
    let site = site(&[CUDA_11, CUDA_12]);
    let alone = site.ok(&format!("gpustore run {CUDA_12} -- env | sort"));
    for outer in [CUDA_11, CUDA_12] {
        assert_eq!(site.ok(&format!("gpustore run {outer} -- gpustore run {CUDA_12} -- env | sort")), alone);
    }
}

#[test]
fn libraries_rank_below_a_programs_own_and_above_the_hosts() {
    let site = site(&[CUDA_11]);
    site.write("own.c", "unsigned long cudnnGetVersion(void) { return 1234; }");
    site.ok(r"
        mkdir own && gcc -shared own.c -o own/libcudnn.so.8
        gcc open_cudnn.c -ldl -o plain
        gcc open_cudnn.c -ldl -Wl,--enable-new-dtags,-rpath,'$ORIGIN/own' -o wheel");
    assert_eq!(site.ok(&format!("gpustore run {CUDA_11} -- ./plain")), "8907");
    assert_eq!(site.ok(&format!("gpustore run {CUDA_11} -- ./wheel")), "1234");
}

#[test]
fn cpp_programs_built_with_the_sysroot_named_are_portable() {
    for spec in [CUDA_11, CUDA_12] {
        let site = site(&[spec]);
        site.ok(&format!("gpustore run {spec}+sysroot-2.28 -- g++ -std=c++17 -pthread portable.cpp -o portable"));
        assert_eq!(site.ok("./portable"), "threads 1.5 future filesystem streams");
        // manylinux_2_28 allows GLIBC_2.28 and GLIBCXX_3.4.24.
        let newest =
            |name: &str| site.ok(&format!("objdump -T portable | grep -oP '{name}\\.\\K[0-9]+' | sort -n | tail -n 1"));
        assert!(newest("GLIBC_2").parse::<u32>().unwrap() <= 28 && newest("GLIBCXX_3.4").parse::<u32>().unwrap() <= 24);
        assert_lacks(&site.ok("readelf -d portable"), &["RPATH", "RUNPATH"]);
    }
}

#[test]
fn the_root_looks_like_a_vendors_install() {
    for spec in [CUDA_11, CUDA_12] {
        let site = site(&[spec]);
        let headers =
            ["cublas_v2.h", "cusparse.h", "cusolverDn.h", "cudnn.h", "thrust/version.h", "cub/version.cuh", "cmath"];
        let includes: String = headers.iter().flat_map(|header| ["#include <", header, ">\n"]).collect();
        site.write("host.cpp", includes + "static_assert(THRUST_VERSION == CUB_VERSION, \"\");\n");
        let dependencies = site.ok(&format!(r#"gpustore shell {spec}+sysroot-2.28 <<'END'
            set -e
            (cd "$CUDA_HOME"; ls bin/ptxas lib64/stubs/libcuda.so nvvm/libdevice/libdevice.10.bc targets/*-linux/lib/stubs/libcuda.so)
            g++ -I"$CUDA_HOME/include" -MD -c host.cpp && cat host.d
END"#));
        assert_lacks(&dependencies, &[" /usr/include"]);
        // The stubs are for the linker alone, so the loader finds the driver or nothing.
        assert_lacks(
            &site.ok(&format!(
                "gpustore run {spec} -- env | grep -v -e ^LIBRARY_PATH= -e ^GPUSTORE_LINK_PATH= -e ^GPUSTORE_UNDO="
            )),
            &["stubs"],
        );
    }
}

#[test]
fn the_hosts_compiler_is_used_only_within_the_toolkits_range() {
    let site = site(&[CUDA_11]);
    site.write("new/gcc", "#!/bin/sh\necho 12.2.0\n");
    site.fails(
        &format!("chmod +x new/gcc; PATH=$PWD/new:$PATH gpustore run {CUDA_11}+gcc-host -- true"),
        &["12.2.0", "gcc <12"],
    );
}

#[test]
fn every_library_finds_what_it_needs_in_the_seal() {
    let site = site(&[CUDA_11, CUDA_12]);
    site.write("list.sh", "for it in $(find $CUDA_HOME/lib/ -maxdepth 1 -type f -name '*.so*'); do /lib64/ld-linux-x86-64.so.2 --list $it; done");
    for spec in [CUDA_11, CUDA_12] {
        assert_holds(&site.ok(&format!("gpustore build {spec} -- sh -e list.sh")), &["libcublasLt.so", "libcudnn_ops"]);
    }
}
