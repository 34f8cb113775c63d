//! Binary caches and bundles.

use std::io::Read;

use crate::support::archive::{file, link, noise, pack};
use crate::support::server::Server;
use crate::support::site::{Site, USERS, assert_holds};

const SHARED: usize = 5 << 20;
const INSTALL: &str = "gpustore run kit+one+two -- kitcc; gpustore verify; ls ../store/store ../store/profiles";

/// Two of its packages share a large file.
pub fn with_packages(user: u32) -> Site {
    let site = Site::of(user);
    site.kit("1");
    for name in ["one", "two"] {
        site.package(
            name,
            "1",
            "",
            &[file(name, noise("", SHARED)), file(&format!("{name}.empty"), ""), link(&format!("{name}.link"), name)],
        );
    }
    // Stand-ins, so that the closure needs no real package.
    site.package("sysroot", "2.1", "", &[file("x-conda-linux-gnu/sysroot/libc", "")]);
    site.package("base", "9", "", &[file("bin/bash", "")]);
    site
}

fn pushed() -> (Site, String) {
    let site = with_packages(USERS[0]);
    let key = site.ok("gpustore key; gpustore push kit+one --to cache; gpustore push kit+one+two --to cache");
    (site, key)
}

fn consumer(cache: &str, key: &str) -> Site {
    let site = with_packages(USERS[1]);
    site.use_cache(cache, key);
    site
}

#[test]
fn an_empty_store_gets_the_same_hashes_from_a_cache_with_the_origins_gone() {
    let (producer, key) = pushed();
    assert_holds(&producer.says("gpustore push kit+one+two --to cache"), &["Pushed 0 objects"]);
    let expected = producer.ok(&format!("gpustore gc; {INSTALL}"));
    let server = Server::of(producer.path("cache"));
    for cache in [server.url.clone(), producer.path("cache").display().to_string()] {
        assert_eq!(consumer(&cache, &key).ok(&format!("rm -r ../mirror; {INSTALL}")), expected);
    }
    assert!(server.sent("") < SHARED as u64 + 50_000);
    assert!(producer.ok("du -sb cache | cut -f 1").parse::<usize>().unwrap() < SHARED + 50_000);
}

#[test]
fn a_bad_cache_is_passed_over_for_the_origin() {
    let other_key = Site::new().ok("gpustore key");
    let cases = [
        ("sed -i 1d entries/*".into(), "not signed"),
        (format!("sed -i '1s/ed25519:[0-9a-f]*/{other_key}/' entries/*"), "not trusted"),
        ("truncate -s -1 entries/*".into(), "signature is wrong"),
        ("cp entries/*-kit-1 entries/*-two-1".into(), "another object"),
        ("for blob in blobs/*; do echo altered | gzip > $blob; done".into(), "was altered"),
        ("rm -r blobs".into(), "is missing"),
    ];
    for (damage, words) in cases {
        let (producer, key) = pushed();
        producer.ok(&format!("cd cache; {damage}"));
        let site = consumer(&producer.path("cache").display().to_string(), &key);
        assert_holds(&site.says(INSTALL), &[words, "archive"]);
        producer.ok("gpustore push kit+one+two --to cache --again");
        site.ok(&format!("gpustore gc; rm -r ../mirror; {INSTALL}"));
    }
    assert_holds(&consumer("http://127.0.0.1:1", &other_key).says(INSTALL), &["going on without it"]);
}

#[test]
fn a_broken_pull_keeps_the_objects_that_were_whole() {
    let (producer, key) = pushed();
    producer.ok("find cache/blobs -size +3M -delete");
    let site = consumer(&producer.path("cache").display().to_string(), &key);
    site.fails("rm -r ../mirror; gpustore install kit+one", &["is missing"]);
    assert_eq!(site.ok("gpustore verify; ls ../store/store | cut -d - -f 2-"), "kit-1");
}

