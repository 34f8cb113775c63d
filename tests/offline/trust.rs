//! Somebody else's project runs nothing unasked, gets no credential, and spoils nothing for others.

use crate::support::archive::{file, pack};
use crate::support::server::Server;
use crate::support::site::{Site, assert_holds, assert_lacks};

const ENTER: &str = r#"eval "$(gpustore hook-env sh)"; echo "${GPUSTORE_NAME-none} ${PLANTED-clean}""#;

fn with_hello() -> Site {
    let site = Site::new();
    site.tool("hello", "1");
    site
}

#[test]
fn a_project_changes_a_bare_spec_only_while_it_is_allowed() {
    let site = with_hello();
    site.tool("hello", "9");
    site.ok("mkdir manifests; mv ~/.config/gpustore/manifests/hello-9.toml manifests; touch gpustore.toml");
    let run = "gpustore run hello -- hello";
    assert_eq!(site.ok(run), "hello 1");
    assert_holds(&site.says(run), &["left out", "gpustore allow"]);
    assert_eq!(site.ok(&format!("gpustore allow; {run}")), "hello 9");
    assert_eq!(site.ok(&format!("echo >> manifests/hello-9.toml; {run}")), "hello 1");
    assert_eq!(site.ok(&format!("gpustore allow; gpustore allow --revoke; {run}")), "hello 1");
    assert_eq!(site.ok(&format!("echo broken > gpustore.toml; {run}")), "hello 1");

    let theirs = Server::of(site.path("../mirror/nvidia"));
    site.write("gpustore.toml", format!("[mirrors]\nnvidia = '{0}'\n", theirs.url));
    site.write("../home/.config/gpustore/config.toml", "[mirrors]\nnvidia = '/nowhere'\n");
    site.fails(&format!("gpustore gc; unset GPUSTORE_MIRROR; {run}"), &["cannot fetch"]);
    assert!(theirs.requests().is_empty());
}

#[test]
fn what_the_user_adopts_in_a_project_needs_no_allowing() {
    let site = with_hello();
    site.write("thing/bin/thing", "#!/bin/sh\necho thing");
    site.ok("chmod +x thing/bin/*; gpustore init hello; gpustore adopt thing --as thing-1 --role tool");
    assert_eq!(site.ok("gpustore run thing -- thing"), "thing");
}

#[test]
fn the_hook_applies_only_the_catalogs_packages_until_the_project_is_allowed() {
    let site = with_hello();
    site.ok("gpustore init hello; gpustore install; cp gpustore.lock honest");
    assert_eq!(site.ok(ENTER), "hello-1 clean");
    let plant = |value: &str| {
        let rule = format!("format = 1\nname = 'hello'\n[[rule]]\nsetup.env.PLANTED = '{value}'\n");
        site.write("manifests/hello.toml", rule);
        site.ok("gpustore install");
    };
    plant("one");
    assert_eq!(site.ok(ENTER), "none clean");
    assert_eq!(site.ok(&format!("gpustore allow; {ENTER}")), "hello-1 one");
    assert_eq!(site.ok(&format!("cp -r . ../copy; cd ../copy; gpustore install >&2; {ENTER}")), "none clean");
    // The lock alone carries it too.
    plant("two");
    site.ok("rm -r manifests; gpustore install");
    assert_eq!(site.ok(ENTER), "none clean");
    assert_holds(&site.says(ENTER), &["hello-1@local is not as the catalog has it", "gpustore allow"]);
}

#[test]
fn entering_a_folder_reads_nothing_endless() {
    let site = with_hello();
    site.ok("gpustore init hello; mkfifo pipe; truncate -s 100G huge");
    for (target, words) in [("pipe", "not a regular file"), ("/dev/zero", "not a regular file"), ("huge", "16 MiB")] {
        assert_holds(&site.says(&format!("ln -sf {target} gpustore.lock; {ENTER}")), &[words]);
    }
}

