//! Collecting, verifying and mending the store.

use std::sync::{Mutex, mpsc};

use crate::support::archive::file;
use crate::support::server::{Reply, Server};
use crate::support::site::{Site, assert_holds};
use crate::support::wait_for;

fn labels(site: &Site) -> Vec<String> {
    let mut labels: Vec<String> = site.objects().iter().map(|name| name[33..].to_owned()).collect();
    labels.sort();
    labels
}

#[track_caller]
pub fn assert_gc_empties(site: &Site) {
    assert_eq!(site.ok("gpustore gc; cd ../store; find . ! -type d | sort"), "./gpustore-store.toml\n./locks/store");
}

#[test]
fn gc_keeps_projects_generations_and_running_shells_and_then_empties_the_store() {
    let site = Site::new();
    for name in ["old", "new", "busy", "idle"] {
        site.tool(name, "1");
    }
    site.ok("gpustore run idle -- true; mkdir project; cd project
        gpustore init old; gpustore install; gpustore add new; gpustore remove old; gpustore install");
    let shell = site.spawn("gpustore run busy -- sh -c 'touch started; cat; busy'");
    wait_for("the shell", || site.path("started").exists());

    assert_holds(&site.ok("gpustore gc --dry-run"), &["idle-1"]);
    assert_holds(&site.ok("gpustore why old"), &["generation 1 of"]);
    site.ok("gpustore gc --older-than 1h");
    assert_eq!(labels(&site), ["busy-1", "idle-1", "new-1", "old-1"]);
    site.ok("gpustore gc");
    assert_eq!(labels(&site), ["busy-1", "new-1", "old-1"]);
    assert_eq!(shell.ok(), "busy 1");
    site.ok("gpustore gc --older-than 0s");
    assert_eq!(labels(&site), ["new-1"]);
    assert!(site.json("gpustore du --json")["bytes"].as_u64().unwrap() > 0);
    site.ok("rm -r project");
    assert_gc_empties(&site);
}

#[test]
fn gc_removes_nothing_of_a_running_install() {
    let mut site = Site::new();
    site.kit("1");
    site.tool("slow", "1");
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    let server = Server::faulty(site.path("../mirror"), move |request| {
        let _ = request.path.contains("slow").then(|| held.lock().unwrap().recv());
        Reply::Serve
    });
    site.set("GPUSTORE_MIRROR", &server.url);
    let install = site.spawn("gpustore run kit+slow -- sh -c 'cat; kitcc; slow'");
    wait_for("the first object", || site.objects().iter().any(|name| !name.starts_with('.')));
    let gc = site.spawn("gpustore gc 2> said");
    wait_for("gc", || std::fs::read_to_string(site.path("said")).is_ok_and(|said| said.contains("Waiting")));
    drop(release);
    gc.ok();
    assert_eq!(install.ok(), "kit 1\nslow 1");
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_damaged_header_is_mended_in_every_profile_by_one_download() {
    let mut site = Site::new();
    site.kit("1");
    site.package("extra", "1", "", &[file("include/extra.h", "")]);
    site.ok("gpustore install kit; gpustore install kit+extra; gpustore verify");
    site.ok("header=$(gpustore install kit)/toolkit/include/kit.h; chmod u+w $header; echo '// tik' > $header; chmod a-w $header");
    assert_eq!(site.ok("gpustore verify | grep -c 'changed: .*/include/kit.h' || true"), "3");
    site.fails("gpustore verify", &["--repair"]);

    let server = Server::of(site.path("../mirror"));
    site.set("GPUSTORE_MIRROR", &server.url).ok("rm -r ~/.config; gpustore verify --repair; gpustore verify");
    assert_eq!(site.ok("cat ../store/{store,profiles}/*/include/kit.h"), "// kit\n// kit\n// kit");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_folder_that_is_not_a_store_is_left_alone() {
    let site = Site::new();
    site.write("files/thesis", "");
    site.fails("GPUSTORE_HOME=$PWD gpustore gc", &["not a store"]);
    assert!(site.path("files/thesis").exists());
}
