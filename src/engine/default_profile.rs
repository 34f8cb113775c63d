//! The profile that the shell hook gives outside any project.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Engine;
use super::target::Target;
use crate::activate::Settings;
use crate::activate::changes::Changes;
use crate::common::dirs;
use crate::common::error::refuse;
use crate::common::files::{read_versioned, remove_tree, write_atomic};
use crate::common::formats::{ConfigFormat, Versioned};
use crate::common::names::Id;
use crate::profile::View;
use crate::spec::Spec;
use crate::spec::arch::Archs;

/// What `gpustore default` chose. The profile itself is named, so that a newer catalog does not take it away.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DefaultProfile {
    format: ConfigFormat,
    /// The spec, as it was typed.
    pub spec: Spec,
    arch: Archs,
    profile: Id,
}

impl Versioned for DefaultProfile {
    type Format = ConfigFormat;
}

impl DefaultProfile {
    pub(super) fn path() -> Option<PathBuf> {
        Some(dirs::config()?.join("default.toml"))
    }

    /// The user's, if there is one.
    pub fn read() -> Result<Option<Self>> {
        Self::path().map_or(Ok(None), |path| read_versioned(&path))
    }

    /// Has the hook give none. The profile stays installed.
    pub fn unset() -> Result<()> {
        Ok(Self::path().map_or(Ok(()), |path| remove_tree(&path))?)
    }
}

impl Engine {
    /// Installs the bare spec of `target`, and makes it the default.
    pub fn set_default(&self, target: &Target) -> Result<()> {
        let spec = target.spec.clone().context("no spec is named")?;
        let path = DefaultProfile::path().context("there is no home folder to keep the choice in")?;
        let ready = self.install(target, View::Host)?;
        let chosen =
            DefaultProfile { format: ConfigFormat::NEWEST, spec, arch: ready.settings.arch, profile: ready.summary.id };
        write_atomic(&path, format!("# Written by `gpustore default`.\n{}", toml::to_string(&chosen)?))
    }

    /// What activating the default profile does, if there is one.
    pub(super) fn default_changes(&self) -> Result<Option<Changes>> {
        let Some(DefaultProfile { spec, arch, profile, .. }) = DefaultProfile::read()? else { return Ok(None) };
        let target = Target { spec: Some(spec.clone()), ..Target::default() };
        let Some(ready) = self.lease_profile(&profile, View::Host, &Settings { arch, ..self.settings(&target)? })?
        else {
            refuse!("the default profile is not installed"; "run `gpustore default '{spec}'` again, or `gpustore default --unset`");
        };
        ready.keep_for_session()?;
        ready.activation().on_host().map(Some)
    }
}
