//! The projects under `examples/`, each from its committed lock.

use std::process::Command;

use crate::support::site::{Site, TEST_DIR, assert_holds, assert_lacks};

/// A site whose working folder is the example, with the mirror filled for `profiles`.
fn example(name: &str, profiles: &[&str]) -> Site {
    let specs: Vec<String> = profiles.iter().map(|profile| format!("examples/{name}/{profile}")).collect();
    let mut site = crate::site(&specs.iter().map(String::as_str).collect::<Vec<_>>());
    site.ok("rm -r ./*");
    site.copy(&format!("examples/{name}"), "");
    site.set("CI", "true");
    site
}

#[test]
fn an_extensions_wheel_is_reproducible_portable_and_imports_on_the_host() {
    let site = example("wheel-matrix", &["cu118"]);
    assert_holds(&site.says("gpustore build -p cu118 --task extension --check"), &["is reproducible"]);
    assert_holds(&site.ok("ls wheels"), &["manylinux_2_28_x86_64"]);

    // Another Python, with a torch of its own, as a user would have.
    let python = site.ok("gpustore install python-3.10");
    site.ok(&format!(
        "{python}/bin/python -m venv --without-pip .venv; site=$(echo .venv/lib/*/site-packages); unzip -q wheels/*.whl -d $site
         ln -s $(gpustore run -p cu118 -- python -c 'import sys; print(sys.base_prefix)')/lib/requirements/* $site/"
    ));
    site.write(
        "use.py",
        "import torch, doubler\nprint(doubler.twice(torch.ones(1)))\nprint(open('/proc/self/maps').read())\n",
    );
    assert_holds(&site.ok(".venv/bin/python use.py"), &["tensor([2.])"]);
    let inside = site
        .ok("gpustore run -p cu118 -- .venv/bin/python use.py | grep -e tensor -e libcublas -e libcudnn -e libcufft");
    assert_holds(&inside, &["tensor([2.])", "nvidia/cublas/lib/libcublas.so.11"]);
    assert_lacks(&inside, &["cuda-11.8.0/lib"]);

    assert_holds(&site.ok("gpustore doctor -p cu118 wheels/*.whl"), &["sm_80", "can be found"]);
    assert_holds(&site.ok("gpustore info auto+cuda-11.8"), &["cuda-11.8"]);
}

#[test]
#[ignore = "takes about 15 minutes on two cores; run with `--ignored`"]
fn published_extensions_build_from_source_and_import() {
    let site = example("wheel-matrix", &["cu118"]);
    // Here pip is the package client, as in `.ci/mirror`.
    site.ok("gpustore build -p cu118 --task sources --network");
    for (task, module) in [("fairseq", "fairseq/data/data_utils_fast"), ("mmcv", "mmcv/_ext")] {
        site.ok(&format!("gpustore build -p cu118 --task {task}; unzip -jq wheels/{task}-* '{module}*.so'"));
        let name = module.rsplit('/').next().unwrap();
        assert_holds(
            &site.ok(&format!("gpustore run -p cu118 -- python -c 'import torch, {name}; print({name})'")),
            &[name],
        );
    }
}

#[test]
fn a_teams_magma_is_chosen_for_the_card() {
    let site = example("magma", &["volta", "hopper"]);
    for (profile, version) in [("volta", "2.7.2"), ("hopper", "2.9.0")] {
        assert_eq!(site.ok(&format!("gpustore build -p {profile} --task version; cat version.txt")), version);
    }
}

#[test]
fn the_profile_alone_chooses_between_cuda_and_rocm() {
    let mut site = example("cuda-or-rocm", &["cuda", "rocm"]);
    site.set("ROCM_PATH", "/usr").set("CUDA_HOME", "/usr");
    for (profile, code) in [("cuda", "sm_90"), ("rocm", "gfx906, gfx90a")] {
        let found = |library: &str| {
            site.json(&format!("gpustore doctor -p {profile} {library} --json || true"))[0]["text"].clone()
        };
        site.ok(&format!("gpustore build -p {profile} --task library; gpustore run -p {profile} -- sh -c 'cmake -GNinja -B {profile} && ninja -C {profile}'"));
        assert_eq!([found("out/libscale.so"), found(&format!("{profile}/libscale.so"))], [code; 2]);
    }
}

#[test]
fn an_old_build_script_finds_cudnns_version_in_its_old_place() {
    let site = example("old-cudnn", &["cudnn7-cuda10.2", "cudnn8"]);
    for (profile, major) in [("cudnn7-cuda10.2", 7), ("cudnn8", 8)] {
        assert_eq!(
            site.ok(&format!("gpustore build -p {profile} --task major; cat major.txt")),
            format!("#define CUDNN_MAJOR {major}")
        );
    }
    assert_lacks(&site.ok("cat $GPUSTORE_HOME/store/*-cudnn-8.[01].*/include/cudnn.h"), &["define CUDNN_MAJOR"]);
}

#[test]
fn sys_crates_build_and_link() {
    let site = example("rust-sys", &["rocm", "cuda"]);
    // Here cargo is the package client, as in `.ci/mirror`.
    let manifest = site.path("Cargo.toml");
    let vendor = TEST_DIR.join("vendor");
    let vendored = Command::new(env!("CARGO"))
        .args(["vendor", "--quiet", "--locked", "--manifest-path"])
        .args([&manifest, &vendor])
        .status();
    assert!(vendored.unwrap().success());
    site.ok(&format!("cp -r {} .; gpustore build --task hip; gpustore build --task cuda", vendor.display()));
    assert_holds(&site.ok("gpustore build -p rocm -- target/debug/hip"), &["hipRTC "]);
    assert_holds(&site.ok("gpustore run -p cuda -- target/debug/cuda"), &["release 12.9", ".entry nothing"]);
}
