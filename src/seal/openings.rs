//! What the user lets into a sandbox.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, ensure};

use crate::activate::changes::Env;
use crate::common::names::Variable;

/// A host path that a build may see, at the same absolute path.
#[derive(Clone, Debug)]
pub struct Bind {
    pub(super) path: PathBuf,
    pub(super) writable: bool,
}

impl FromStr for Bind {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (typed, writable) = match text.rsplit_once(':') {
            Some((path, "rw")) => (path, true),
            Some((path, "ro")) => (path, false),
            _ => (text, false),
        };
        let real = fs_err::canonicalize(typed)?;
        ensure!(real.parent().is_some(), "binding `/` would leave nothing sandboxed");
        let climbs = Path::new(typed).iter().any(|part| part == "..");
        Ok(Self { path: if climbs { real } else { std::path::absolute(typed)? }, writable })
    }
}

/// A variable that a build may see: `NAME=VALUE`, or `NAME` for the caller's value.
#[derive(Clone, Debug)]
pub struct PassedVariable(Variable, Option<String>);

impl FromStr for PassedVariable {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split_once('=') {
            Some((name, value)) => Self(name.parse()?, Some(value.to_owned())),
            None if std::env::var_os(text).is_none() => Self(text.parse()?, None),
            None => Self(text.parse()?, Some(std::env::var(text)?)),
        })
    }
}

/// What a build gets besides its profile and folder.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Sandbox openings")]
pub struct Openings {
    /// Add the GPU's device nodes and driver libraries
    #[arg(long)]
    pub gpu: bool,
    /// Allow the network, with the host's resolver, certificates and proxy settings
    #[arg(long)]
    pub network: bool,
    /// Show a host path at its own absolute path, read-only unless it ends in `:rw`
    #[arg(long, value_name = "PATH[:rw]")]
    pub bind: Vec<Bind>,
    /// Show this folder above the current one, and start in the current one
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// Pass a variable, or set one
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<PassedVariable>,
}

impl Openings {
    /// Whether the build can see something that no hash covers.
    pub fn admit_host(&self) -> bool {
        self.gpu || self.network || !self.bind.is_empty() || self.root.is_some()
    }

    /// The variables that were declared and have values.
    pub fn declared(&self) -> Env {
        self.env.iter().filter_map(|PassedVariable(name, value)| Some((name.to_string(), value.clone()?))).collect()
    }
}
