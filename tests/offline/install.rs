//! From a spec to a profile.

use crate::support::archive::{file, link, noise};
use crate::support::server::Server;
use crate::support::site::{Site, USERS, assert_holds};

#[test]
fn every_format_unpacks_to_the_same_files() {
    let site = Site::new();
    let members = [
        file("bin/real", "#!/bin/sh\necho hello\n"),
        link("bin/hello", "real"),
        file("share/large", noise("", 1_200_000)),
    ];
    let listing = |ending: &str| {
        site.declare("hello", "1", "role = 'tool'", &site.publish(&format!("hello.{ending}"), &members));
        assert_eq!(site.ok("gpustore run hello -- hello"), "hello");
        site.ok("cd $(gpustore install hello)/bin; cat $(dirname $(realpath hello))/../.gpustore.json")
    };
    let plain = listing("tar");
    for ending in ["tar.gz", "tar.xz", "tar.zst", "tar.bz2", "zip", "whl", "deb", "conda"] {
        assert_eq!(listing(ending), plain, "{ending}");
    }
    assert_eq!(site.ok("stat -c %i ../store/store/*/share/large | sort -u | wc -l"), "1");
    assert_eq!(site.ok("find ../store/store/* ../store/profiles/* ! -type l -perm /222"), "");
}

#[test]
fn hashes_depend_on_neither_the_store_nor_the_spelling() {
    let cases = [(USERS[0], "../store", "kit-1.2+hello"), (USERS[1], "../other store", " HELLO + Kit1.2")];
    let [first, second] = cases.map(|(user, store, spec)| {
        let site = Site::of(user);
        site.kit("1.2");
        site.tool("hello", "1");
        site.ok(&format!(
            "export GPUSTORE_HOME='{store}'; gpustore run '{spec}' -- kitcc; cd '{store}'; ls store profiles"
        ))
    });
    assert_eq!(first, second);
}

