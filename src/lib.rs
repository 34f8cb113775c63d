//! A rootless manager of GPU toolchains.
//!
//! The modules are the stages of one pipeline, and none imports a later one: [`spec`], [`catalog`],
//! [`resolve`], [`lock`], [`fetch`], [`unpack`], [`store`], [`profile`], [`activate`], [`seal`],
//! [`share`].
//! The command line is the supported interface; this library exists for it and for its tests.

pub mod activate;
pub mod catalog;
pub mod cli;
pub mod common;
pub mod doctor;
pub mod fetch;
pub mod host;
pub mod import;
pub mod lock;
pub mod profile;
pub mod resolve;
pub mod seal;
pub mod share;
pub mod spec;
pub mod store;
pub mod unpack;
pub mod upkeep;
