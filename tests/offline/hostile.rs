//! Archives, manifests and locks that try to write outside their object, or to take too much.

use tar::EntryType;

use crate::support::archive::{Member, file, link};
use crate::support::site::Site;

/// Refusals must come within this much memory.
const CAPPED: &str = "ulimit -d 1000000; gpustore";

#[test]
fn an_archive_writes_nothing_outside_its_object() {
    let site = Site::new();
    let special = |kind, name, target| Member { kind, ..file(name, target) };
    let cases = [
        (vec![file("../../../work/escaped", "")], "`..`"),
        (vec![file("/tmp/escaped", "")], "absolute"),
        (vec![link("out", "../../../work"), file("out/escaped", "")], "outside"),
        (vec![link("out", "/tmp"), file("out/escaped", "")], "written through"),
        (vec![file("twice", "a"), file("./twice", "b")], "twice"),
        (vec![file(".gpustore.json", "{}")], "reserved"),
        (vec![special(EntryType::Link, "stolen", "/etc/passwd")], "absolute"),
        (vec![special(EntryType::Link, "stolen", "absent")], "hard link"),
        (vec![special(EntryType::Char, "null", "")], "device"),
    ];
    for (members, words) in cases {
        let is_plain = members.iter().all(|it| it.kind.is_file() || it.kind.is_symlink());
        for ending in ["tar", "zip"].into_iter().filter(|ending| is_plain || *ending == "tar") {
            site.declare("bad", "1", "", &site.publish(&format!("bad.{ending}"), &members));
            site.fails("gpustore install bad", &["cannot unpack", words]);
            assert!(site.objects().is_empty() && !site.path("escaped").exists());
        }
    }
}

#[test]
fn special_bits_are_dropped_and_absolute_links_stay_inside() {
    let site = Site::new();
    site.package("odd", "1", "", &[Member { mode: 0o6777, ..file("bin/su", "") }, link("bin/passwd", "/etc/passwd")]);
    assert_eq!(
        site.ok("gpustore -q install odd >&2; cd ../store/store/*/bin; stat -c %a su; readlink passwd"),
        "555\n../etc/passwd"
    );
}

#[test]
fn a_decompression_bomb_is_refused_before_it_is_written() {
    let site = Site::new();
    site.ok("mkdir ../mirror/nvidia; truncate -s 100G zeros; (tar -c zeros || true) | head -c 10M | gzip > ../mirror/nvidia/bomb.tgz");
    let pin = site.ok(r#"cd ../mirror/nvidia; echo "size = $(stat -c %s bomb.tgz), sha256 = '$(sha256sum < bomb.tgz | cut -c 1-64)'""#);
    site.declare("bomb", "1", "", &format!("{{ from = 'nvidia:bomb.tgz', {pin} }}"));
    site.fails(&format!("{CAPPED} install bomb"), &["more than the limit"]);
}

#[test]
fn manifests_and_locks_cannot_name_places_outside() {
    let site = Site::new();
    let rules = [
        "setup.files.'../x' = ''",
        "setup.links.x = '/etc'",
        "pick.layout.move.bin = '../..'",
        "setup.env.'A;B' = ''",
        "setup.commands = ['../x']",
    ];
    for rule in rules {
        site.package("bad", "1", &format!("[[rule]]\n{rule}"), &[file("bin/x", "")]);
        site.fails("gpustore install bad", &["cannot read", "line 4"]);
    }
    site.package("bad", "1", "[[rule]]\nsetup.files.made = ''", &[file("bin/x", "")]);
    site.ok("gpustore init bad; cp gpustore.lock good");
    for edit in ["s,made,\"../made\",", "s,nvidia:,nvidia:../,", "s,name = \"bad\",name = \"../bad\","] {
        site.fails(&format!("sed '{edit}' good > gpustore.lock; gpustore install"), &["cannot read", "gpustore.lock"]);
    }
}

#[test]
fn text_past_the_limits_is_refused() {
    let site = Site::new();
    let wide: String = (0..9).flat_map(|it| ["matrix.p".into(), it.to_string(), "x = ['1', '2']\n".into()]).collect();
    let cases = [
        ("#".repeat(17 << 20), "16 MiB"),
        (format!("a = {}", "[".repeat(100_000)), "cannot read"),
        (format!("[profiles.default]\n{wide}"), "256 combinations"),
        (format!("[profiles.default]\nspec = 'a'\nrequirements = '{}'", "a/".repeat(100)), "deeper than the limit"),
    ];
    for (text, words) in cases {
        site.write("gpustore.toml", text);
        site.fails(&format!("{CAPPED} lock"), &[words]);
    }
}

#[test]
fn an_error_quotes_little_of_a_long_line() {
    let site = Site::new();
    let long = "x".repeat(2 << 20);
    for text in [format!("a = {long}"), format!("{long} = 1"), format!("[profiles.default]\nspec = '{long}'")] {
        site.write("gpustore.toml", text);
        assert!(site.fails("gpustore lock", &["cannot read"]).len() < 5000);
    }
}
