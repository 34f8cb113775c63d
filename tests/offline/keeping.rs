//! gpustore deletes only what it made and can make again.

use crate::support::site::{Site, USERS, assert_holds, assert_lacks};
use crate::support::wait_for;
use crate::upkeep::assert_gc_empties;

fn with_adopted_thing() -> Site {
    let site = Site::new();
    site.write("thing/bin/thing", "#!/bin/sh\necho thing");
    site.ok("chmod +x thing/bin/*; gpustore adopt thing --as thing-1 --role tool; gpustore run thing -- true; mv thing ../original");
    site
}

#[test]
fn gc_removes_what_its_dry_run_lists_and_none_of_the_users_files() {
    let site = Site::with_base();
    site.kit("1");
    site.task("[]", "touch out", "['out']");
    site.ok("gpustore build --task t; gpustore allow; gpustore run kit -- true; gpustore env kit; rm gpustore.*");
    let hash = "0123456789abcdef".repeat(2);
    let names = format!("{{notes,.hidden,app/main.cu,run-abc123/state,{hash}-set.tar,{hash}/data,{hash}{hash}}}");
    let areas = "{store,profiles,sealed,files,locks,downloads,memo,hooks,projects,sessions,scratch,caches}";
    let mine = site.ok(&format!("cd ../store; for it in {areas}/{names} $(ls -d projects/*)/mine; do install -D ~/.config/gpustore/manifests/kit-1.toml $it; echo $it; done"));
    let all_files = "find $GPUSTORE_HOME ! -type d | sort";
    let before = site.ok(all_files);
    let listed = site.ok("gpustore gc --dry-run");
    assert_eq!(site.ok(all_files), before);
    let is_listed = |path: &&str| listed.lines().any(|line| std::path::Path::new(path).starts_with(line));
    let expected: Vec<&str> = before.lines().filter(|path| !is_listed(path)).collect();
    assert_eq!(site.ok(&format!("gpustore gc; {all_files}")), expected.join("\n"));
    assert_eq!(expected.len(), mine.lines().count() + 2);
}

#[test]
fn what_was_installed_by_name_stays_until_it_is_uninstalled() {
    let site = crate::caches::with_packages(USERS[0]);
    site.ok("gpustore install kit; gpustore install kit+one; gpustore bundle kit+two -o all; gpustore unbundle all; rm -r all ../mirror");
    site.ok("gpustore gc --older-than 0s; for spec in kit kit+one kit+two; do gpustore run $spec -- kitcc; done");
    assert_holds(&site.ok("gpustore list; gpustore why one"), &["(unbundled)", "`kit+one`, which was installed"]);
    site.fails("gpustore uninstall one", &["nothing is installed as `one`"]);
    site.ok("gpustore uninstall ' ONE + kit-1'; gpustore run kit -- kitcc");
    assert_lacks(&site.objects().concat(), &["one-1"]);
    site.ok("gpustore uninstall $(gpustore install kit) two+kit");
    assert_gc_empties(&site);
}

#[test]
fn an_adopted_copy_outlives_its_manifest_until_it_is_uninstalled() {
    let site = with_adopted_thing();
    site.ok("mv ~/.config ~/away; gpustore gc --older-than 0s; mv ~/away ~/.config; gpustore run thing -- thing");
    site.ok("gpustore uninstall thing");
    assert_eq!(site.objects(), [""; 0]);
}

#[test]
fn a_copy_that_release_0_1_adopted_outlives_its_manifest_too() {
    let site = with_adopted_thing();
    let manifest = site.ok("ls ~/.config/gpustore/manifests/pins/*/*");
    let keeper = serde_json::json!({ "format": 1, "file": manifest, "keeps": site.objects() });
    site.write(format!("../store/keepers/{}", "0".repeat(32)), keeper.to_string());
    site.ok("chmod -R u+w ../store/profiles; rm -r ~/.config ../store/{installed,profiles}; gpustore gc");
    assert_eq!(site.objects().len(), 1);
    site.ok("gpustore uninstall thing-1@local");
    assert_gc_empties(&site);
}

#[test]
fn a_package_whose_archive_is_gone_is_not_collected() {
    let site = Site::new();
    site.tool("hello", "1");
    site.ok("sed -i s,nvidia:,file:$SITE/mirror/nvidia/, ~/.config/gpustore/manifests/*; gpustore run hello -- true");
    assert_eq!(site.ok("rm -r ../mirror; gpustore gc; gpustore run hello -- hello"), "hello 1");
    site.ok("gpustore uninstall hello");
    assert_gc_empties(&site);
}

#[test]
fn repair_keeps_an_only_copy_and_what_was_put_into_it() {
    let site = with_adopted_thing();
    site.ok("cd ../store/store/*/bin; chmod u+w . thing; echo mine > stray; gpustore verify --repair; gpustore verify");
    assert_eq!(site.ok("gpustore run thing -- thing; cat ../store/strays/*/bin/stray"), "thing\nmine");

    site.ok("cd ../store/store/*/bin; chmod u+w thing; echo >> thing");
    site.fails("gpustore verify --repair", &["cannot mend thing-1", "stays"]);
    site.ok("gpustore run thing -- thing; mv ../original thing; gpustore verify --repair; gpustore verify");
}

#[test]
fn gc_moves_out_what_was_put_into_a_profile() {
    let site = Site::new();
    site.kit("1");
    site.ok(
        "gpustore run kit -- sh -c 'chmod u+w $KIT_HOME/include; echo mine > $KIT_HOME/include/own.h'; gpustore gc",
    );
    assert_eq!(site.ok("ls ../store/profiles; cat ../store/strays/*/include/own.h"), "mine");
}

#[test]
fn an_open_shell_keeps_its_profile_however_it_got_it() {
    for activation in ["env", "env kit", "hook-env sh"] {
        for has_site in [false, true] {
            let site = Site::new();
            site.kit("1");
            site.ok("mkdir project; cd project; gpustore init kit; gpustore install");
            let own = if has_site { "export GPUSTORE_SITE=$GPUSTORE_HOME GPUSTORE_HOME=$SITE/own" } else { "" };
            let script = format!(
                r#"{own}
                cd project; eval "$(gpustore {activation})"; cd ..; touch open; read -r || true; kitcc 2>&1"#
            );
            let shell = site.spawn(&script);
            wait_for("the shell", || site.path("open").exists());
            site.ok(&format!("rm -r project; gpustore gc; {own}\ngpustore gc"));
            assert_eq!(shell.ok(), "kit 1");
            wait_for("the profile to be free", || site.ok("gpustore gc --dry-run").contains("kit-1"));
        }
    }
}
