//! Sandboxed commands, on a stand-in base.

use crate::support::archive::file;
use crate::support::site::{Site, assert_holds, assert_lacks};

#[test]
fn a_build_sees_its_profile_and_folder_and_passes_its_status_on() {
    for site in Site::for_each_sandbox() {
        site.write("../home/secret", "secret");
        assert_eq!(site.ok("gpustore build hello -- bash -c 'hello > made'; cat made"), "hello 1");
        site.fails("gpustore build hello -- cat ~/secret", &["secret"]);
        assert_lacks(&site.ok("TOKEN=secret gpustore build hello -- env"), &["secret"]);
        for (script, status) in [("exit 7", 7), ("kill -TERM $$", 143), ("kill -34 $$", 162), ("kill -64 $$", 192)] {
            assert_eq!(
                site.spawn(&format!("gpustore build hello -- bash -c '{script}'")).output().status.code(),
                Some(status)
            );
        }
    }
}

#[test]
fn a_read_only_bind_inside_the_project_is_not_writable() {
    for site in Site::for_each_sandbox() {
        site.write("data/set", "whole");
        for path in ["data/set", "$PWD/data/set"] {
            site.fails(&format!("gpustore build hello --bind data -- rm {path}"), &["ead-only"]);
        }
        assert_eq!(site.read("data/set"), "whole");
    }
    Site::with_base().fails("gpustore build hello --bind /usr -- hello", &["would hide", "bind only"]);
}

#[test]
fn a_built_profile_serves_from_a_store_that_cannot_be_changed() {
    let no_locks = "printf '#include <errno.h>\\nint flock(int file, int how) { errno = ENOSYS; return -1; }' | cc -shared -fPIC -xc - -o ../no.so
        export LD_PRELOAD=$PWD/../no.so";
    for (poor, cause) in [("chmod -R a-w ../store", "Permission denied"), (no_locks, "no file locks")] {
        for site in Site::for_each_sandbox() {
            site.kit("1");
            // A new release, or another copy of the project, has no memo and no shims of its own.
            site.ok("gpustore init kit; gpustore install; gpustore install --sealed; rm -r ../store/{memo,hooks,projects,locks/*.lease}");
            site.ok(poor);
            let uses = r#"gpustore run -- kitcc; gpustore build -- kitcc; eval "$(gpustore hook-env sh)"; kitcc; gpustore install kit > /dev/null"#;
            let setting = poor.lines().nth(1).unwrap_or_default();
            assert_eq!(site.ok(&format!("{setting}\n{uses}")), "kit 1\nkit 1\nkit 1");
            for writer in ["install kit+hello", "gc"] {
                site.fails(&format!("{setting}\ngpustore {writer}"), &[cause, "GPUSTORE_SITE"]);
            }
        }
    }
}

#[test]
fn a_noexec_store_is_refused_before_the_hosts_program_runs_instead() {
    let site = Site::new();
    site.tool("ls", "1");
    let script = "mkdir ../store; mount -t tmpfs none ../store; gpustore install ls; mount -o remount,bind,noexec $SITE/store; gpustore run ls -- ls";
    site.fails(&format!("unshare --user --map-root-user --mount bash -ec '{script}'"), &["`noexec`", "GPUSTORE_HOME"]);
}

#[test]
fn a_changed_label_reaches_the_image() {
    let site = Site::with_base();
    for value in ["first", "second"] {
        site.package("app", "1", &format!("[[rule]]\nsetup.image-labels.stage = '{value}'"), &[file("x", "")]);
        assert_holds(&site.ok(r#"gpustore export oci app -o app.tar; grep -ao '"stage":"[a-z]*"' app.tar"#), &[value]);
    }
}
