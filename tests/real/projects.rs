//! Locks and tasks with real toolchains.

use crate::support::server::Server;
use crate::support::site::{Site, TEST_DIR, USERS, assert_holds, assert_lacks};
use crate::{SANDBOXES, SMALL, site, site_with_empty_store};

const TWO_TOOLKITS: &str = r#"
[profiles.ci]
matrix.cuda = ["11.8@debian:cuobjdump", "12.9:cuobjdump"]
arch = ["sm_80", "h100"]
spec = "cmake+ninja"

[tasks.kernel]
inputs = ["kernel"]
run = "cmake -GNinja -S kernel -B out && ninja -C out"
outputs = ["out/libkernel.a"]
"#;

#[test]
fn a_locked_project_gives_another_user_the_same_hashes_and_outputs() {
    let specs = ["cuda-11.8:cuobjdump+cmake+ninja", "cuda-12.9:cuobjdump+cmake+ninja"];
    let (first, mut second) = (site(&specs), site_with_empty_store(USERS[1], &specs));
    first.write("gpustore.toml", TWO_TOOLKITS);
    first.ok("gpustore lock");
    let server = Server::of(TEST_DIR.join("mirror"));
    second.set("GPUSTORE_MIRROR", &server.url).set("CI", "true");
    for name in ["gpustore.toml", "gpustore.lock"] {
        second.write(name, first.read(name));
    }
    for profile in ["ci-cuda11.8", "ci-cuda12.9"] {
        let [ours, theirs] = [&first, &second].map(|site| {
            site.write("kernel/CMakeLists.txt", "cmake_minimum_required(VERSION 3.24)\nproject(k CUDA)\nadd_library(kernel k.cu)\n");
            site.write("kernel/k.cu", site.read("cmake/hidden.cu"));
            site.ok(&format!("basename $(gpustore install -p {profile}); gpustore build --task kernel -p {profile} >&2; sha256sum out/*"))
        });
        assert_eq!(ours, theirs);
        let code = first.ok(&format!(
            "gpustore run -p {profile} -- cuobjdump -lelf -lptx out/libkernel.a | grep -o 'sm_[0-9]*\\.[a-z]*'"
        ));
        assert_eq!(code, "sm_80.cubin\nsm_90.cubin");
    }
}

/// A project in a store of its own, whose task says when it runs.
fn with_task(run: &str) -> Site {
    let site = site_with_empty_store(USERS[0], &[SMALL]);
    let task = format!("inputs = ['src', '*.txt']\noutputs = ['out']\nrun = 'echo ran; mkdir out; {run}'");
    site.write("gpustore.toml", format!("[profiles.default]\nspec = '{SMALL}'\n[tasks.t]\n{task}\n"));
    site.write("src/a", "one");
    site.write("b.txt", "two");
    site
}

#[test]
fn a_task_runs_again_exactly_when_something_it_sees_has_changed() {
    for kind in SANDBOXES {
        let mut site = with_task("cat src/* *.txt > out/all; ls > out/seen");
        site.set("GPUSTORE_SANDBOX", kind);
        let runs = |before: &str, flags: &str| site.ok(&format!("{before}\ngpustore build --task t {flags}")) == "ran";
        assert!(runs("", ""));
        assert_eq!(site.read("out/seen"), "b.txt\nout\nsrc\n");
        for harmless in
            ["", "touch src/a", "echo x > undeclared", "rm -r out", "echo x > out/all", "sleep 0.1; gpustore gc"]
        {
            assert!(!runs(harmless, "--env MAX_JOBS=3"), "{harmless}");
            assert_eq!(site.read("out/all"), "onetwo");
        }
        let same_size_and_time = "touch -r src/a when; printf eno > src/a; touch -r when src/a";
        for change in
            [same_size_and_time, "chmod +x src/a", "mv src/a src/c", "touch new.txt", "sed -i s/ls/dir/ gpustore.toml"]
        {
            assert!(runs(change, ""), "{change}");
        }
        assert_eq!(site.read("out/all"), "enotwo");
        assert!(runs("", "--env A=1") && !runs("", "--env A=1"));
        assert!(runs("", "--network") && runs("", "--network"));
    }
}

#[test]
fn check_names_the_outputs_that_differ() {
    let site = with_task("cp src/a out/steady; echo $RANDOM$RANDOM > out/random");
    assert_lacks(&site.fails("gpustore build --task t --check", &["not reproducible", "out/random"]), &["out/steady"]);
    site.ok("sed -i 's/$RANDOM//g' gpustore.toml");
    assert_holds(&site.says("gpustore build --task t --check"), &["is reproducible"]);
}

#[test]
fn a_failed_task_delivers_and_stores_nothing() {
    let site = with_task("touch out/half; exit 4");
    assert_eq!(site.spawn("gpustore build --task t").output().status.code(), Some(4));
    assert!(!site.path("out").exists() && !site.objects().iter().any(|name| name.contains("task")));
}
