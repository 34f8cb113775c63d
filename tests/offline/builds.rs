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

#[test]
fn what_a_sandbox_lacks_is_absent_and_never_denied() {
    for site in Site::for_each_sandbox() {
        site.write("../home/secret", "secret");
        site.ok("ln -s /etc/apt link");
        for path in ["/usr/include/stdio.h", "/etc/debian_version", "~/secret", "../home/secret", "/var/lib"] {
            site.fails(&format!("gpustore build hello -- cat {path}"), &["No such file"]);
            site.ok(&format!("gpustore build hello -- bash -c '! test -e \"$0\"' {path}"));
        }
        site.fails("gpustore build hello -- /usr/bin/gcc", &["No such file"]);
        site.fails("gpustore build hello -- cat link/sources.list", &["No such file"]);
        assert_holds(&site.ok("gpustore build hello -- cat /etc/os-release"), &["ID=gpustore"]);
    }
}

#[test]
fn root_shows_a_parent_and_starts_in_the_current_folder() {
    for site in Site::for_each_sandbox() {
        site.write("source", "text");
        site.ok("mkdir out; cd out; gpustore build hello --root .. -- bash -c 'cat ../source > copy; test $PWD -ef .'");
        assert_eq!(site.read("out/copy"), "text");
        site.fails("gpustore build hello --root out -- hello", &["does not hold the current folder"]);
    }
}

#[test]
fn a_worktree_reads_its_repository_but_no_folder_that_it_only_claims() {
    for site in Site::for_each_sandbox() {
        site.write("main/.git/HEAD", "history");
        site.ok("mkdir -p tree main/.git/worktrees/tree; echo gitdir: $PWD/main/.git/worktrees/tree > tree/.git");
        let read = "cd tree; gpustore build hello -- cat $OLDPWD/main/.git/HEAD";
        site.fails(read, &["No such file"]);
        site.ok("echo $PWD/tree/.git > main/.git/worktrees/tree/gitdir");
        assert_eq!(site.ok(read), "history");
        site.fails("cd tree; gpustore build hello -- rm $OLDPWD/main/.git/HEAD", &["HEAD"]);
    }
}

#[test]
fn a_sealed_builds_compile_commands_get_the_hosts_paths() {
    let site = Site::with_base();
    let entry = r#"[{"directory": "/build/out", "file": "/build/a.c", "command": "/gpustore/x/cc -I/build -I/opt/build /build/a.c"}]"#;
    site.write("a b/entry", entry);
    site.write("a b/old/compile_commands.json", entry);
    site.ok("cd 'a b'; touch -d yesterday old/*; mkdir out; gpustore build hello -- bash -c 'cat entry > out/compile_commands.json'");
    let translated = &site.json("cat 'a b/out/compile_commands.json'")[0];
    let work = site.path("").display().to_string();
    assert_eq!(translated["file"], format!("{work}a b/a.c"));
    let sealed = format!("{}/sealed", site.get("GPUSTORE_HOME"));
    assert_eq!(translated["command"], format!(r"{sealed}/x/cc -I{work}a\ b -I/opt/build {work}a\ b/a.c"));
    assert_eq!(site.read("a b/old/compile_commands.json"), entry);
}
