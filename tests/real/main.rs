//! Tests with real compilers. They fill a mirror through `.ci/mirror`, and share one store.

#[path = "../support/mod.rs"]
mod support;

mod build_folders;
mod catalog;
mod distributions;
mod examples;
mod fleet;
mod host_builds;
mod host_loading;
mod libraries;
mod machines;
mod main_job;
mod nvidia_edition;
mod projects;
mod recipes;
mod sandbox;
mod scripts;
mod terminal;
mod users;

use std::process::Command;

use support::site::{BINARY, Site, TEST_DIR, USERS};
use support::stand_ins::SANDBOXES;

const CUDA_11: &str = "cuda-11.8+cudnn-8";
const CUDA_12: &str = "cuda-12.9+cudnn-9";
/// The least that a sandbox can be made of.
const SMALL: &str = "make";

/// A site with the fixtures, the shared store, and a mirror that has `specs`.
fn site(specs: &[&str]) -> Site {
    let mut site = site_with_empty_store(USERS[0], specs);
    site.set("GPUSTORE_HOME", TEST_DIR.join("store").to_string_lossy());
    site
}

fn site_with_empty_store(user: u32, specs: &[&str]) -> Site {
    let mirror = TEST_DIR.join("mirror");
    let mut fill = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/mirror"));
    assert!(
        fill.current_dir(env!("CARGO_MANIFEST_DIR"))
            .arg(&mirror)
            .args(specs)
            .env("GPUSTORE", &*BINARY)
            .status()
            .unwrap()
            .success()
    );
    let mut site = Site::of(user);
    site.set("GPUSTORE_MIRROR", format!("file://{}", mirror.display()));
    site.copy("tests/fixtures", "");
    site
}
