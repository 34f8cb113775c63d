//! Objects that need no origin and no build: those in the site's store, and those in caches.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::context::Context;
use crate::common::error::one_line;
use crate::common::names::Id;
use crate::common::{dirs, report};
use crate::fetch::is_out_of_space;
use crate::share::cache::Cache;
use crate::share::keys::{PublicKey, SecretKey};
use crate::store::Shelf;

/// The file that holds the user's signing key.
pub fn key_path() -> Result<PathBuf> {
    Ok(dirs::config().context("there is no home folder to keep a key in")?.join("signing-key"))
}

/// The keys that the user's own settings trust. A project has no say in them.
pub fn trusted_keys(context: &Context) -> Result<Vec<PublicKey>> {
    let listed = context
        .config
        .trusted_keys
        .iter()
        .map(|key| key.parse().context("cannot read `trusted-keys` in `config.toml`"));
    let own = key_path().ok().map(|path| SecretKey::read(&path)).transpose()?.flatten();
    listed.chain(own.map(|key| Ok(key.public()))).collect()
}

/// The addresses of the user's caches, and then of the project's.
pub fn cache_addresses(context: &Context) -> impl Iterator<Item = &String> {
    context.config.caches.iter().chain(context.project.iter().flat_map(|project| &project.caches))
}

/// Whether some cache has `id`.
pub fn is_cached(context: &Context, id: &Id) -> Result<bool> {
    let (keys, fetcher) = (trusted_keys(context)?, context.fetcher()?);
    Ok(cache_addresses(context).any(|address| Cache::open(address, &keys, fetcher).is_ok_and(|cache| cache.has(id))))
}

/// Puts into the store those of `ids` that can be had ready-made. A cache that fails is passed over.
pub fn fetch(context: &Context, ids: &[&Id]) -> Result<()> {
    let store = context.store()?;
    let missing = || ids.iter().copied().filter(|id| !store.has(Shelf::Objects, id));
    if let Some(site) = context.site()?.filter(|_| missing().next().is_some()) {
        let _no_gc = (store.lock_shared()?, site.lock_shared()?);
        for id in missing().filter(|id| site.has(Shelf::Objects, id)) {
            let files = site.record(Shelf::Objects, id)?.files;
            store.publish(
                store.assemble(id, &files, |path, _| site.path(Shelf::Objects, id).join(path))?.into_iter().collect(),
            )?;
        }
    }
    for address in cache_addresses(context).filter(|_| missing().next().is_some()) {
        let keys = trusted_keys(context)?;
        let pulled = Cache::open(address, &keys, context.fetcher()?)
            .and_then(|cache| cache.pull(store, ids).with_context(|| format!("cannot use the cache {}", cache.name())));
        match pulled {
            Err(error) if is_out_of_space(&error) => return Err(error),
            Err(error) if !context.flags.offline => {
                report::warn(format_args!("{}; going on without it", one_line(&error)));
            }
            _ => {}
        }
        context.fetcher()?.disconnect();
    }
    Ok(())
}
