//! Project files, manifests and locks are read or refused, and a lock that is read can be written and arranged.
#![no_main]

use std::path::Path;

use gpustore::catalog::manifest::Manifest;
use gpustore::lock::file::Lock;
use gpustore::profile::compose::Profile;
use gpustore::project::Project;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let path = Path::new("fuzz");
    let _ = Project::parse(path, text.into());
    let _ = gpustore::common::files::parse_toml::<Manifest>(text, path);
    if let Ok(lock) = Lock::parse(text, path) {
        lock.plans().for_each(|plan| drop(Profile::new(plan)));
        Lock::parse(&lock.to_text().unwrap(), path).unwrap();
    }
});