#[test]
fn a_project_names_caches_but_no_keys() {
    let (producer, key) = pushed();
    let site = with_packages(USERS[1]);
    let project = format!("caches = ['{}']\n[profiles.default]\nspec = 'kit'\n", producer.path("cache").display());
    site.write("gpustore.toml", &project);
    assert_holds(&site.says("gpustore install"), &["not trusted"]);
    site.write("gpustore.toml", format!("trusted-keys = ['{key}']\n{project}"));
    site.fails("gpustore install", &["unknown field `trusted-keys`"]);
}

#[test]
fn thirty_two_stores_pull_at_once() {
    let (producer, key) = pushed();
    let server = Server::of(producer.path("cache"));
    let site = consumer(&server.url, &key);
    site.ok("rm -r ../mirror");
    let pull = |number| {
        site.spawn(&format!("export GPUSTORE_HOME=$PWD/{number}; gpustore run kit+one+two -- kitcc; gpustore verify"))
    };
    for running in (0..32).map(pull).collect::<Vec<_>>() {
        assert_eq!(running.ok(), "kit 1");
    }
}

#[test]
fn a_bundle_holds_a_whole_project_and_is_checked() {
    let producer = with_packages(USERS[0]);
    let site = Site::of(USERS[1]);
    let digest = producer.ok("gpustore init kit+one; gpustore init -p second kit+two; gpustore bundle -o all.bundle");
    site.ok(&format!("cp {}/{{gpustore.*,all.bundle}} .", producer.path("").display()));
    site.fails("gpustore unbundle all.bundle --digest 00", &["not the one given"]);
    site.fails("head -c -100 all.bundle > cut; gpustore unbundle cut", &["cut short"]);
    site.fails(
        "cp all.bundle bad; printf damage | dd of=bad seek=100000 bs=1 conv=notrunc; gpustore unbundle bad",
        &["damaged"],
    );
    assert_eq!(site.objects(), [""; 0]);
    site.ok(&format!("gpustore unbundle all.bundle --digest {digest}; gpustore gc; gpustore verify"));
    assert_eq!(site.objects(), producer.objects());
    assert_eq!(site.ok("gpustore --offline --locked run -p second -- kitcc"), "kit 1");
}

#[test]
fn a_bundles_index_cannot_name_places_outside() {
    let site = with_packages(USERS[0]);
    site.ok("gpustore bundle kit+one -o good; gpustore gc");
    let mut zip = zip::ZipArchive::new(std::fs::File::open(site.path("good")).unwrap()).unwrap();
    let mut members: Vec<_> = (0..zip.len())
        .map(|index| {
            let mut member = zip.by_index(index).unwrap();
            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes).unwrap();
            file(&member.name().unwrap(), bytes)
        })
        .collect();
    let index = String::from_utf8(zstd::decode_all(&members.pop().unwrap().content[..]).unwrap()).unwrap();
    let edits = [
        ("\"bin/kitcc\":", "\"../../../work/escaped\":", "`..`"),
        ("{\"link\":\"one\"}", "{\"link\":\"../../../work\"}", "outside"),
        ("\"one.link\":", "\"one/escaped\":", "written through"),
        ("\"size\":7,", "\"size\":99999999999999,", "does not account"),
    ];
    for (old, new, words) in edits {
        let index = file("index.json.zst", zstd::encode_all(index.replace(old, new).as_bytes(), 1).unwrap());
        site.write("bad", pack("zip", &[members.clone(), vec![index]].concat()));
        site.fails("gpustore unbundle bad", &[words]);
        assert!(site.objects().is_empty() && !site.path("escaped").exists());
    }
}

#[test]
fn a_caches_folder_may_be_named_by_way_of_its_parent() {
    let site = with_packages(USERS[0]);
    let key = site.ok("gpustore key; gpustore push kit --to ../cache");
    site.use_cache(&site.path("../cache").display().to_string(), &key);
    site.ok("gpustore gc; rm -r ../mirror; gpustore push kit");
}
