//! The channel's index, of which only the packages that a problem leads to are parsed.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rattler_conda_types::package::DistArchiveIdentifier;
use rattler_conda_types::{PackageRecord, RepoDataRecord, Shard, ShardedRepodata};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::name_in;
use crate::catalog::source::{Location, Origin, Sha256};
use crate::fetch::Fetcher;
use crate::host::Platform;

/// The only channel.
pub const CHANNEL: &str = "conda-forge";
/// The most that one file of the index may decode to.
const MAX_BYTES: u64 = 2 << 30;
/// How many shards are fetched at once. They are small, so the time goes in waiting.
const CONNECTIONS: usize = 32;

/// Where in `repodata.json` an archive's file name is, and its record.
struct Entry {
    file: Range<usize>,
    record: Range<usize>,
}

/// The index of one of the channel's folders.
enum Part {
    /// Its text, and its entries by package.
    Whole { json: String, by_name: HashMap<String, Vec<Entry>> },
    /// The digest of each package's shard, and the folder that the shards are in.
    Sharded { shards: HashMap<String, Sha256>, folder: String },
}

/// The channel's packages for one platform.
pub struct Index<'a> {
    parts: Vec<Part>,
    fetcher: &'a Fetcher,
}

fn location(path: &str) -> Result<Location> {
    Ok(Location::Origin(Origin::Conda, format!("{CHANNEL}/{path}").parse()?))
}

fn decode(bytes: &[u8]) -> Result<Vec<u8>> {
    // A frame that gives its size is decoded in one step, with no copying.
    if let Ok(Some(size @ ..=MAX_BYTES)) = zstd::zstd_safe::get_frame_content_size(bytes)
        && let Ok(decoded) = zstd::bulk::decompress(bytes, size.try_into()?)
    {
        return Ok(decoded);
    }
    let mut decoded = Vec::new();
    zstd::Decoder::with_buffer(bytes)?.take(MAX_BYTES + 1).read_to_end(&mut decoded)?;
    ensure!(decoded.len() as u64 <= MAX_BYTES, "it is larger than the limit of 2 GiB");
    Ok(decoded)
}

impl Part {
    fn parse(json: Vec<u8>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Repodata<'a> {
            #[serde(default, borrow)]
            packages: HashMap<&'a str, &'a RawValue>,
            #[serde(default, borrow, rename = "packages.conda")]
            conda_packages: HashMap<&'a str, &'a RawValue>,
        }
        let json = String::from_utf8(json)?;
        let Repodata { packages, conda_packages } = serde_json::from_str(&json)?;
        let range = |part: &str| {
            let start = part.as_ptr().addr() - json.as_ptr().addr();
            start..start + part.len()
        };
        let mut by_name = HashMap::<&str, Vec<Entry>>::new();
        for (file, record) in packages.into_iter().chain(conda_packages) {
            // A file is called NAME-VERSION-BUILD.
            let name = file.rsplitn(3, '-').last().unwrap_or_default();
            by_name.entry(name).or_default().push(Entry { file: range(file), record: range(record.get()) });
        }
        let by_name = by_name.into_iter().map(|(name, entries)| (name.to_owned(), entries)).collect();
        Ok(Self::Whole { json, by_name })
    }

    fn fetch(subdir: &str, fetcher: &Fetcher) -> Result<Self> {
        // Servers say in many ways that they have no shards.
        if let Ok(bytes) = fetcher.read_index(&location(&format!("{subdir}/repodata_shards.msgpack.zst"))?) {
            let ShardedRepodata { info, shards } = rmp_serde::from_slice(&decode(&bytes)?)?;
            // Shards at another address would pass a mirror by.
            if !info.shards_base_url.contains(':') && !info.shards_base_url.starts_with('/') {
                let shards = shards.into_iter().map(|(name, digest)| (name, Sha256(digest.into()))).collect();
                return Ok(Self::Sharded { shards, folder: format!("{subdir}/{}", info.shards_base_url) });
            }
        }
        Self::parse(decode(&fetcher.read_index(&location(&format!("{subdir}/repodata.json.zst"))?)?)?)
    }

    fn records(&self, name: &str, fetcher: &Fetcher) -> Result<Vec<(DistArchiveIdentifier, PackageRecord)>> {
        match self {
            Self::Whole { json, by_name } => {
                let parse = |Entry { file, record }: &Entry| {
                    Some((json[file.clone()].parse().ok()?, serde_json::from_str(&json[record.clone()]).ok()?))
                };
                // One odd entry among years of builds must not take the package away.
                Ok(by_name.get(name).into_iter().flatten().filter_map(parse).collect())
            }
            Self::Sharded { shards, folder } => {
                let Some(digest) = shards.get(name) else { return Ok(Vec::new()) };
                let bytes = fetcher.read_index(&location(&format!("{folder}/{digest}.msgpack.zst"))?)?;
                let found = Sha256::from(ring::digest::digest(&ring::digest::SHA256, &bytes));
                ensure!(found == *digest, "its shard does not have the digest that the index gives");
                let Shard { packages, conda_packages, removed, .. } = rmp_serde::from_slice(&decode(&bytes)?)?;
                Ok(packages.into_iter().chain(conda_packages).filter(|(file, _)| !removed.contains(file)).collect())
            }
        }
    }
}

