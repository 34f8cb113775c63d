//! From origins to addresses: mirrors, and the defaults that this machine's own tools use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use url::Url;

use crate::catalog::source::{Location, Origin};
use crate::common::config::OneOrMany;
use crate::common::dirs;
use crate::common::error::{Hint, refuse};
use crate::common::files::read_text;

const NVIDIA: &str = "https://developer.download.nvidia.com/compute";
const PYPI: &str = "pypi";
const AMD: &str = "https://repo.radeon.com";

/// Reads a base: an http, https or file URL, or an absolute path.
pub fn parse_base(text: &str) -> Result<Url> {
    let text = text.trim();
    let url =
        Url::from_directory_path(text).or_else(|()| Url::parse(text)).context("it is not a URL or an absolute path")?;
    ensure!(["http", "https", "file"].contains(&url.scheme()), "it must start with `https://`, `http://` or `file://`");
    // A path may hold `..`, which only parsing takes out.
    Ok(Url::parse(url.as_str())?)
}

/// `base` with the parts of `path` appended and escaped.
pub fn join(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    if let Ok(mut parts) = url.path_segments_mut() {
        parts.pop_if_empty().extend(path.split('/').filter(|part| !part.is_empty()));
    }
    url
}

/// A source of Python wheels.
pub enum Wheels {
    /// A folder of them, or a web page that links to them.
    Folder(Url),
    /// A package index; with no address, the installer's default.
    Index(Option<Url>),
}

/// The addresses to try for each source.
pub struct Bases {
    /// `GPUSTORE_MIRROR`, which overrides all else.
    only: Option<Url>,
    configured: BTreeMap<Origin, Vec<Url>>,
    python: Option<Url>,
    /// What relative files count from.
    project: PathBuf,
}

impl Bases {
    /// Combines `[mirrors]` tables, whose bases are tried in the order given.
    pub fn new<'a>(mirrors: impl IntoIterator<Item = (&'a String, &'a OneOrMany)>, project: &Path) -> Result<Self> {
        let mut configured = BTreeMap::<Origin, Vec<Url>>::new();
        let mut python = None;
        for (name, bases) in mirrors {
            if name.eq_ignore_ascii_case(PYPI) {
                if let Some(base) = bases.as_slice().first() {
                    python.get_or_insert(parse_base(base).context("cannot use the mirror of `pypi`")?);
                }
                continue;
            }
            let Some(origin) = Origin::named(&name.to_lowercase()) else {
                refuse!("`[mirrors]` names the unknown origin `{name}`"; "the origins are conda, nvidia, amd, debian and pypi");
            };
            for base in bases.as_slice() {
                let url = parse_base(base).with_context(|| format!("cannot use a mirror of `{name}`"))?;
                configured.entry(origin).or_default().push(url);
            }
        }
        let only = match dirs::from_env("GPUSTORE_MIRROR") {
            Some(base) => Some(parse_base(&base.to_string_lossy()).context("cannot use `GPUSTORE_MIRROR`")?),
            None => None,
        };
        Ok(Self { only, configured, python, project: project.into() })
    }

    /// Where `location` may be had, best first.
    pub fn urls(&self, location: &Location) -> Result<Vec<Url>> {
        Ok(match (location, &self.only) {
            (Location::File(path) | Location::Folder(path), _) => {
                let path = std::path::absolute(self.project.join(path))?;
                vec![Url::from_file_path(path).ok().context("the path is not absolute")?]
            }
            (Location::Origin(origin, path), Some(mirror)) => vec![join(mirror, &format!("{}/{path}", origin.name()))],
            (Location::Url(url), Some(mirror)) => {
                let mut mirrored = join(mirror, &format!("url/{}", url.host_str().unwrap_or_default()));
                mirrored.set_path(&format!("{}{}", mirrored.path(), url.path()));
                vec![mirrored]
            }
            (Location::Url(url), None) => vec![url.clone()],
            (Location::Origin(origin, path), None) => {
                let bases = self.configured.get(origin).cloned().map_or_else(|| defaults(*origin), Ok)?;
                bases.iter().map(|base| join(base, path)).collect()
            }
        })
    }

    /// Every base that is named, or that an origin has by default.
    pub fn all(&self) -> Vec<Url> {
        let mut bases: Vec<Url> = self.only.iter().chain(self.configured.values().flatten()).cloned().collect();
        if self.only.is_none() {
            bases.extend(Origin::ALL.into_iter().filter_map(|origin| defaults(origin).ok()).flatten());
        }
        bases
    }

    /// Where Python wheels may be had.
    pub fn wheels(&self) -> Result<Wheels> {
        if let Some(mirror) = &self.only {
            return Ok(Wheels::Folder(join(mirror, &format!("{PYPI}/"))));
        }
        if let Some(index) = &self.python {
            return Ok(Wheels::Index(Some(index.clone())));
        }
        match ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"].into_iter().find_map(dirs::from_env) {
            Some(index) => {
                Ok(Wheels::Index(Some(parse_base(&index.to_string_lossy()).context("cannot use the Python index")?)))
            }
            None => Ok(Wheels::Index(None)),
        }
    }

    /// What to check when a download fails.
    pub fn advice(&self) -> &'static str {
        if self.only.is_some() {
            "check that `GPUSTORE_MIRROR` is up and holds this file, or unset it"
        } else {
            "check the network and proxy settings, or name a mirror in `GPUSTORE_MIRROR` or `[mirrors]`"
        }
    }
}

fn defaults(origin: Origin) -> Result<Vec<Url>> {
    Ok(match origin {
        Origin::Nvidia => vec![NVIDIA.parse()?],
        Origin::Amd => vec![AMD.parse()?],
        Origin::Conda => vec![conda_alias()?],
        Origin::Debian => {
            let archives = super::apt::debian_archives(Path::new("/etc/apt"))?;
            if archives.is_empty() {
                refuse!(
                    "this machine's apt sources name no Debian archive";
                    "set `debian` under `[mirrors]` in `~/.config/gpustore/config.toml`, or set `GPUSTORE_MIRROR`"
                );
            }
            archives
        }
    })
}

fn conda_alias() -> Result<Url> {
    #[derive(Deserialize)]
    struct Condarc {
        channel_alias: Option<String>,
    }
    if let Some(alias) = ["CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS"].into_iter().find_map(dirs::from_env) {
        return parse_base(&alias.to_string_lossy()).context("cannot use the conda channel alias");
    }
    let home = std::env::home_dir().unwrap_or_default();
    let own = [".mambarc", ".condarc", ".conda/.condarc", ".config/conda/.condarc"].map(|name| home.join(name));
    for path in dirs::from_env("CONDARC").into_iter().chain(own).chain(["/etc/conda/.condarc".into()]) {
        let condarc: Option<Condarc> = serde_yaml_ng::from_str(&read_text(&path)?.unwrap_or_default())
            .with_context(|| format!("cannot read `{}`", path.display()))
            .hint("mend it, or set `conda` under `[mirrors]`")?;
        if let Some(alias) = condarc.and_then(|condarc| condarc.channel_alias) {
            return parse_base(&alias).with_context(|| format!("cannot use `channel_alias` in `{}`", path.display()));
        }
    }
    Ok(rattler_conda_types::ChannelConfig::default_with_root_dir(home).channel_alias)
}
