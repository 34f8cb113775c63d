//! A rootless manager of GPU toolchains.
//!
//! Each module imports only those that are declared before it; `ARCHITECTURE.md` says what they do.
//! The command line is the supported interface; this library exists for it and for its tests.

pub mod common;

pub mod host;

pub mod spec;

pub mod catalog;

pub mod resolve;

pub mod project;

pub mod lock;

pub mod fetch;

pub mod conda;

pub mod unpack;

pub mod store;

pub mod profile;

pub mod activate;

pub mod seal;

pub mod share;

pub mod import;

pub mod doctor;

pub mod engine;

pub mod cli;
