//! `doctor`, and the spec term `auto`.

use crate::support::site::{Site, assert_holds, assert_lacks};

fn with_torch(version: &str, cuda: &str, hip: &str) -> Site {
    let site = Site::new();
    let text = format!(
        "from typing import Optional\n__version__ = '{version}'\ncuda: Optional[str] = {cuda}\nhip: Optional[str] = {hip}\n"
    );
    site.write(".venv/lib/python3.11/site-packages/torch/version.py", text);
    site
}

#[test]
fn auto_fits_the_installed_torch() {
    let cases = [
        (("2.5.1+cu121", "'12.1'", "None"), "auto+cmake", &["cuda-12.1.1", "cudnn-9.1.", "gcc-12", "cmake"][..]),
        (("2.0.1+cu117", "'11.7'", "None"), "auto+cuda-11.8", &["cuda-11.8"]),
        (("2.99.0a0+git1", "'12.7'", "None"), "auto", &["cuda-12.6"]),
        (("2.8.0+rocm6.4", "None", "'6.4.43482-0f2d60242'"), "auto", &["rocm-6.4"]),
    ];
    for ((version, cuda, hip), spec, packages) in cases {
        assert_holds(&with_torch(version, cuda, hip).ok(&format!("gpustore info {spec}")), packages);
    }
    with_torch("2.5.1", "'12.4'", "None")
        .fails("gpustore install auto+cuda-11.8", &["cannot build for torch 2.5.1", "`torch-2.5+cuda-12.4` fits"]);
    with_torch("2.5.1+cpu", "None", "None").fails("gpustore install auto", &["no GPU support"]);
    Site::new().fails("gpustore install auto", &["found no PyTorch"]);
}

#[test]
fn the_driver_gets_one_of_four_verdicts() {
    let site = Site::new();
    let cases = [
        ("cuda-12.9", "580.65.06", "fine: "),
        ("cuda-12.9", "535.104.05", "fine without PTX JIT: "),
        ("cuda-13.0", "550.54.14", "needs `+cuda-compat`: "),
        ("cuda-13.0+cuda-compat", "550.54.14", "fine: "),
        ("cuda-13.0", "470.42.01", "cannot run: "),
    ];
    for (spec, driver, verdict) in cases {
        let finding = &site.json(&format!("gpustore doctor --spec {spec} --driver {driver} --json || true"))[1];
        assert!(finding["text"].as_str().unwrap().starts_with(verdict), "{finding}");
        assert_eq!(finding["fix"].is_null(), verdict == "fine: ");
    }
    assert_holds(&site.ok("! gpustore doctor --spec cuda-13 --driver 470"), &["use `cuda-11.8`"]);
}

#[test]
fn stray_toolkits_another_torch_and_a_damaged_store_are_reported() {
    let site = with_torch("2.5.1+rocm6.2", "None", "'6.2.41133-dd7f95766'");
    site.write(
        "dtk/include/hip/hip_version.h",
        "#define HIP_VERSION_MAJOR 6\n#define HIP_VERSION_MINOR 3\n#define HIP_VERSION_PATCH 42131\n",
    );
    site.kit("1");
    site.ok("gpustore install kit; chmod u+w ../store/store/*/include; rm -f ../store/store/*/include/kit.h");
    let report = site.ok("! ROCM_PATH=$PWD/dtk gpustore doctor --spec cuda-12.9");
    assert_holds(
        &report,
        &[
            "rocm 6.3 (HIP build 42131 is ROCm 6.3.0)",
            "is ROCm 6.2.0",
            "will refuse to build",
            "rocm-6.4",
            "verify --repair",
        ],
    );
}

#[test]
fn a_binarys_floors_missing_libraries_and_leaked_paths_are_named() {
    let site = Site::new();
    site.ok("echo 'int f(void) { return 0; }' > f.c; echo 'int f(void); int main(void) { return f(); }' > main.c
        cc -shared f.c -o libgone.so; cc main.c -L. -lgone -Wl,-rpath,/opt/cuda/lib64/stubs -o program; rm libgone.so");
    assert_holds(
        &site.ok("! gpustore doctor program"),
        &["needs GLIBC_2.", "cannot find libgone.so", "would load link stubs"],
    );
    site.fails("gpustore doctor main.c", &["neither"]);
}

#[test]
fn a_cudarc_that_does_not_know_the_toolkit_is_named() {
    let site = Site::new();
    site.write("Cargo.lock", "version = 4\n[[package]]\nname = 'cudarc'\nversion = '0.12.1'\n");
    assert_holds(&site.ok("gpustore doctor --spec cuda-12.9"), &["cudarc 0.16.3 or later, or `cuda-12.6`"]);
    assert_lacks(&site.ok("gpustore doctor --spec cuda-12.6"), &["cudarc"]);
}
