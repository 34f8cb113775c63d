//! Project files, locks and generations.

use crate::support::server::{Reply, Server};
use crate::support::site::{Site, USERS, assert_holds, assert_lacks};

fn site_of(user: u32) -> Site {
    let site = Site::of(user);
    site.kit("1.0");
    site.tool("hello", "1.0");
    site
}

fn site() -> Site {
    site_of(USERS[0])
}

#[test]
fn edits_keep_comments_and_line_ends() {
    let site = site();
    site.write("gpustore.toml", "\u{feff}# Ours.\r\n[profiles.default]\r\nspec = \"kit\" # why\r\n");
    site.ok("gpustore add hello; gpustore init -p second hello; gpustore remove kit");
    let text = site.read("gpustore.toml");
    assert!(text.starts_with("\u{feff}# Ours.\r\n[profiles.default]\r\nspec = \"hello\" # why\r\n"), "{text:?}");
    assert_holds(&text, &["[profiles.second]\r\n"]);
    site.fails("gpustore add helo", &["did you mean `hello`"]);
    assert_eq!(site.read("gpustore.toml"), text);
}

#[test]
fn errors_point_at_the_line_and_suggest_the_nearest() {
    let site = site();
    site.write("gpustore.toml", "[profiles.default]\nspec = 'kit'\nslimm = true\n");
    site.fails("gpustore lock", &["line 3", "did you mean `slim`"]);
    site.write("gpustore.toml", "[profiles.default]\nspec = 'kit'\n\narch = ['8.x']\n");
    site.fails("gpustore lock", &["line 4", "not a GPU architecture"]);
    site.write("gpustore.toml", "[profiles.default]\nspec = 'auto'\n");
    site.fails("gpustore lock", &["depends on the machine"]);
}

#[test]
fn an_architecture_that_the_toolkit_lacks_fails_before_any_download() {
    let site = Site::new();
    site.write("gpustore.toml", "[profiles.default]\nspec = 'cuda-11.8'\narch = ['12.0']\n");
    assert_lacks(
        &site.fails("gpustore install", &["cuda 11.8 cannot build for 12.0", "`cuda-13.2` works"]),
        &["Fetching"],
    );
}

#[test]
fn lock_keeps_pins_update_moves_them_and_rollback_goes_back() {
    let site = site();
    site.ok("gpustore init kit+hello");
    site.kit("1.1");
    site.tool("hello", "1.1");
    let versions = || site.ok("gpustore lock; gpustore run -- sh -c 'echo $(kitcc) $(hello)'");
    assert_eq!(versions(), "kit 1.0 hello 1.0");
    assert_eq!(site.ok("gpustore update hello"), "default: hello-1.0@local -> hello-1.1@local");
    assert_eq!(versions(), "kit 1.0 hello 1.1");
    site.ok("gpustore update");
    assert_eq!(site.ok("gpustore diff"), "default: kit-1.0@local -> kit-1.1@local");
    assert_eq!(site.json("gpustore list --generations --json").as_array().unwrap().len(), 3);
    site.ok("gpustore rollback");
    assert_eq!(versions(), "kit 1.0 hello 1.1");
    site.ok("gpustore remove hello; gpustore rollback 1");
    assert_eq!(versions(), "kit 1.0 hello 1.0");
}

#[test]
fn locked_refuses_a_missing_or_stale_lock_and_says_why() {
    let site = site();
    site.write("gpustore.toml", "[profiles.default]\nspec = 'kit'\n");
    site.fails("CI=true gpustore install", &["does not exist", "`CI`"]);
    site.ok("gpustore lock; CI=true gpustore install; sed -i s/kit/kit+hello/ gpustore.toml");
    let lock = site.read("gpustore.lock");
    site.fails("gpustore --locked run -- true", &["was `kit` and is now `hello+kit`"]);
    assert_eq!(site.read("gpustore.lock"), lock);
}

#[test]
fn a_lock_is_the_same_anywhere_and_outlives_its_manifests() {
    let [first, second] = USERS.map(site_of);
    let [ours, theirs] = [&first, &second].map(|site| site.ok("gpustore init kit+hello; cat gpustore.lock"));
    assert_eq!(ours, theirs);
    assert_eq!(second.ok("rm -r ~/.config; gpustore lock; gpustore update; cat gpustore.lock"), ours);
    let profile = "basename $(gpustore install)";
    assert_eq!(second.ok(profile), first.ok(profile));
}

