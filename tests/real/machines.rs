//! Machines with faults, made with strace and private mounts.

use crate::support::archive::{file, noise};
use crate::support::server::Server;
use crate::support::site::{Site, TEST_DIR, USERS, assert_holds, assert_lacks};
use crate::{SMALL, site, site_with_empty_store};

#[test]
fn nothing_is_published_before_it_is_synced() {
    let site = site_with_empty_store(USERS[0], &[SMALL]);
    let calls = "openat,mkdir,linkat,symlink,pwrite64,write,fchmod,chmod,rename,syncfs";
    site.ok(&format!("strace -f -y -qq -e trace={calls} -o trace gpustore install --sealed {SMALL}"));
    let trace = site.read("trace");
    let lines: Vec<&str> = trace.lines().collect();
    let mut published = 0;
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| line.contains(" rename(")) {
        let from = line.split('"').nth(1).unwrap();
        if from.rsplit('/').next().is_some_and(|name| name.starts_with(".tmp-") && name.len() > 38) {
            let last_write = lines[..at].iter().rposition(|line| line.contains(from)).unwrap();
            assert!(lines[last_write..at].iter().any(|line| line.contains(" syncfs(")), "{line}");
            published += 1;
        }
    }
    assert_eq!(published.to_string(), site.ok("ls -d ../store/{store,sealed}/* | wc -l"));
}

#[test]
fn a_file_system_without_hard_links_works() {
    let site = site_with_empty_store(USERS[0], &[SMALL]);
    site.ok(&format!(
        "strace -f -qq -o /dev/null -e trace=linkat -e inject=linkat:error=EPERM gpustore install --sealed {SMALL}"
    ));
    assert_holds(&site.ok(&format!("gpustore verify; gpustore build {SMALL} -- make --version")), &["GNU Make"]);
    assert_eq!(site.ok("find ../store -type f -links +1"), "");
}

#[test]
fn a_disk_that_fills_midway_says_so_and_the_next_try_works() {
    let site = Site::new();
    site.package("large", "1", "", &[file("large", noise("", 10_000).repeat(2000))]);
    let script = "mkdir ../store; mount -t tmpfs -o size=30M none ../store; fallocate -l 25M ../store/other
        gpustore install large && exit 1; test -z \"$(ls -A ../store/store)\"; rm ../store/other; gpustore install large";
    let said = site.says(&format!("unshare --user --map-root-user --mount bash -ec '{script}'"));
    assert_holds(&said, &["No space left", "gpustore gc"]);
}

#[test]
fn a_crowd_of_builds_installs_and_collections_shares_one_store() {
    let mut site = site_with_empty_store(USERS[0], &[SMALL]);
    let server = Server::of(TEST_DIR.join("mirror"));
    site.set("GPUSTORE_MIRROR", &server.url).ok(&format!("gpustore init {SMALL}"));
    let commands = ["install", "run -- make --version", "build -- make --version", "gc"];
    let crowd: Vec<_> = (0..32)
        .map(|number| site.spawn(&format!("for _ in 1 2 3; do gpustore {}; done", commands[number % 4])))
        .collect();
    for running in crowd {
        running.ok();
    }
    let requests = server.requests();
    let distinct: std::collections::BTreeSet<_> = requests.iter().map(|it| (&it.path, it.start)).collect();
    assert_eq!(distinct.len(), requests.len());
    site.ok("gpustore verify");
}

#[test]
fn an_old_driver_is_warned_of_and_the_compatibility_copy_is_used_only_then() {
    let plain = "cuda-13.0:cublas";
    let compat = "cuda-13.0:cublas+cuda-compat";
    let site = site(&[compat]);
    site.ok("echo 'int main() {}' > main.c");
    let with_driver = |version: &str, spec: &str| {
        let fake = format!(
            "mount -t tmpfs none /sys/module; mkdir /sys/module/nvidia; echo {version} > /sys/module/nvidia/version"
        );
        site.ok(&format!("gpustore install {spec} >&2; unshare --user --map-root-user --mount sh -ec '{fake}; gpustore run {spec} -- sh -c \"gcc main.c -lcuda; ldd a.out\"' 2>&1"))
    };
    assert_holds(
        &with_driver("550.54.14", plain),
        &["warning: driver 550.54.14 cannot run", "libcuda.so.1 => not found"],
    );
    assert_holds(&with_driver("550.54.14", compat), &["cuda-compat-595"]);
    assert_lacks(&with_driver("610.43.02", compat), &["warning", "cuda-compat-595"]);
}
