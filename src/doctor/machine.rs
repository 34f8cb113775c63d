//! Whether this machine can sandbox builds and keep a store.

use anyhow::Result;
use indicatif::DecimalBytes;

use super::Finding;
use crate::common::counted;
use crate::common::error::one_line;
use crate::resolve::key::Isolation;
use crate::seal::{probe, remedy};
use crate::store::Store;

/// About what one more toolkit takes.
const ROOM: u64 = 6_000_000_000;

/// Which kind of sandbox works here.
pub fn sandbox() -> Finding {
    match (probe(Isolation::Sealed), probe(Isolation::Confined)) {
        (Ok(()), _) => Finding::ok("sandbox", "builds are sealed by namespaces"),
        (Err(why), Ok(())) => {
            Finding::warning("sandbox", format!("builds are confined, not sealed: {}", one_line(&why)), remedy())
        }
        (Err(why), Err(_)) => Finding::problem("sandbox", format!("`build` cannot run: {}", one_line(&why)), remedy()),
    }
}

/// Checks names, sizes and modes; reading every byte is left to `verify`.
pub fn store(store: &Store) -> Result<Finding> {
    let _no_gc = store.lock_shared()?;
    let home = store.home().display();
    let damaged = store.count_damaged(&store.entries()?);
    Ok(match store.free_space()? {
        _ if damaged > 0 => Finding::problem(
            "store",
            format!("{home} has {}", counted(damaged, "damaged path")),
            "run `gpustore verify --repair`",
        ),
        Some(free) if free < ROOM => Finding::warning(
            "store",
            format!("{home} has only {} free", DecimalBytes(free)),
            "run `gpustore gc`, or move `GPUSTORE_HOME`",
        ),
        _ => Finding::ok("store", format!("{home} looks whole; `gpustore verify` reads every byte")),
    })
}