#[test]
fn a_matrix_expands_to_profiles() {
    let site = site();
    site.kit("2.0");
    site.write("gpustore.toml", "[profiles.ci]\nspec = 'hello'\nmatrix.kit = ['1', '2']\n");
    assert_eq!(site.json("gpustore list --profiles --json"), serde_json::json!(["ci-kit1", "ci-kit2"]));
    assert_eq!(site.ok("gpustore run -p ci-kit1 -- kitcc; gpustore run -p ci-kit2 -- kitcc"), "kit 1.0\nkit 2.0");
    site.fails("gpustore run -- kitcc", &["ci-kit1, ci-kit2"]);
}

#[test]
fn files_as_windows_saves_them_give_the_same_hashes() {
    let site = site();
    let script = "[[rule]]\nsetup.files.'bin/made' = '''\n#!/bin/sh\necho made\n'''\n";
    site.write("manifests/kit.toml", format!("format = 1\nname = 'kit'\n{script}"));
    let before = site.ok("gpustore init kit; gpustore install");
    site.ok(r"sed -i 's/$/\r/; 1s/^/\xef\xbb\xbf/' gpustore.* manifests/* ~/.config/gpustore/manifests/*");
    assert_eq!(site.ok("gpustore --locked install"), before);
    assert_eq!(site.ok("rm gpustore.lock; gpustore install"), before);
}

#[test]
fn a_lock_in_conflict_or_from_the_future_says_so_and_is_kept() {
    let site = site();
    let lock = site.ok("gpustore init kit; cat gpustore.lock");
    for (text, words) in [
        (format!("<<<<<<< HEAD\n{lock}\n=======\n>>>>>>> theirs\n"), "merge conflict at line 1"),
        (lock.replace("format = 1", "format = 99\nnovelty = true"), "newer gpustore"),
    ] {
        site.write("gpustore.lock", &text);
        site.fails("gpustore lock", &[words]);
        assert_eq!(site.read("gpustore.lock"), text);
    }
}

#[test]
fn the_manuals_project_file_locks() {
    let site = Site::new();
    let page = include_str!("../../docs/projects.md");
    site.write("gpustore.toml", page.split("```").find_map(|block| block.strip_prefix("toml")).unwrap());
    assert_holds(&site.ok("gpustore lock >&2; gpustore list --profiles"), &["ci-cuda12.4", "ci-cuda12.9"]);
}

#[test]
fn edits_at_the_same_time_are_all_kept() {
    let site = site();
    let names = ["toola", "toolb", "toolc", "toold", "toole", "toolf"];
    for name in names {
        site.tool(name, "1");
    }
    site.ok("gpustore init hello");
    let stores = ["$SITE/store", "$SITE/other"].into_iter().cycle();
    let edits = names
        .iter()
        .zip(stores)
        .map(|(name, store)| site.spawn(&format!("GPUSTORE_HOME={store} gpustore add {name}; gpustore run -- hello")));
    for edit in edits.collect::<Vec<_>>() {
        edit.ok();
    }
    site.ok(&format!("gpustore --locked run -- sh -ec '{}'", names.join("; ")));
}

#[test]
fn a_lock_that_changes_during_an_install_is_not_taken_for_the_old_one() {
    let mut site = site();
    site.ok("gpustore init hello; cp gpustore.lock old");
    site.tool("hello", "2.0");
    site.ok("gpustore update; mv gpustore.lock new; cp old gpustore.lock");
    let [new, lock] = ["new", "gpustore.lock"].map(|name| site.path(name));
    let server = Server::faulty(site.path("../mirror"), move |_| {
        std::fs::copy(&new, &lock).unwrap();
        Reply::Serve
    });
    let run = "gpustore --locked run -- hello";
    assert_eq!(site.set("GPUSTORE_MIRROR", &server.url).ok(&format!("{run}; {run}")), "hello 1.0\nhello 2.0");
}
