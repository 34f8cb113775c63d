//! The arguments that several commands take.

use anyhow::Result;

use crate::common::names::Name;
use crate::engine::target::{Overrides, Target};
use crate::engine::{Engine, Policy};
use crate::spec::Spec;
use crate::spec::arch::Archs;
use crate::spec::version::Version;

/// Flags that every command takes.
#[derive(Clone, Copy, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Flags {
    /// Use nothing but the store and local files
    #[arg(long, global = true)]
    pub offline: bool,
    /// Fail if the lock is missing or stale [default when CI is set]
    #[arg(long, global = true)]
    pub locked: bool,
    /// Print only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Print every request and object
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

impl Flags {
    pub fn policy(self) -> Policy {
        Policy { offline: self.offline, locked: self.locked }
    }
}

/// Options that narrow or change a request.
#[derive(Clone, Default, clap::Args)]
pub struct Options {
    /// The GPUs to build for, as in `8.0,9.0+PTX`, `h100` or `gfx90a`
    #[arg(long, value_name = "LIST", value_parser = parse::<Archs>)]
    arch: Option<Archs>,
    /// Leave out the large run-time libraries; keep what compiling and linking need
    #[arg(long)]
    slim: bool,
    /// The oldest NVIDIA driver that must run the result
    #[arg(long, value_name = "VERSION", value_parser = parse::<Version>)]
    driver: Option<Version>,
}

/// Lets clap show an error's causes and hint.
pub fn parse<T: std::str::FromStr<Err = anyhow::Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error| crate::common::error::one_line(&error))
}

impl Options {
    pub fn overrides(&self) -> Overrides {
        Overrides { arch: self.arch.clone(), slim: self.slim, driver: self.driver.clone() }
    }
}

/// Which profile a command is about.
#[derive(Clone, Default, clap::Args)]
pub struct TargetArgs {
    /// Packages, as in `cuda-11.8+cudnn-8` [default: the nearest gpustore.toml]
    #[arg(value_parser = parse::<Spec>)]
    pub spec: Option<Spec>,
    /// The project's profile to use
    #[arg(short, long, value_name = "NAME", conflicts_with = "spec")]
    pub profile: Option<Name>,
    #[command(flatten)]
    pub options: Options,
}

impl TargetArgs {
    /// The target, and the engine for a command about it.
    pub fn open(&self, flags: Flags) -> Result<(Engine, Target)> {
        let target =
            Target { spec: self.spec.clone(), profile: self.profile.clone(), overrides: self.options.overrides() };
        Ok((Engine::open(flags.policy(), &target)?, target))
    }
}
