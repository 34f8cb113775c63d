//! Pins NVIDIA's redistributable archives from a `redistrib_<version>.json`.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::Draft;
use crate::catalog::Catalog;
use crate::catalog::source::{Location, Origin, Sha256, Source};
use crate::common::names::Name;
use crate::fetch::Fetcher;
use crate::host::Platform;
use crate::spec::version::Version;

#[derive(Deserialize)]
struct Archive {
    relative_path: String,
    sha256: Sha256,
    size: String,
}

/// A draft for each platform and CUDA variant in the release's index, which is fetched unless given.
pub fn pin(
    catalog: &Catalog,
    name: &Name,
    version: &Version,
    index: Option<Location>,
    fetcher: &Fetcher,
) -> Result<Vec<Draft>> {
    let start = |platform| Draft::new(catalog, name, version.clone(), Origin::Nvidia, platform);
    let product = start(Platform::HOST)?.rule.and_then(|rule| rule.import.product);
    let product = product.with_context(|| format!("no manifest says which NVIDIA product `{name}` is"))?;
    let at = |path: &str| anyhow::Ok(Location::Origin(Origin::Nvidia, format!("{product}/redist/{path}").parse()?));
    let index = index.map_or_else(|| at(&format!("redistrib_{version}.json")), Ok)?;
    let index: Value =
        serde_json::from_slice(&fetcher.read_index(&index)?).with_context(|| format!("cannot read `{index}`"))?;

    let mut drafts = Vec::new();
    for platform in [Platform::X86_64, Platform::Aarch64] {
        let archives = start(platform)?.archives();
        let key = format!("linux-{}", platform.nvidia());
        // A library comes in a variant for each CUDA major. CUDA itself has variants only for its driver parts.
        let variants = archives.iter().filter_map(|archive| index[archive][&key].as_object()).flat_map(|it| it.keys());
        let majors: std::collections::BTreeSet<&str> =
            variants.filter_map(|it| it.strip_prefix("cuda")).filter(|_| &**name != "cuda").collect();
        for major in majors.iter().copied().map(Some).chain(majors.is_empty().then_some(None)) {
            let mut draft = start(platform)?;
            for archive in &archives {
                let entry = major.map_or(&index[archive][&key], |major| &index[archive][&key][format!("cuda{major}")]);
                if entry.get("relative_path").is_some() {
                    let Archive { relative_path, sha256, size } =
                        Archive::deserialize(entry).with_context(|| format!("cannot read `{archive}`"))?;
                    let version = index[archive]["version"].as_str().map(str::to_owned);
                    let source = Source {
                        version,
                        from: at(&relative_path)?,
                        size: Some(size.parse()?),
                        sha256,
                        ranges: Vec::new(),
                    };
                    draft.release.sources.insert(archive.parse()?, source);
                }
            }
            if let Some(major) = major {
                draft.release.fits.requires.insert("cuda".parse()?, major.parse()?);
            }
            drafts.extend((!draft.release.sources.is_empty()).then_some(draft));
        }
    }
    anyhow::ensure!(!drafts.is_empty(), "the index has none of the archives of {name}");
    Ok(drafts)
}
