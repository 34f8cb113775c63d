//! Tests that need no network and no real compiler: small archives stand in for packages.

#[path = "../support/mod.rs"]
mod support;

mod activation;
mod build_folders;
mod builds;
mod caches;
mod catalog;
mod conda_terms;
mod doctor;
mod faults;
mod formats;
mod hostile;
mod import;
mod install;
mod keeping;
mod network;
mod projects;
mod properties;
mod structure;
mod tasks;
mod trust;
mod upkeep;
