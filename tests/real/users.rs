//! What only two real users can show. These tests must be started as root.

use crate::support::site::{Site, USERS, assert_holds, assert_lacks};
use crate::support::wait_for;

const OTHER: u32 = USERS[1];

fn with_hello() -> Site {
    let site = Site::new();
    site.tool("hello", "1");
    site.ok("mkdir -m 777 below");
    site
}

#[test]
fn another_users_project_above_is_ignored() {
    let site = with_hello();
    site.ok("gpustore init hello");
    let said = site.as_user(OTHER, "export GPUSTORE_HOME=~/store; cd below; gpustore run -- hello 2>&1 || true").ok();
    assert_holds(&said, &["another user's", "there is no `gpustore.toml`"]);
    assert_eq!(site.as_user(OTHER, "export GPUSTORE_HOME=~/store; gpustore run -- hello").ok(), "hello 1");
}

#[test]
fn the_sites_gc_keeps_what_another_user_has_open_or_has_just_used() {
    let site = with_hello();
    site.ok("gpustore run hello -- true; touch -d 'last year' ../store/locks/*.lease");
    let own_store = "export GPUSTORE_SITE=$GPUSTORE_HOME GPUSTORE_HOME=~/store GPUSTORE_MIRROR=/nowhere";
    site.as_user(OTHER, &format!("{own_store}; gpustore run hello -- true")).ok();
    assert_lacks(&site.ok("gpustore gc --older-than 1h --dry-run | sed '/locks/d'"), &["hello"]);

    let script = format!(r#"{own_store}; eval "$(gpustore env hello)"; touch below/open; read -r || true; hello"#);
    let shell = site.as_user(OTHER, &script);
    wait_for("the shell", || site.path("below/open").exists());
    site.ok("gpustore gc");
    assert_eq!(shell.ok(), "hello 1");
    wait_for("the lease to end", || site.ok("gpustore gc --dry-run").contains("hello"));
}

#[test]
fn two_users_of_one_store_collect_their_own_and_do_not_share_consent() {
    let site = with_hello();
    site.tool("other", "1");
    site.write("gpustore.toml", "[profiles.default]\nspec = 'hello'\nenv.MINE = 'set'\n");
    site.ok("umask 0; gpustore install; gpustore allow");
    let hook = r#"umask 0; gpustore run other -- true; eval "$(gpustore hook-env sh)"; hello; echo ${MINE-unset}"#;
    assert_eq!(site.as_user(OTHER, hook).ok(), "hello 1\nunset");
    site.ok("rm gpustore.*; gpustore gc; gpustore verify");
    assert_holds(&site.objects().concat(), &["other-1"]);
    site.as_user(OTHER, "gpustore gc; gpustore verify").ok();
    assert_lacks(&site.objects().concat(), &["other-1"]);
}
