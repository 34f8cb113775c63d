//! An archive writes nothing beside its own folder. The first byte chooses the format.
#![no_main]

use gpustore::catalog::source::{Layout, Location, Sha256, Source};

const ENDINGS: [&str; 5] = ["tar", "tar.bz2", "zip", "deb", "conda"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((kind, mut archive)) = bytes.split_first() else { return };
    let from = Location::File(format!("fuzz.{}", ENDINGS[usize::from(*kind) % ENDINGS.len()]).into());
    let source =
        Source { version: None, from, size: Some(archive.len() as u64), sha256: Sha256([0; 32]), ranges: Vec::new() };
    let outer = tempfile::tempdir().unwrap();
    let root = outer.path().join("root");
    std::fs::create_dir(&root).unwrap();
    let _ = gpustore::unpack::unpack(&source, &Layout::default(), &mut archive, &root);
    assert_eq!(outer.path().read_dir().unwrap().count(), 1);
});
