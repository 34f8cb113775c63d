//! A team's binary cache: blobs, and for each object a signed entry that says how to put it together.

mod place;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::keys::{PublicKey, SecretKey};
use super::pack::{self, MAX_BLOB, MAX_INDEX, Packed, Packer};
use super::unpack::unpack;
use crate::common::error::{one_line, refuse};
use crate::common::files::Format;
use crate::common::names::Id;
use crate::common::report;
use crate::fetch::Fetcher;
use crate::store::{Shelf, Store};
use place::Place;

const ENTRIES: &str = "entries";
/// An entry's first line is this word, the format, the key and the signature.
const MAGIC: &str = "gpustore-cache-entry";

/// One cache.
pub struct Cache<'a> {
    place: Place<'a>,
    trusted: &'a [PublicKey],
}

impl<'a> Cache<'a> {
    /// The cache at `address`, of which only what a `trusted` key signed counts.
    pub fn open(address: &str, trusted: &'a [PublicKey], fetcher: &'a Fetcher) -> Result<Self> {
        Ok(Self { place: Place::open(address, fetcher).context("cannot use a cache's address")?, trusted })
    }

    /// Its address, fit for a log.
    pub fn name(&self) -> String {
        self.place.name()
    }

    fn entry(&self, id: &Id) -> Result<Option<Vec<u8>>> {
        self.place.get(&format!("{ENTRIES}/{id}"), MAX_INDEX, Vec::new())
    }

    fn check(&self, id: &Id, bytes: &[u8]) -> Result<Packed> {
        let (line, body) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |end| end + 1));
        let line = String::from_utf8_lossy(line);
        let [MAGIC, format, key, signature] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("it is not signed")
        };
        Format::try_from(format.parse::<u32>()?).map_err(anyhow::Error::msg)?;
        let key: PublicKey = key.parse()?;
        if !self.trusted.contains(&key) {
            refuse!("it is signed by {key}, which is not trusted"; "if that is your team's key, add it to `trusted-keys` in `config.toml`");
        }
        ensure!(hex::decode(signature).is_ok_and(|it| key.signed(body, &it)), "its signature is wrong");
        let packed: Packed = pack::decode(body)?;
        ensure!(packed.id == *id, "it is the entry of another object");
        Ok(packed)
    }

    /// The good entries of `ids`. Bad ones are reported and passed over.
    fn entries(&self, ids: &[&Id]) -> Result<Vec<Packed>> {
        let read = |id: &&Id| Ok(self.entry(id)?.map(|bytes| self.check(id, &bytes).context(id.label().to_owned())));
        // The threads wait for the network, so there are more of them than cores.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(crate::store::install::workers()?.min(ids.len().max(1)))
            .build()?;
        let found: Vec<Option<Result<Packed>>> = pool.install(|| ids.par_iter().map(read).collect::<Result<_>>())?;
        let (good, bad): (Vec<_>, Vec<_>) = found.into_iter().flatten().partition(Result::is_ok);
        if let Some(Err(error)) = bad.first() {
            report::warn(format_args!(
                "rejected {} of the entries in {}, such as {}",
                bad.len(),
                self.name(),
                one_line(error)
            ));
        }
        good.into_iter().collect()
    }

    /// Whether it has a good entry of `id`.
    pub fn has(&self, id: &Id) -> bool {
        self.entry(id).ok().flatten().is_some_and(|bytes| self.check(id, &bytes).is_ok())
    }

    /// Makes those of `ids` that it has and `store` lacks.
    pub fn pull(&self, store: &Store, ids: &[&Id]) -> Result<()> {
        // One process at a time, so that a second finds the first's objects and does not fetch them again.
        let _locks = (store.lock_shared()?, store.lock_entry("pull")?);
        let entries =
            self.entries(&ids.iter().copied().filter(|id| !store.has(Shelf::Objects, id)).collect::<Vec<_>>())?;
        if entries.is_empty() {
            return Ok(());
        }
        report::notice(format_args!("Using the cache {}", self.name()));
        unpack(
            store,
            &entries,
            &|path, memory| self.place.get(path, MAX_BLOB, memory)?.with_context(|| format!("`{path}` is missing")),
            true,
        )
    }

    /// Sends those of `ids` that it lacks, or with `again` all of them, and returns how many that was.
    pub fn push(&self, store: &Store, ids: &BTreeSet<Id>, key: &SecretKey, again: bool) -> Result<usize> {
        let listed: Vec<Id> =
            self.place.list(ENTRIES)?.iter().filter_map(|name| name.parse().ok()).filter(|_| !again).collect();
        let (own, others): (Vec<&Id>, Vec<&Id>) = listed.iter().partition(|id| ids.contains(*id));
        let there = self.entries(&own)?;
        let wanted: Vec<&Id> = ids.iter().filter(|id| !there.iter().any(|entry| entry.id == **id)).collect();
        let mut packer = Packer::default();
        packer.known.extend(there.into_iter().flat_map(|entry| entry.pieces));
        for batch in others.chunks(256).filter(|_| !wanted.is_empty()) {
            packer.known.extend(self.entries(batch)?.into_iter().flat_map(|entry| entry.pieces));
        }
        for id in &wanted {
            report::detail(format_args!("Pushing {id}"));
            // The entry goes last, so that no reader finds one whose blobs are not there.
            let body = pack::encode(&packer.pack(store, id, &|path, bytes| self.place.put(path, bytes))?)?;
            let line = format!("{MAGIC} {} {} {}\n", u32::from(Format), key.public(), hex::encode(key.sign(&body)));
            self.place.put(&format!("{ENTRIES}/{id}"), [line.into_bytes(), body].concat())?;
        }
        Ok(wanted.len())
    }
}
