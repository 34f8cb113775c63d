//! Terms that name any package of conda-forge, against a small channel of the test's own.

use std::collections::BTreeMap;

use gpustore::host::Platform;
use serde_json::{Value, json};

use crate::support::archive::{file, pack, sha256};
use crate::support::site::{Site, assert_holds, assert_lacks};

const CHANNEL: &str = "../mirror/conda/conda-forge";

/// A channel in a site's mirror. Each package has one command, which prints its name, version and build.
struct Channel<'a> {
    site: &'a Site,
    records: BTreeMap<String, Value>,
}

impl<'a> Channel<'a> {
    fn new(site: &'a Site) -> Self {
        let mut channel = Self { site, records: BTreeMap::new() };
        channel.write_zstd(&format!("{}/repodata.json.zst", Platform::HOST.conda()), b"{}");
        channel.add("app 1.0 plain", &["zip <2", "gcc_linux-64"]);
        channel.add("zip 1.0 plain", &[]);
        channel.add("zip 2.0 plain", &[]);
        channel.add("other 1.0 plain", &[]);
        channel.add("gcc_linux-64 1.0 plain", &["only-for-gcc"]);
        channel
    }

    fn write_zstd(&self, path: &str, bytes: &[u8]) {
        self.site.write(format!("{CHANNEL}/{path}"), zstd::encode_all(bytes, 1).unwrap());
    }

    fn add(&mut self, title: &str, depends: &[&str]) {
        let [name, version, build] = title.split(' ').collect::<Vec<_>>()[..] else { panic!("{title}") };
        let members = [file(&format!("bin/{name}"), format!("#!/bin/sh\necho {title}")), file("share/clash", title)];
        let bytes = pack("conda", &members);
        let file_name = format!("{name}-{version}-{build}.conda");
        self.site.write(format!("{CHANNEL}/noarch/{file_name}"), &bytes);
        let record = json!({
            "name": name, "version": version, "build": build, "build_number": 0, "subdir": "noarch", "depends": depends,
            "size": bytes.len(), "sha256": sha256(&bytes),
        });
        self.records.insert(file_name, record);
        self.write_zstd("noarch/repodata.json.zst", json!({ "packages.conda": self.records }).to_string().as_bytes());
    }

    /// Replaces the whole index with shards.
    fn shard(&self) {
        let mut shards = BTreeMap::new();
        for name in self.records.values().map(|record| record["name"].as_str().unwrap()) {
            let own: BTreeMap<_, _> = self.records.iter().filter(|(_, record)| record["name"] == name).collect();
            let shard = rmp_serde::to_vec(&json!({ "packages": {}, "packages.conda": own })).unwrap();
            let bytes = zstd::encode_all(&shard[..], 1).unwrap();
            self.site.write(format!("{CHANNEL}/noarch/shards/{}.msgpack.zst", sha256(&bytes)), &bytes);
            shards.insert(name, sha256(&bytes));
        }
        let info = json!({ "subdir": "noarch", "base_url": "", "shards_base_url": "./shards/" });
        let index = rmp_serde::to_vec(&json!({ "info": info, "shards": shards })).unwrap();
        self.write_zstd("noarch/repodata_shards.msgpack.zst", &index);
        self.site.ok(&format!("rm {CHANNEL}/noarch/repodata.json.zst"));
    }
}

#[test]
fn terms_are_solved_together_bring_no_compiler_and_show_only_their_own_commands() {
    let site = Site::new();
    let mut channel = Channel::new(&site);
    channel.add("other 0.9 mpi_fast", &[]);
    assert_eq!(site.ok("gpustore run 'zip@conda + App@conda' -- sh -c 'app; zip'"), "app 1.0 plain\nzip 1.0 plain");
    assert_eq!(site.ok("gpustore run other@conda:fast -- other"), "other 0.9 mpi_fast");
    assert_lacks(&site.ok("gpustore run app@conda -- sh -c 'command -v zip || true'"), &["store"]);
    assert_lacks(&site.objects().join(" "), &["gcc"]);
}

#[test]
fn a_bare_spec_keeps_its_solution_until_update() {
    let site = Site::new();
    let mut channel = Channel::new(&site);
    assert_eq!(site.ok("gpustore run zip@conda -- zip"), "zip 2.0 plain");
    channel.add("zip 3.0 plain", &[]);
    assert_eq!(site.ok("gpustore gc >&2; gpustore run zip@conda -- zip"), "zip 2.0 plain");
    assert_eq!(site.ok("gpustore update"), "zip-2.0-plain.conda -> zip-3.0-plain.conda");
    assert_eq!(site.ok("gpustore run zip@conda -- zip"), "zip 3.0 plain");
}

#[test]
fn a_lock_pins_the_solution_and_installs_with_no_index() {
    let site = Site::new();
    let mut channel = Channel::new(&site);
    site.ok("gpustore init zip@conda");
    channel.add("zip 3.0 plain", &[]);
    assert_eq!(site.ok("gpustore add other@conda >&2; gpustore run -- zip"), "zip 2.0 plain");
    assert_holds(&site.ok("gpustore update zip"), &["changed in zip"]);
    let elsewhere = format!("rm {CHANNEL}/*/repodata*; GPUSTORE_HOME=$SITE/second gpustore run --locked -- zip");
    assert_eq!(site.ok(&elsewhere), "zip 3.0 plain");
}

#[test]
fn shards_serve_in_place_of_the_whole_index_and_are_checked() {
    let site = Site::new();
    Channel::new(&site).shard();
    assert_eq!(site.ok("gpustore run app@conda+zip@conda -- zip"), "zip 1.0 plain");
    site.ok(&format!("for shard in {CHANNEL}/noarch/shards/*; do echo >> $shard; done"));
    site.fails("gpustore run other@conda -- other", &["`other`", "digest"]);
}

#[test]
fn each_mistake_is_explained_in_a_few_lines() {
    let site = Site::new();
    Channel::new(&site);
    site.fails("gpustore install zip", &["`zip@conda`"]);
    site.fails("gpustore install othre@conda", &["no package `othre`", "`other@conda`"]);
    site.fails("gpustore install zip-7@conda", &["no `zip-7@conda`", "2.0, 1.0"]);
    site.fails("gpustore install gcc_linux-64@conda", &["second compiler"]);
    let said = site.fails("gpustore install app@conda+other@conda+zip-2@conda", &["app@conda, zip-2@conda", "zip <2"]);
    assert_lacks(&said, &["other@conda"]);
    assert!(said.lines().count() <= 12, "{said}");
}
