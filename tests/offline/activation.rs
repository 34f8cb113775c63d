//! What a profile does to the environment.

use gpustore::host::jobs::{Jobs, cgroup_memory};

use crate::support::archive::{AWKWARD, file};
use crate::support::site::{Site, assert_holds, assert_lacks};

#[test]
fn values_stay_text_in_every_format() {
    let site = Site::new();
    site.project_with_awkward_value();
    for shell in ["sh", "bash"] {
        assert_eq!(site.ok(&format!(r#"{shell} -c 'eval "$(gpustore env)"; printenv AWKWARD'"#)), AWKWARD);
    }
    assert_eq!(site.ok("gpustore run -- printenv AWKWARD"), AWKWARD);
    assert_eq!(site.json("gpustore env --format json")["AWKWARD"], AWKWARD);

    let dotenv = site.ok("gpustore env --format dotenv");
    assert!(
        dotenvy::from_read_iter(dotenv.as_bytes())
            .map(Result::unwrap)
            .any(|(name, value)| name == "AWKWARD" && value == AWKWARD)
    );

    site.ok("GITHUB_ENV=variables GITHUB_PATH=path gpustore env --format github");
    let variables = site.read("variables");
    let (end, rest) = variables.split_once("AWKWARD<<").unwrap().1.split_once('\n').unwrap();
    assert_eq!(rest.split_once(&format!("\n{end}\n")).unwrap().0, AWKWARD);
    assert_eq!(site.ok("PATH=$(cat path):$PATH hello"), "hello 1.0");
    assert!(!site.path("pwned").exists());
}

#[test]
fn activating_again_leaves_nothing_of_the_first_profile() {
    let site = Site::new();
    site.kit("1");
    site.tool("hello", "1");
    let after =
        |specs: &str| site.ok(&format!(r#"for spec in {specs}; do eval "$(gpustore env $spec)"; done; env | sort"#));
    assert_eq!(after("kit kit hello"), after("hello"));
    assert_eq!(after("hello kit kit"), after("kit"));
}

#[test]
fn one_list_of_architectures_is_spelled_for_each_build_system() {
    let site = Site::new();
    // The catalog's rules, over stand-ins for its archives.
    site.package("cuda", "12.9.9", "", &[file("bin/nvcc", "#!")]);
    site.package("rocm", "6.4.9", "", &[file("bin/hipcc", "#!")]);
    site.package("gcc", "12.9", "", &[file("bin/x", "")]);
    site.package("sysroot", "2.39.9", "", &[file("x", "")]);
    let cuda = "cuda-12.9+gcc-12+sysroot-2.39";
    let rocm = "rocm-6.4+gcc-12";
    let env = site.json(&format!("gpustore env {cuda} --arch 'h100, sm_80 9.0a;8.6+PTX' --format json"));
    assert_eq!(env["CUDAARCHS"], "80-real;86;90-real;90a-real");
    assert_eq!(env["TORCH_CUDA_ARCH_LIST"], "8.0;8.6+PTX;9.0;9.0a");
    assert_eq!([&env["TCNN_CUDA_ARCHITECTURES"], &env["FLASH_ATTN_CUDA_ARCHS"]], ["80;86;90", "80;90"]);
    assert_eq!(site.json(&format!("MAX_JOBS=77 gpustore env {cuda} --format json"))["MAX_JOBS"], "77");
    assert_holds(
        &site.ok(&format!("XLA_FLAGS=--mine gpustore run {cuda} -- printenv XLA_FLAGS")),
        &["cuda_data_dir", " --mine"],
    );

    let env = site.json(&format!("CUDA_HOME=/other gpustore env {rocm} --arch 'gfx90a mi300x' --format json"));
    assert_eq!([&env["PYTORCH_ROCM_ARCH"], &env["HCC_AMDGPU_TARGET"]], ["gfx90a;gfx942", "gfx90a,gfx942"]);
    assert_eq!(env.get("CUDA_HOME"), Some(&serde_json::Value::Null));
}

#[test]
fn job_counts_fit_the_cgroups_memory() {
    let site = Site::new();
    site.write("job/memory.max", "17179869184\n");
    site.write("job/step/memory.max", "max\n");
    let limit = cgroup_memory(&site.path(""), &procfs::FromRead::from_read(&b"0::/job/step\n"[..]).unwrap()).unwrap();
    assert_eq!(Jobs::fitting(64, limit), Jobs { processes: 3, threads: 1 });
    assert_eq!(Jobs::fitting(64, 1 << 40), Jobs { processes: 32, threads: 2 });
    assert_eq!(Jobs::fitting(64, 1 << 30), Jobs { processes: 1, threads: 1 });
}

#[test]
fn only_the_running_drivers_libraries_are_found() {
    let site = Site::new();
    site.ok("mkdir stale host; touch stale/libcuda.so.470.1 host/{libcuda.so.580.2,libcudart.so.12,libssl.so.3}
        ln -s libcuda.so.470.1 stale/libcuda.so.1; ln -s libcuda.so.580.2 host/libcuda.so.1");
    let found = gpustore::host::driver::libraries_in(&[site.path("stale"), site.path("host")], Some("580.2"));
    assert!(["libcuda.so", "libcuda.so.1"].iter().all(|name| found[*name].ends_with("host/libcuda.so.580.2")));
    assert!(found.keys().all(|name| name.starts_with("libcuda.so")));
}

#[test]
fn the_hook_applies_env_only_once_allowed_and_restores_everything() {
    let site = Site::new();
    site.project_with_awkward_value();
    let visit = r#"cd ..; export EMPTY=; eval "$(gpustore hook bash)"; env | sort > before
        cd work; _gpustore_hook; hello; printenv AWKWARD || true
        cd ..; _gpustore_hook; diff <(grep -v ^OLDPWD= before) <(env | sort | grep -v ^OLDPWD=)"#;
    site.ok("gpustore lock");
    site.fails(visit, &["run `gpustore install`"]);
    site.ok("gpustore install");
    assert_holds(&site.says(visit), &["gpustore allow"]);
    assert_eq!(site.ok(visit), "hello 1.0");
    assert_eq!(site.ok(&format!("gpustore allow; {visit}")), format!("hello 1.0\n{AWKWARD}"));
    assert_lacks(&site.ok(&format!("echo \"env.LD_PRELOAD = 'x'\" >> gpustore.toml; {visit}")), &["naïve"]);
}

#[test]
fn the_default_profile_holds_outside_any_project_and_outlives_gc() {
    let site = Site::new();
    site.kit("1");
    site.kit("2");
    site.ok("mkdir project; cd project; gpustore init kit-2; gpustore install; gpustore allow");
    let show = r#"eval "$(gpustore hook-env sh)"; echo "${GPUSTORE_NAME-none}""#;
    let walk = format!("{show}; cd project; {show}; cd ..; {show}");
    assert_eq!(site.ok(&walk), "none\nkit-2\nnone");
    assert_eq!(site.ok("gpustore default kit-1; gpustore gc >&2; gpustore default"), "kit-1");
    assert_eq!(site.ok(&walk), "kit-1\nkit-2\nkit-1");
    assert_eq!(site.ok(&format!("{show}; gpustore default --unset; {show}")), "kit-1\nnone");
}

#[test]
fn leaving_brings_back_an_evicted_toolkit_even_if_path_has_changed() {
    let site = Site::new();
    site.kit("1");
    site.ok("mkdir -p cuda/{bin,nvvm} project; touch cuda/bin/nvcc; cd project; gpustore init kit; gpustore install");
    let hook = r#"eval "$(gpustore hook-env sh)""#;
    let script = format!(
        "PATH=$PWD/cuda/bin:$PATH; was=$PATH; cd project; {hook}; [[ $PATH != */cuda/* ]]; PATH=/new:$PATH; cd ..; {hook}"
    );
    site.ok(&format!(r#"{script}; test "$PATH" = "/new:$was""#));
}
