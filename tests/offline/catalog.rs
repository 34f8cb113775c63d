//! The embedded catalog, and the resolver.

use gpustore::catalog::Catalog;
use gpustore::host::Platform;
use gpustore::profile::compose::Profile;
use gpustore::resolve::Resolver;
use gpustore::spec::Spec;

use crate::support::archive::file;
use crate::support::site::{Site, assert_holds};

#[test]
fn every_release_resolves() {
    let catalog = Catalog::open([]).unwrap();
    let resolver = Resolver::new(&catalog, Platform::X86_64);
    let mut count = 0;
    for family in catalog.families().filter(|family| &*family.name != "requirements" && &*family.name != "conda-forge")
    {
        for release in family.releases_for(Platform::X86_64) {
            let spec: Spec = format!("{}-{}@{}", family.name, release.version, release.edition).parse().unwrap();
            let plan = resolver.resolve(&spec.clone().into()).unwrap_or_else(|error| panic!("{spec}: {error:#}"));
            assert_eq!(plan.package(&family.name).unwrap().version, release.version);
            assert!(plan.packages.iter().all(|it| !it.objects.is_empty() || &*it.edition == "local"), "{spec}");
            let variables = Profile::new(&plan).summary.variables;
            for package in &plan.packages {
                // Composing drops a value whose prefix is missing, which only the compiler's may be.
                for (name, _) in package.setup.env.iter().filter(|(_, value)| !value.contains("{{compiler}}")) {
                    assert!(variables.env.contains_key(name), "{spec} lost {name}");
                }
            }
            let text =
                serde_json::to_string(&variables).unwrap() + &serde_json::to_string(&plan).unwrap().replace("{{", "");
            assert!(
                !text.replace("{{shelf}}", "").replace("{{cache}}", "").contains("{{") && !text.contains("script:"),
                "{spec}"
            );
            count += 1;
        }
    }
    assert!(count > 150);
}

fn chosen(site: &Site, arguments: &str) -> String {
    let info = site.json(&format!("gpustore info {arguments} --json"));
    let packages = info["editions"][0]["packages"].as_array().unwrap().iter();
    packages.flat_map(|it| [it["name"].as_str().unwrap(), "-", it["version"].as_str().unwrap(), " "]).collect()
}

#[test]
fn the_newest_set_that_fits_is_chosen() {
    let site = Site::new();
    let cases: [(&str, &[&str]); 9] = [
        ("cu118+cudnn", &["cuda-11.8", "cudnn-9.10", "gcc-11", "sysroot-2.28"]),
        ("cuda+cudnn-8", &["cuda-12.9", "cudnn-8.9", "gcc-13"]),
        ("cuda+cudnn --arch 7.0", &["cuda-12.9", "cudnn-9.10"]),
        ("cuda --driver 470", &["cuda-11.8"]),
        ("cuda+cuda-compat --driver 535", &["cuda-13.2", "cuda-compat-595"]),
        ("cuda-12.2+cub", &["cuda-12.2", "gcc-12"]),
        ("hipcub", &["rocm-6.4", "sysroot-2.39"]),
        ("torch-2.5", &["cuda-12.4", "cudnn-9.1."]),
        ("torch-2.1+cuda-11", &["cuda-11.8", "cudnn-8.7"]),
    ];
    for (arguments, packages) in cases {
        assert_holds(&chosen(&site, arguments), packages);
    }
}

#[test]
fn a_library_without_kernels_for_a_listed_gpu_is_refused() {
    let site = Site::new();
    site.ok("gpustore info rocm-6.4@debian --arch gfx942; gpustore info rocm-6.4@debian:rocblas --arch gfx90a");
    site.fails("gpustore install rocm-6.4@debian:rocblas --arch gfx90a,gfx942", &["has no kernels for gfx942"]);
}

#[test]
fn a_conflict_is_explained_with_a_spec_that_works() {
    let site = Site::new();
    let cases = [
        ("cuda-13+cudnn-8", "needs cuda 12, not 13"),
        ("cuda-11.8+gcc-13", "needs gcc <12, not 13"),
        ("cuda-13 --arch 7.0", "cannot build for 7.0"),
        ("cuda-13 --driver 550", "needs driver 580"),
        ("cuda-12.9+cub-1.17.2", "needs cuda 11"),
        ("cuda-11.8+cub-1.17.2+cccl-2.8", "cannot be in one profile"),
        ("cuda+rocm", "cannot be in one profile"),
    ];
    for (arguments, reason) in cases {
        let message = site.fails(&format!("gpustore install {arguments}"), &[reason, "` works"]);
        let flags = arguments.split_once(' ').map_or("", |(_, flags)| flags);
        chosen(&site, &format!("{} {flags}", message.split('`').nth_back(1).unwrap()));
    }
}

#[test]
fn one_lock_covers_x86_and_arm() {
    let site = Site::new();
    site.write(
        "gpustore.toml",
        "platforms = ['linux-x86_64', 'linux-aarch64']\n[profiles.default]\nspec = 'cuda-12.9@nvidia+cudnn-9'\n",
    );
    assert_holds(
        &site.ok("gpustore lock; cat gpustore.lock"),
        &["cuda_nvcc/linux-sbsa", "cuda_nvcc/linux-x86_64", "targets/sbsa-linux"],
    );
}

#[test]
fn a_teams_variants_are_chosen_by_toolkit_and_architecture() {
    let site = Site::new();
    site.kit("1");
    site.kit("2");
    let variant = |name: &str, fits: &str| {
        let source = site.publish(&format!("{name}.tar"), &[file("variant", name)]);
        format!("[[release]]\nversion = '1'\nfits = {{ {fits} }}\nsources.solver = {source}\n")
    };
    let variants = [
        variant("volta", "requires.kit = '1', archs = '7.0'"),
        variant("ampere", "requires.kit = '1', archs = '8.0'"),
        variant("new", "requires.kit = '2'"),
    ];
    site.write(
        "../home/.config/gpustore/manifests/solver.toml",
        format!("format = 1\nname = 'solver'\n{}", variants.concat()),
    );
    for (arguments, name) in
        [("solver+kit", "new"), ("solver+kit-1 --arch v100", "volta"), ("solver+kit-1 --arch 80", "ampere")]
    {
        assert_eq!(site.ok(&format!("cat $(gpustore install {arguments})/toolkit/variant")), name);
    }
}

#[test]
fn letter_case_in_a_manifest_changes_nothing() {
    let site = Site::new();
    site.kit("1");
    site.kit("2");
    let rule = "[[rule]]\nwhen.edition = 'Local'\nfits.accepts.KIT = '1'";
    site.package("Extra", "1", rule, &[crate::support::archive::file("extra.h", "")]);
    assert_eq!(site.ok("gpustore run kit+extra -- kitcc"), "kit 1");
}