/// A second implementation of what `store-layout.md` says.
#[test]
fn an_objects_hash_is_as_specified() {
    let site = Site::new();
    site.tool("hello", "1.0");
    site.ok("gpustore install hello");
    let sha256 = site.ok("sha256sum < ../mirror/nvidia/hello-1.0.tar.zst | cut -c 1-64");
    let inputs =
        format!(r#"{{"conda":false,"format":1,"label":"hello-1.0","layout":{{}},"ranges":[],"sha256":"{sha256}"}}"#);
    assert_eq!(site.objects(), [format!("{}-hello-1.0", &blake3::hash(inputs.as_bytes()).to_hex()[..32])]);
}

#[test]
fn mistakes_get_a_short_error_that_says_what_to_do() {
    let site = Site::new();
    site.tool("hello", "1");
    site.ok("printf x | dd of=../mirror/nvidia/hello-1.tar.zst seek=30 bs=1 conv=notrunc");
    let cases: [(&str, &[&str]); 6] = [
        ("gpustore install cudn-8", &["no package `cudn`", "did you mean `cudnn`"]),
        ("gpustore install cuda-11.9", &["no cuda 11.9", "11.8, 12.0"]),
        ("gpustore install cuda-11.8:cublass", &["did you mean `cublas`"]),
        ("GPUSTORE_MIRROR=http://127.0.0.1:1 gpustore -q install cuda-11.8", &["connection", "`GPUSTORE_MIRROR`"]),
        ("GPUSTORE_MIRROR=http://127.0.0.1:1 gpustore -q --offline install hello", &["without `--offline`"]),
        ("gpustore -q install hello", &["SHA-256", "none of it was installed"]),
    ];
    for (script, words) in cases {
        assert!(site.fails(script, words).lines().count() <= 5, "{script}");
        assert_eq!(site.objects(), [""; 0]);
    }
}

#[test]
fn a_second_run_needs_no_mirror_and_passes_the_status_on() {
    let site = Site::new();
    site.kit("1");
    site.ok("gpustore install kit; rm -r ../mirror");
    assert_eq!(site.spawn("gpustore run kit -- sh -c 'kitcc && exit 5'").output().status.code(), Some(5));
    assert_eq!(site.spawn("gpustore run kit -- no-such-command").output().status.code(), Some(127));
}

#[test]
fn mirrors_are_tried_in_order() {
    let site = Site::new();
    site.tool("hello", "1");
    let empty = Server::of(site.path(""));
    let full = Server::of(site.path("../mirror"));
    site.write(
        "../home/.config/gpustore/config.toml",
        format!("[mirrors]\nnvidia = ['{}', '{}/nvidia']\n", empty.url, full.url),
    );
    assert_holds(&site.says("unset GPUSTORE_MIRROR; gpustore install hello"), &["404", "trying the next mirror"]);
    assert_eq!((empty.requests().len(), full.requests().len()), (1, 1));
}

#[test]
fn two_packages_cannot_bring_different_bytes_for_one_path() {
    let site = Site::new();
    site.kit("1");
    site.package("same", "1", "", &[file("include/kit.h", "// kit\n")]);
    site.package("other", "1", "", &[file("include/kit.h", "// other\n")]);
    site.ok("gpustore install kit+same");
    site.fails("gpustore install kit+other", &["different files for `include/kit.h`"]);
}

#[test]
fn a_patch_gives_a_new_hash_and_leaves_the_original_alone() {
    let site = Site::new();
    site.kit("1");
    let show = "gpustore run kit -- sh -c 'cat $KIT_HOME/include/kit.h; echo $GPUSTORE_PROFILE'";
    let before = site.ok(show);
    let patch = |name: &str, find: &str| {
        let rule = format!("setup.patches = [{{ files = 'include/*', find = '{find}', replace = 'patched' }}]");
        site.write(
            format!("../home/.config/gpustore/manifests/{name}.toml"),
            format!("format = 1\nname = 'kit'\n[[rule]]\n{rule}"),
        );
    };
    patch("patch", "kit");
    patch("copy", "kit");
    let after = site.ok(show);
    assert!(
        before.starts_with("// kit\n")
            && after.starts_with("// patched\n")
            && before.lines().last() != after.lines().last()
    );
    assert_eq!(site.ok("cat ../store/store/*/include/kit.h"), "// kit");
    patch("patch", "absent");
    site.fails(show, &["a patch does not apply"]);
}

#[test]
fn a_conda_placeholder_becomes_the_prefix() {
    let site = Site::new();
    let old = format!("/build/{}", "placeholder_".repeat(20));
    let entry = |path: &str, mode: &str| serde_json::json!({ "_path": path, "path_type": "hardlink", "prefix_placeholder": old, "file_mode": mode });
    let paths =
        serde_json::json!({ "paths_version": 1, "paths": [entry("bin/where", "text"), entry("data", "binary")] });
    let members = [
        file("info/paths.json", paths.to_string()),
        file("bin/where", format!("#!/bin/sh\necho {old}\n")),
        file("data", format!("{old}/x\0after")),
    ];
    site.declare("where", "1", "role = 'tool'", &site.publish("where.conda", &members));
    let prefix = site.ok("gpustore run where -- where");
    assert_eq!(
        site.read(format!("{prefix}/data")),
        format!("{prefix}/x{}\0after", "\0".repeat(old.len() - prefix.len()))
    );
}

#[test]
fn a_users_store_builds_on_the_sites() {
    let admin = Site::of(USERS[0]);
    let mut user = Site::of(USERS[1]);
    for site in [&admin, &user] {
        site.kit("1");
        site.tool("hello", "1");
    }
    admin.ok("gpustore install kit; chmod -R a-w ../store");
    user.set("GPUSTORE_SITE", admin.get("GPUSTORE_HOME")).ok("rm ../mirror/nvidia/kit*");
    assert!(user.ok("gpustore run kit -- printenv KIT_HOME").starts_with(admin.get("GPUSTORE_HOME")));
    assert_eq!(user.objects(), [""; 0]);
    assert_eq!(user.ok("gpustore run kit+hello -- sh -c 'kitcc; hello'; gpustore verify"), "kit 1\nhello 1");
}
