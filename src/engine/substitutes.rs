//! Objects that need no origin and no build: those in the site's store, and those in caches.

use anyhow::{Context as _, Result};

use super::Engine;
use super::sharing::key_path;
use crate::common::error::one_line;
use crate::common::names::Id;
use crate::common::report;
use crate::fetch::is_out_of_space;
use crate::share::cache::Cache;
use crate::share::keys::{PublicKey, SecretKey};
use crate::store::Shelf;

impl Engine {
    /// The keys that the user's own settings trust. A project has no say in them.
    pub(super) fn trusted_keys(&self) -> Result<Vec<PublicKey>> {
        let listed = self.config.trusted_keys.iter().map(|key| key.parse());
        let mut keys: Vec<PublicKey> =
            listed.collect::<Result<_>>().context("cannot read `trusted-keys` in `config.toml`")?;
        if let Ok(path) = key_path() {
            keys.extend(SecretKey::read(&path)?.map(|own| own.public()));
        }
        Ok(keys)
    }

    /// The addresses of the user's caches, and then of the project's.
    pub(super) fn cache_addresses(&self) -> impl Iterator<Item = &String> {
        self.config.caches.iter().chain(self.snapshot.iter().flat_map(|snapshot| &snapshot.project.caches))
    }

    fn readable_caches(&self) -> impl Iterator<Item = &String> {
        self.cache_addresses().chain(&self.read_only_caches)
    }

    /// Whether some cache has `id`.
    pub(super) fn is_cached(&self, id: &Id) -> Result<bool> {
        let keys = self.trusted_keys()?;
        let fetcher = self.fetcher()?;
        Ok(self.readable_caches().any(|address| Cache::open(address, &keys, fetcher).is_ok_and(|cache| cache.has(id))))
    }

    /// Puts into the store those of `ids` that the site or a cache has. A cache that fails is passed over.
    pub(super) fn substitute(&self, ids: &[Id]) -> Result<()> {
        let store = self.store()?;
        let missing = || ids.iter().filter(|id| !store.has(Shelf::Objects, id)).collect::<Vec<_>>();
        if let Some(site) = self.site()? {
            let _no_gc = [store.lock_shared()?, site.lock_shared()?];
            for id in missing().into_iter().filter(|id| site.has(Shelf::Objects, id)) {
                let files = site.record(Shelf::Objects, id)?.files;
                let copy = store.assemble(id, &files, |path, _| site.path(Shelf::Objects, id).join(path))?;
                store.publish(copy.into_iter().collect())?;
            }
        }
        for address in self.readable_caches().filter(|_| !missing().is_empty()) {
            let keys = self.trusted_keys()?;
            let pulled = Cache::open(address, &keys, self.fetcher()?).and_then(|cache| {
                cache.pull(store, &missing()).with_context(|| format!("cannot use the cache {}", cache.name()))
            });
            match pulled {
                Err(error) if is_out_of_space(&error) => return Err(error),
                Err(error) if !self.policy.offline => {
                    report::warn(format_args!("{}; going on without it", one_line(&error)));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
