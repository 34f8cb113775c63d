//! Kills, crowds and poor machines. The store holds only whole objects, and the same command then succeeds.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::caches::with_packages;
use crate::support::archive::{file, noise};
use crate::support::server::Server;
use crate::support::site::{Site, USERS};
use crate::upkeep::assert_gc_empties;

/// Each is a way to set the scene, and the command to kill.
const KILLED: [(&str, &str); 6] = [
    ("gpustore gc", "run kit+one+two -- true"),
    ("gpustore run kit+one+two -- true", "gc"),
    ("header=$(gpustore install kit+one)/toolkit/include/kit.h; chmod u+w $header; echo >> $header", "verify --repair"),
    ("gpustore gc", "unbundle all.bundle"),
    ("rm -rf cache", "push kit+one+two --to cache"),
    ("gpustore init kit", "add one+two"),
];

fn kill_at_random(rounds: usize) {
    let site = with_packages(USERS[0]);
    site.ok("gpustore key; gpustore bundle kit+one+two -o ../all.bundle");
    let mut lengths = [Duration::from_millis(50); KILLED.len()];
    let mut killed = 0;
    for (round, share) in noise("kills", 20 * rounds).into_iter().enumerate() {
        let (scene, command) = KILLED[round % KILLED.len()];
        let length = &mut lengths[round % KILLED.len()];
        site.ok(&format!("rm -rf gpustore.* all.bundle ../store/installed; {scene}; ln ../all.bundle ."));
        let running = site.spawn(&format!("exec gpustore {command}"));
        let start = Instant::now();
        std::thread::sleep(*length * share.into() / 255);
        running.signal(Signal::SIGKILL);
        // The kills must spread over the whole command, however long it takes here.
        let was_killed = !running.output().status.success();
        *length = if was_killed { *length * 21 / 20 } else { start.elapsed() };

        // A killed repair leaves no more than the damage that it was to mend.
        let damage = site.spawn("gpustore verify").output();
        let listed = String::from_utf8_lossy(&damage.stdout);
        let is_old_damage = |line: &str| command.contains("repair") && line.ends_with("include/kit.h");
        let is_as_before = damage.status.success() || (!listed.is_empty() && listed.lines().all(is_old_damage));
        assert!(is_as_before, "round {round}: {command}: {damage:?}");
        site.ok(&format!("test ! -e gpustore.toml || gpustore lock; gpustore {command}; gpustore verify"));
        if command.starts_with("push") {
            site.ok("echo \"caches = ['$PWD/cache']\" > gpustore.toml
                export GPUSTORE_HOME=$PWD/reader GPUSTORE_MIRROR=/nowhere; gpustore run kit+one+two -- true; gpustore gc");
        }
        killed += usize::from(was_killed);
        if killed == rounds {
            break;
        }
    }
    assert_eq!(killed, rounds);
    site.ok("rm -rf gpustore.* all.bundle ../store/installed");
    assert_gc_empties(&site);
}

#[test]
fn kills_leave_a_whole_store() {
    kill_at_random(36);
}

#[test]
#[ignore = "takes minutes; run with `--ignored`"]
fn a_thousand_kills_leave_a_whole_store() {
    kill_at_random(1000);
}

#[test]
fn a_crowd_downloads_each_archive_once() {
    let mut site = with_packages(USERS[0]);
    let server = Server::of(site.path("../mirror"));
    site.set("GPUSTORE_MIRROR", &server.url).ok("gpustore init kit+one+two");
    let commands = ["install", "run kit+one -- kitcc", "gc", "run kit+two -- kitcc", "verify", "env"];
    let crowd: Vec<_> = (0..32)
        .map(|number| site.spawn(&format!("for _ in 1 2 3; do gpustore {}; done", commands[number % 6])))
        .collect();
    for running in crowd {
        running.ok();
    }
    for name in ["kit-1", "one-1", "two-1"] {
        assert_eq!(server.sent(name), site.path(format!("../mirror/nvidia/{name}.tar.zst")).metadata().unwrap().len());
    }
}

#[test]
fn too_little_space_is_reported_before_any_download() {
    let site = Site::new();
    site.declare(
        "huge",
        "1",
        "",
        &site.publish("huge.tar", &[file("a", "")]).replace("size = ", "size = 100000000000"),
    );
    site.fails("gpustore install huge", &["this needs about", "gpustore gc"]);
}

#[test]
fn poor_machines_work_or_say_why_not() {
    let site = with_packages(USERS[0]);
    (0..40).for_each(|number| site.tool(&format!("tool{number}x"), "1"));
    assert_eq!(site.ok("ulimit -n 32; gpustore run kit$(printf +tool%dx {0..39}) -- tool7x"), "tool7x 1");
    assert_eq!(
        site.ok("export GPUSTORE_MANIFESTS=~/.config/gpustore/manifests; unset HOME; gpustore run kit+one -- kitcc"),
        "kit 1"
    );
    site.ok("gpustore install kit; chmod -R a-w ../store");
    assert_eq!(site.ok("gpustore run kit -- kitcc; gpustore verify"), "kit 1");
    site.fails("gpustore install kit+two", &["cannot write to the store", "Permission denied"]);
}

#[test]
fn files_that_a_killed_writer_left_are_collected() {
    let site = with_packages(USERS[0]);
    site.ok("touch -d yesterday .gpustore-tmp-old; touch .gpustore-tmp-busy; gpustore init kit; rm gpustore.*");
    assert_eq!(site.ok("ls -A"), ".gpustore-tmp-busy");
    site.write("../store/keepers/.gpustore-tmp-killed", "{");
    assert_gc_empties(&site);
}

#[test]
fn a_shortage_of_threads_is_named() {
    let site = with_packages(USERS[0]);
    site.fails("ulimit -u 1; exec gpustore install kit+one", &["ulimit -u"]);
    site.ok("gpustore install kit+one; gpustore verify");
}
