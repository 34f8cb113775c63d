//! Tasks, in both sandboxes: when they run, what they see, and what becomes of the project's files.

use crate::support::site::{Site, assert_holds, assert_lacks};

const TASK: &str = "gpustore build --task t";

#[test]
fn a_task_runs_again_exactly_when_something_it_sees_has_changed() {
    for site in Site::for_each_sandbox() {
        site.task("['src', '*.txt']", "mkdir out; cat src/* *.txt > out/all; ls > out/seen", "['out']");
        site.write("src/a", "one");
        site.write("b.txt", "two");
        let runs = |before: &str, flags: &str| site.ok(&format!("{before}\n{TASK} {flags}")) == "ran";
        assert!(runs("", ""));
        assert_eq!(site.read("out/seen"), "b.txt\nout\nsrc\n");
        for harmless in ["", "touch src/a", "echo x > undeclared", "rm -r out", "ln -s me@host src/.#a", "gpustore gc"]
        {
            assert!(!runs(harmless, "--env MAX_JOBS=3"), "{harmless}");
            assert_eq!(site.read("out/all"), "onetwo");
        }
        let same_size_and_time = "touch -r src/a when; printf eno > src/a; touch -r when src/a";
        let new_script = "sed -i 's/ls >/ls . >/' gpustore.toml";
        for change in
            [same_size_and_time, "chmod +x src/a", "mv src/a src/c", "touch new.txt", "mkdir src/.empty", new_script]
        {
            assert!(runs(change, ""), "{change}");
        }
        assert_eq!(site.read("out/all"), "enotwo");
        assert!(runs("", "--env A=1") && !runs("", "--env A=1"));
        assert!(runs("", "--network") && runs("", "--network"));
    }
}

#[test]
fn a_confined_result_is_never_taken_for_a_sealed_one() {
    let site = Site::with_base();
    site.package(
        "made",
        "1",
        "role = 'tool'\n[[rule]]\nsetup.build = 'mkdir $out/bin; cp in $out/bin/made'",
        &[crate::support::archive::file("in", "#!/bin/sh\necho made")],
    );
    site.task("[]", "touch out", "['out']");
    let both = "exec 2>&1; gpustore run made -- made; gpustore build --task t";
    assert_holds(&site.ok(&format!("export GPUSTORE_SANDBOX=landlock; {both}")), &["Building made", "ran"]);
    assert_lacks(&site.ok(&format!("export GPUSTORE_SANDBOX=landlock; {both}")), &["Building made", "ran"]);
    site.ok("GPUSTORE_SANDBOX=landlock gpustore bundle made -o confined.bundle");
    assert_holds(&site.ok(both), &["Building made", "ran"]);
    let elsewhere = "export GPUSTORE_HOME=$PWD/other GPUSTORE_MIRROR=/nowhere; gpustore unbundle confined.bundle >&2";
    assert_eq!(site.ok(&format!("{elsewhere}; gpustore run made -- made")), "made");
}

#[test]
fn check_names_the_outputs_that_differ() {
    for site in Site::for_each_sandbox() {
        site.task("[]", "mkdir out; pwd > out/steady; echo $RANDOM$RANDOM > out/random", "['out']");
        assert_lacks(&site.fails(&format!("{TASK} --check"), &["not reproducible", "out/random"]), &["out/steady"]);
        site.ok("sed -i 's/$RANDOM//g' gpustore.toml");
        assert_holds(&site.says(&format!("{TASK} --check")), &["is reproducible"]);
    }
}

#[test]
fn a_failed_task_delivers_and_stores_nothing() {
    for site in Site::for_each_sandbox() {
        site.task("[]", "touch half; exit 4", "['half']");
        assert_eq!(site.spawn(TASK).output().status.code(), Some(4));
        site.task("[]", "touch libx.so.1; ln -s libx.so.1 half", "['half']");
        site.fails(TASK, &["neither an output nor an input"]);
        assert!(
            site.path("half").symlink_metadata().is_err() && !site.objects().iter().any(|name| name.contains("task"))
        );
        site.task("[]", "touch libx.so.1; ln -s libx.so.1 half", "['half', 'lib*']");
        site.ok(&format!("{TASK}; cat half"));
    }
}

#[test]
fn a_task_sees_nothing_outside_its_project() {
    for site in Site::for_each_sandbox() {
        site.write("../home/keys/key", "secret");
        site.write("shared/near", "near");
        site.ok("mkdir -p src/empty; cd src; ln -s ~/keys/key file; ln -s ~/keys folder; ln -s ../shared/near; ln -s .. loop");
        site.task("['src']", "{ ls -R src; cat src/near -; } > out", "['out']");
        assert_holds(&site.says(&format!("echo secret | {TASK}")), &["`src/file`, `src/folder`", "lead out"]);
        assert_eq!(site.read("out"), "src:\nempty\nnear\n\nsrc/empty:\nnear");
        for input in ["src/file", "src/folder/key", "src/folder/*"] {
            site.task(&format!("['{input}']"), "touch out", "['out']");
            site.fails(TASK, &["out of the project"]);
        }
    }
}

#[test]
fn no_output_lands_outside_or_is_removed_there() {
    for site in Site::for_each_sandbox() {
        site.write("../home/rc", "mine");
        site.task("[]", "mkdir -p out/deep; echo theirs > out/rc; touch out/deep/new", "['out']");
        site.fails(&format!("ln -s ~ out; {TASK}"), &["outside the project"]);
        site.fails(
            &format!("rm out; mkdir out; touch out/rc; ln -s ~ .gpustore-saved; {TASK}"),
            &["outside the project"],
        );
        // A link in the output's own place is replaced, not written through.
        site.ok(&format!("rm .gpustore-saved; ln -sf ~/rc out/rc; {TASK}; mv out/deep ~; ln -s ~/deep out"));
        site.task("[]", "mkdir out; echo theirs > out/rc", "['out']");
        site.ok(TASK);
        assert_eq!(site.ok("cat ~/rc; ls ~/deep; ls ~"), "minenew\ndeep\nrc");
    }
}

#[test]
fn only_what_a_task_delivered_is_replaced_or_removed() {
    for site in Site::for_each_sandbox() {
        site.write("out/app", "by hand");
        site.write("out/notes", "mine");
        site.task("[]", "mkdir out; echo one > out/app; touch out/old out/edited table.h", "['out', 'table.h']");
        assert_holds(&site.says(TASK), &["moved your `out/app`"]);
        assert_holds(&site.says(&format!("echo precious >> out/app; {TASK}")), &[".gpustore-saved/2"]);
        assert_eq!(site.ok("cat .gpustore-saved/*/out/app"), "by handone\nprecious");

        site.task("['table.h']", "mkdir out; echo two > out/app", "['out']");
        assert_lacks(&site.says(&format!("echo x > out/edited; {TASK}")), &["moved"]);
        assert_eq!(site.ok("ls table.h out/*; cat out/app"), "out/app\nout/edited\nout/notes\ntable.h\ntwo");
    }
}

#[test]
fn an_output_pattern_hides_no_input() {
    for site in Site::for_each_sandbox() {
        site.write("src/a.c", "");
        site.task("['.']", "touch src/made.h; cat src/*.h > app", "['src/*.h', 'app']");
        assert_eq!(site.ok(&format!("{TASK}; {TASK}")), "ran");
        // Its outputs are recognised without a record of them too.
        site.ok(&format!("GPUSTORE_HOME=$PWD/.store {TASK}"));
        site.fails(
            &format!("chmod -R u+w .store; rm -r .store; touch src/config.h; {TASK}"),
            &["`src/config.h`", "neither saw nor made"],
        );
    }
}
