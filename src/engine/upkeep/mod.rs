//! Keeps the store: what is in use and why, collecting the rest, and mending damage.

pub mod gc;
pub mod keepers;
mod leftovers;
pub mod repair;
pub mod roots;
pub mod uninstall;

use std::collections::HashMap;

use rayon::prelude::*;

use crate::common::names::Id;
use crate::store::{Shelf, Store};
use crate::unpack::listing::Node;

/// The sizes of the distinct files in `entries`, by digest. An entry whose record is unreadable counts as empty.
pub fn distinct_files(store: &Store, entries: &[(Shelf, Id)]) -> HashMap<[u8; 32], u64> {
    let nodes = entries
        .par_iter()
        .filter_map(|(shelf, id)| store.record(*shelf, id).ok())
        .flat_map_iter(|record| record.files.into_values());
    nodes.filter_map(|node| if let Node::File(info) = node { Some((info.blake3, info.size)) } else { None }).collect()
}