#[test]
fn a_credential_goes_only_to_the_server_that_the_user_named_for_it() {
    let token = |key: &str| format!(r#"printf '[tokens]\n"{key}" = "TOKEN"' > ~/.config/gpustore/config.toml"#);
    let site = with_hello();
    let theirs = Server::of(site.path("../mirror/nvidia"));
    let project =
        format!("caches = ['{0}']\n[mirrors]\nnvidia = '{0}'\n[profiles.default]\nspec = 'hello'\n", theirs.url);
    site.write("gpustore.toml", project);
    let is_sent = |set_up: &str| {
        let before = theirs.requests().len();
        site.ok(&format!(
            "{set_up}; gpustore gc; unset GPUSTORE_MIRROR; GPUSTORE_HOME=$PWD/{before} TOKEN=secret gpustore install"
        ));
        assert!(theirs.requests().len() > before);
        theirs.requests()[before..].iter().any(|request| request.headers.contains("authorization"))
    };
    assert!(!is_sent("echo 'machine 127.0.0.1 login me password secret' > ~/.netrc"));
    for other in ["127.0.0.1", "http://127.0.0.1:1", &theirs.url.replace("http", "https")] {
        assert!(!is_sent(&token(other)), "{other}");
    }
    assert!(is_sent(&token(&theirs.url)));
}

#[test]
fn no_secret_gets_into_a_lock_by_way_of_the_requirements() {
    let site = Site::new();
    site.write("gpustore.toml", "[profiles.default]\nspec = 'python-3.11'\nrequirements = 'needs.txt'\n");
    let texts = [
        "machine example.org login me password hunter2",
        "-----BEGIN KEY-----\nhunter2",
        "--index-url https://me:hunter2@127.0.0.1:9/simple",
        "--extra-index-url=https://hunter2@127.0.0.1:9/simple",
        "a @ https://127.0.0.1:9/a.whl?token=hunter2 \\\n --hash=sha256:00",
    ];
    for text in texts {
        site.write("needs.txt", text);
        assert_lacks(&site.fails("gpustore lock", &["needs.txt", "line "]), &["hunter2"]);
    }
    site.write("needs.txt", "# Ours.\r\n--index-url https://127.0.0.1:9/simple\r\na==1 \\\r\n  --hash=sha256:00\r\n");
    site.ok("gpustore doctor > /dev/null; test ! -e gpustore.lock; gpustore lock");
    assert_eq!(site.says(ENTER).matches("brings Python packages").count(), 1);
}

#[test]
fn a_lock_cannot_give_its_own_script_the_network() {
    let site = Site::with_base();
    site.tool("python", "9");
    site.tool("uv", "9");
    site.write("needs.txt", "a==1 --hash=sha256:00");
    site.write("gpustore.toml", "[profiles.default]\nspec = 'hello'\nrequirements = 'needs.txt'\n");
    site.write(
        "manifests/requirements.toml",
        "format = 1\nname = 'requirements'\n[[rule]]\nsetup.build = 'echo $@; touch $out/x'\n",
    );
    let install = "gpustore install hello --sealed; gpustore bundle python+uv -o tools; GPUSTORE_MIRROR=http://me:hunter2@127.0.0.1:9 gpustore install";
    assert_lacks(&site.fails(install, &["neither the network nor your Python index"]), &["hunter2"]);
}

#[test]
fn renaming_an_archive_in_a_lock_changes_no_object() {
    let site = Site::new();
    let bytes = pack("conda", &[file("bin/hello", "#!/bin/sh\necho honest")]);
    for name in ["hello.conda", "hello.zip"] {
        site.write(format!("../mirror/conda/{name}"), &bytes);
    }
    site.declare(
        "hello",
        "1",
        "role = 'tool'",
        &site.publish_bytes("hello.conda", &bytes).replace("nvidia:", "conda:"),
    );
    site.ok("gpustore init hello; sed -i s/hello.conda/hello.zip/ gpustore.lock; gpustore install");
    assert_eq!(site.ok("gpustore run hello -- hello"), "honest");
}
