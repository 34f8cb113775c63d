//! A team's binary cache: blobs, and for each object a signed list that says how to put it together.

mod backend;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::assemble::{Index, assemble};
use super::keys::{PublicKey, SecretKey};
use super::pack::{self, MAX_BLOB, MAX_INDEX, Packed, Packer};
use crate::common::error::{one_line, refuse};
use crate::common::formats::CacheFormat;
use crate::common::names::Id;
use crate::common::report;
use crate::fetch::Fetcher;
use crate::store::{Shelf, Store};
use backend::Backend;

const LISTS: &str = "entries";
/// A list's first line is this word, the format, the key and the signature.
const MAGIC: &str = "gpustore-cache-entry";

/// What a cache has for one object.
enum Found {
    Nothing,
    Good(Packed),
    Rejected(String),
}

/// One cache.
pub struct Cache<'a> {
    backend: Backend<'a>,
    trusted: &'a [PublicKey],
}

impl<'a> Cache<'a> {
    /// The cache at `address`, of which only what a `trusted` key signed counts.
    pub fn open(address: &str, trusted: &'a [PublicKey], fetcher: &'a Fetcher) -> Result<Self> {
        Ok(Self { backend: Backend::open(address, fetcher).context("cannot use a cache's address")?, trusted })
    }

    /// Its address, fit for a log.
    pub fn name(&self) -> String {
        self.backend.name()
    }

    fn look_up(&self, id: &Id) -> Result<Found> {
        let Some(bytes) = self.backend.get(&format!("{LISTS}/{id}"), MAX_INDEX, Vec::new())? else {
            return Ok(Found::Nothing);
        };
        Ok(match self.check(id, &bytes) {
            Ok(packed) => Found::Good(packed),
            Err(error) => Found::Rejected(format!("{}: {}", id.label(), one_line(&error))),
        })
    }

    fn check(&self, id: &Id, bytes: &[u8]) -> Result<Packed> {
        let (line, body) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |end| end + 1));
        let line = String::from_utf8_lossy(line);
        let [MAGIC, format, key, signature] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("it is not signed")
        };
        CacheFormat::try_from(format.parse::<u32>()?).map_err(anyhow::Error::msg)?;
        let key: PublicKey = key.parse()?;
        if !self.trusted.contains(&key) {
            refuse!("it is signed by {key}, which is not trusted"; "if that is your team's key, add it to `trusted-keys` in `config.toml`");
        }
        ensure!(hex::decode(signature).is_ok_and(|it| key.signed(body, &it)), "its signature is wrong");
        let packed: Packed = pack::decode(body)?;
        ensure!(packed.id == *id, "it is the list of another object");
        Ok(packed)
    }

    /// The good lists of `ids`. Bad ones are reported and passed over.
    fn lists(&self, ids: &[&Id]) -> Result<Vec<Packed>> {
        let read = |id: &&Id| self.look_up(id);
        // The threads wait for the network, so there are more of them than cores.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(crate::store::install::workers()?.min(ids.len().max(1)))
            .build()?;
        let mut good = Vec::new();
        let mut bad = Vec::new();
        for found in pool.install(|| ids.par_iter().map(read).collect::<Result<Vec<_>>>())? {
            match found {
                Found::Good(packed) => good.push(packed),
                Found::Rejected(reason) => bad.push(reason),
                Found::Nothing => {}
            }
        }
        if let Some(reason) = bad.first() {
            report::warn(format_args!(
                "rejected {} of the signed lists in {}, such as {reason}",
                bad.len(),
                self.name()
            ));
        }
        Ok(good)
    }

    /// Whether it has a good list of `id`.
    pub fn has(&self, id: &Id) -> bool {
        matches!(self.look_up(id), Ok(Found::Good(_)))
    }

    /// Makes those of `ids` that it has and `store` lacks.
    pub fn pull(&self, store: &Store, ids: &[&Id]) -> Result<()> {
        // One process at a time, so that a second finds the first's objects and does not fetch them again.
        let _locks = (store.lock_shared()?, store.lock_entry(crate::store::locks::PULL)?);
        let lists = self.lists(&ids.iter().copied().filter(|id| !store.has(Shelf::Objects, id)).collect::<Vec<_>>())?;
        if lists.is_empty() {
            return Ok(());
        }
        report::notice(format_args!("Using the cache {}", self.name()));
        assemble(
            store,
            &lists,
            &|path, memory| self.backend.get(path, MAX_BLOB, memory)?.with_context(|| format!("`{path}` is missing")),
            Index::Signed,
        )
    }

    /// Sends those of `ids` that it lacks, or with `again` all of them, and returns how many that was.
    pub fn push(&self, store: &Store, ids: &BTreeSet<Id>, key: &SecretKey, again: bool) -> Result<usize> {
        let listed: Vec<Id> =
            self.backend.list(LISTS)?.iter().filter_map(|name| name.parse().ok()).filter(|_| !again).collect();
        let (own, others): (Vec<&Id>, Vec<&Id>) = listed.iter().partition(|id| ids.contains(*id));
        let there = self.lists(&own)?;
        let wanted: Vec<&Id> = ids.iter().filter(|id| !there.iter().any(|list| list.id == **id)).collect();
        let mut packer = Packer::default();
        packer.known.extend(there.into_iter().flat_map(|list| list.pieces));
        for batch in others.chunks(256).filter(|_| !wanted.is_empty()) {
            packer.known.extend(self.lists(batch)?.into_iter().flat_map(|list| list.pieces));
        }
        for id in &wanted {
            report::detail(format_args!("Pushing {id}"));
            // The list goes last, so that no reader finds one whose blobs are not there.
            let body = pack::encode(&packer.pack(store, id, &|path, bytes| self.backend.put(path, bytes))?)?;
            let line = format!(
                "{MAGIC} {} {} {}\n",
                u32::from(CacheFormat::NEWEST),
                key.public(),
                hex::encode(key.sign(&body))
            );
            self.backend.put(&format!("{LISTS}/{id}"), [line.into_bytes(), body].concat())?;
        }
        Ok(wanted.len())
    }
}
