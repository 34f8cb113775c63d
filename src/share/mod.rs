//! Moves what a store holds to other machines: through caches, bundles, images and modulefiles.

mod assemble;
mod blobs;
pub mod bundle;
pub mod cache;
pub mod image;
pub mod keys;
pub mod module;
mod pack;