impl<'a> Index<'a> {
    /// Reads the given `repodata.json` files, or with none, the channel's own index.
    pub fn load(files: &[PathBuf], platform: Platform, fetcher: &'a Fetcher) -> Result<Self> {
        let parts: Result<_> = if files.is_empty() {
            [platform.conda(), "noarch"].par_iter().map(|subdir| Part::fetch(subdir, fetcher)).collect()
        } else {
            files.par_iter().map(|file| Part::parse(fs_err::read(file)?)).collect()
        };
        Ok(Self { parts: parts.with_context(|| format!("cannot read the index of {CHANNEL}"))?, fetcher })
    }

    /// The names of its packages.
    pub fn names(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for part in &self.parts {
            match part {
                Part::Whole { by_name, .. } => names.extend(by_name.keys().map(String::as_str)),
                Part::Sharded { shards, .. } => names.extend(shards.keys().map(String::as_str)),
            }
        }
        names
    }

    /// Every build of the package `name`, in an order that depends on nothing else.
    pub fn records(&self, name: &str) -> Result<Vec<RepoDataRecord>> {
        let mut records = Vec::new();
        for part in &self.parts {
            let found =
                part.records(name, self.fetcher).with_context(|| format!("cannot read the index of `{name}`"))?;
            for (identifier, package_record) in found {
                // The solver wants an address, which goes no further than this.
                let url = format!("file:///{CHANNEL}/{}/{identifier}", package_record.subdir).parse()?;
                records.push(RepoDataRecord { package_record, identifier, url, channel: None });
            }
        }
        records.sort_by(|a, b| a.url.cmp(&b.url));
        Ok(records)
    }

    /// Every build of `names` and of all that they may need. A package that `is_leaf` is made to need nothing.
    pub fn closure<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
        is_leaf: impl Fn(&str) -> bool,
    ) -> Result<Vec<RepoDataRecord>> {
        let is_remote = self.parts.iter().any(|part| matches!(part, Part::Sharded { .. }));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(if is_remote { CONNECTIONS } else { 0 }).build()?;
        let mut seen: BTreeSet<String> = names.into_iter().map(str::to_owned).collect();
        let mut open: Vec<String> = seen.iter().cloned().collect();
        let mut all = Vec::new();
        while !open.is_empty() {
            let round: Result<Vec<_>> = pool.install(|| open.par_drain(..).map(|name| self.records(&name)).collect());
            for mut record in round?.into_iter().flatten() {
                let package = &mut record.package_record;
                if is_leaf(package.name.as_normalized()) {
                    package.depends.clear();
                }
                for needed in package.depends.iter().map(|spec| name_in(spec)) {
                    if !seen.contains(needed) {
                        seen.insert(needed.to_owned());
                        open.push(needed.to_owned());
                    }
                }
                all.push(record);
            }
        }
        Ok(all)
    }
}
