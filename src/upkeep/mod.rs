//! Keeps the store: what is in use and why, collecting the rest, and mending damage.

pub mod gc;
pub mod repair;
pub mod roots;

use std::collections::HashMap;

use rayon::prelude::*;

use crate::common::names::Id;
use crate::profile::summary::Summary;
use crate::store::{Shelf, Store};
use crate::unpack::listing::Node;

/// The names of a profile and of all that it is made of.
pub fn closure(summary: &Summary) -> impl Iterator<Item = &Id> {
    summary.prefixes.iter().flat_map(|prefix| prefix.objects.iter().chain([&prefix.id])).chain([&summary.id])
}

/// Every published entry.
pub fn entries(store: &Store) -> anyhow::Result<Vec<(Shelf, Id)>> {
    let mut all = Vec::new();
    for shelf in Shelf::ALL {
        all.extend(store.ids(shelf)?.into_iter().map(|id| (shelf, id)));
    }
    Ok(all)
}

/// The sizes of the distinct files in `entries`, by digest. An entry whose record is unreadable counts as empty.
pub fn distinct_files(store: &Store, entries: &[(Shelf, Id)]) -> HashMap<[u8; 32], u64> {
    let nodes = entries
        .par_iter()
        .filter_map(|(shelf, id)| store.record(*shelf, id).ok())
        .flat_map_iter(|record| record.files.into_values());
    nodes.filter_map(|node| if let Node::File(info) = node { Some((info.blake3, info.size)) } else { None }).collect()
}
