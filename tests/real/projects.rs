//! Locks and tasks with real toolchains.

use crate::support::server::Server;
use crate::support::site::{TEST_DIR, USERS};
use crate::{site, site_with_empty_store};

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
    let first = site(&specs);
    let mut second = site_with_empty_store(USERS[1], &specs);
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
