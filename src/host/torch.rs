//! The PyTorch of the user's Python environment, read from its files and never imported.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::common::dirs;
use crate::common::files::{children, file_name, read_text};

/// An installed PyTorch.
#[derive(Debug, Serialize)]
pub struct Torch {
    /// The `site-packages` that holds it.
    pub site_packages: PathBuf,
    /// Its version, such as `2.5.1+cu124`.
    pub version: String,
    /// The CUDA that it was built for.
    pub cuda: Option<String>,
    /// The HIP that it was built for, whose third field is a build number.
    pub hip: Option<String>,
    /// The version of the cuDNN wheel beside it.
    pub cudnn: Option<String>,
}

impl Torch {
    /// Looks in the active virtual environment, then in `.venv` here and in `project`, then in the active conda environment.
    ///
    /// conda comes last because many shells activate its `base` unasked.
    pub fn find(project: Option<&Path>) -> Result<Option<Self>> {
        let local = [Path::new(".")].into_iter().chain(project).map(|folder| folder.join(".venv"));
        let environments = dirs::from_env("VIRTUAL_ENV").into_iter().chain(local).chain(dirs::from_env("CONDA_PREFIX"));
        let libraries =
            environments.flat_map(|root| ["lib", "lib64"].map(|name| children(&root.join(name)).unwrap_or_default()));
        let pythons = libraries.flatten().filter(|folder| file_name(folder).starts_with("python"));
        for folder in pythons {
            if let Some(torch) = Self::read(&folder.join("site-packages"))? {
                return Ok(Some(torch));
            }
        }
        Ok(None)
    }

    fn read(site_packages: &Path) -> Result<Option<Self>> {
        let Some(text) = read_text(&site_packages.join("torch/version.py"))? else { return Ok(None) };
        // Lines look like `cuda = '11.7'` or `hip: Optional[str] = None`.
        let value = |wanted: &str| {
            let assignments = text.lines().filter_map(|line| line.split_once('='));
            let mut values = assignments.filter(|(name, _)| name.split(':').next().map(str::trim) == Some(wanted));
            Some(values.next()?.1.split(['\'', '"']).nth(1)?.to_owned())
        };
        let cudnn = children(site_packages)?.iter().find_map(|path| {
            Some(
                file_name(path)
                    .strip_prefix("nvidia_cudnn_cu")?
                    .strip_suffix(".dist-info")?
                    .split_once('-')?
                    .1
                    .to_owned(),
            )
        });
        let site_packages = std::path::absolute(site_packages)?;
        let cuda = value("cuda");
        let hip = value("hip");
        Ok(value("__version__").map(|version| Self { site_packages, version, cuda, hip, cudnn }))
    }

    /// The folders of the libraries that importing it loads.
    pub fn library_folders(&self) -> Vec<PathBuf> {
        let wheels = children(&self.site_packages.join("nvidia")).unwrap_or_default();
        [self.site_packages.join("torch")].into_iter().chain(wheels).map(|folder| folder.join("lib")).collect()
    }

    /// Its toolkit's package and release, as in `("cuda", "12.4")`; `None` for a build without GPU support.
    pub fn toolkit(&self) -> Option<(&'static str, String)> {
        let (name, version) = self.cuda.as_ref().map(|it| ("cuda", it)).or(self.hip.as_ref().map(|it| ("rocm", it)))?;
        Some((name, version.split('.').take(2).collect::<Vec<_>>().join(".")))
    }
}
