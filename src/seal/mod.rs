//! Runs a command where nothing but its profile exists.
//!
//! A build is *sealed* by namespaces. Where those are denied it is *confined* by Landlock and seccomp,
//! which is weaker: it runs on the host's loader, C library and `/bin/sh`, at host paths.

mod confined;
mod filter;
mod metadata;
mod mounts;
pub mod recipe;
mod sealed;
mod supervise;
pub mod task;
pub mod view;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::activate::Activation;
use crate::activate::changes::Env;
use crate::common::error::{one_line, refuse};
use crate::common::names::Variable;
use crate::common::{dirs, report};
use crate::host::PLACES;
use crate::host::driver::Driver;
use crate::host::jobs::memory_kills;
use crate::profile::View;
use crate::store::scratch::Scratch;

const USER: &str = "builder";
const HOST_NAME: &str = "gpustore";

/// How a build is kept from the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Sealed.
    Namespaces,
    /// Confined.
    Landlock,
}

impl Kind {
    /// Whether this kind works here, and if not why not.
    pub fn probe(self) -> Result<()> {
        match self {
            Self::Namespaces => sealed::probe(),
            Self::Landlock => confined::abi().map(drop),
        }
    }

    /// The kind that `GPUSTORE_SANDBOX` names, or else the best that works here.
    pub fn choose() -> Result<Self> {
        let forced = dirs::from_env("GPUSTORE_SANDBOX").map(|name| name.to_string_lossy().trim().to_lowercase());
        let (kinds, why): (&[Self], _) = match forced.as_deref() {
            None => (&[Self::Namespaces, Self::Landlock], "user namespaces are denied here"),
            Some("namespaces") => (&[Self::Namespaces], ""),
            Some("landlock") => (&[Self::Landlock], "`GPUSTORE_SANDBOX` asks for Landlock"),
            Some(other) => {
                refuse!("`GPUSTORE_SANDBOX` is `{other}`"; "set it to `namespaces` or `landlock`, or unset it")
            }
        };
        let mut reasons = Vec::new();
        for kind in kinds {
            match kind.probe() {
                Ok(()) if *kind == Self::Landlock => {
                    report::always(format_args!(
                        "note: this build is confined, not sealed ({why}); it runs on the host's libc, at host paths"
                    ));
                    return Ok(*kind);
                }
                Ok(()) => return Ok(*kind),
                Err(error) => reasons.push(one_line(&error)),
            }
        }
        refuse!("cannot sandbox the build: {}", reasons.join(", and "); "{}", remedy());
    }

    /// Where a command that is run in `folder` sees it.
    fn folder_inside(self, folder: &Path) -> &Path {
        if self == Self::Namespaces { view::PROJECT.as_ref() } else { folder }
    }

    /// The view of the profile that it runs in.
    pub fn view(self) -> View {
        match self {
            Self::Namespaces => View::Sealed,
            Self::Landlock => View::Confined,
        }
    }
}

/// The command that runs a declared script. Further words become its arguments.
pub fn bash(script: &str) -> Vec<OsString> {
    ["bash", "-e", "-o", "pipefail", "-c", script, "bash"].map(OsString::from).into()
}

/// The one line that would let this machine seal builds.
pub fn remedy() -> String {
    let settings = [
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("user.max_user_namespaces", "0", "15000"),
    ];
    let is = |name: &str, value| {
        std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).is_ok_and(|it| it.trim() == value)
    };
    match settings.into_iter().find(|(name, denying, _)| is(name, *denying)) {
        Some((name, _, allowing)) => format!("an administrator can allow user namespaces with `sysctl -w {name}={allowing}`"),
        None => "start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`".into(),
    }
}

/// A host path that a build may see, at the same absolute path.
#[derive(Clone, Debug)]
pub struct Bind {
    path: PathBuf,
    writable: bool,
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
pub struct Declared(Variable, Option<String>);

impl FromStr for Declared {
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
    /// Pass a variable, or set one
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<Declared>,
}

impl Openings {
    /// Whether the build can see something that no hash covers.
    pub fn admit_host(&self) -> bool {
        self.gpu || self.network || !self.bind.is_empty()
    }

    /// The variables that were declared and have values.
    pub fn declared(&self) -> Env {
        self.env.iter().filter_map(|Declared(name, value)| Some((name.to_string(), value.clone()?))).collect()
    }
}

/// A profile made ready to run commands in.
pub struct Sandbox<'a> {
    /// How it is kept from the host.
    pub kind: Kind,
    /// The profile, built for that kind's view.
    pub activation: Activation<'a>,
    /// What it lets in.
    pub openings: &'a Openings,
}

impl Sandbox<'_> {
    /// Runs `command` in `folder`, the only place where its writes last, and returns its exit status.
    pub fn run(&self, folder: &Path, command: &[OsString], interactive: bool) -> Result<u8> {
        let Activation { store, summary, .. } = self.activation;
        if let Some(compiler) = &summary.host_compiler {
            refuse!("a sandbox cannot use the host's {}", compiler.program; "leave `+{}-host` out", compiler.program);
        }
        ensure!(
            folder.parent().is_some(),
            "a build in `/` would leave nothing sandboxed; change to the project's folder"
        );
        let scratch = store.scratch()?;
        let job =
            Job { sandbox: self, folder: &fs_err::canonicalize(folder)?, scratch: &scratch, command, interactive };
        let in_store = job
            .writable()
            .find(|path| path.starts_with(store.home()) && !path.starts_with(store.area(crate::store::Area::Scratch)));
        ensure!(in_store.is_none(), "a build cannot write inside the store at `{}`", store.home().display());
        for name in ["tmp", "home"] {
            fs_err::create_dir(scratch.path().join(name))?;
        }
        let kills = memory_kills();
        let status = match self.kind {
            Kind::Namespaces => sealed::run(&job),
            Kind::Landlock => confined::run(&job),
        }?;
        if status != 0 && memory_kills() > kills {
            report::warn("the kernel killed a process for want of memory; try fewer jobs, as in `--env MAX_JOBS=1`");
        }
        Ok(status)
    }
}

/// One run of a command.
struct Job<'a> {
    sandbox: &'a Sandbox<'a>,
    folder: &'a Path,
    scratch: &'a Scratch,
    command: &'a [OsString],
    interactive: bool,
}

impl Job<'_> {
    /// The real host paths that the command may write under.
    fn writable(&self) -> impl Iterator<Item = PathBuf> {
        let binds = self.sandbox.openings.bind.iter().filter(|bind| bind.writable);
        [self.folder.to_owned()].into_iter().chain(binds.filter_map(|bind| bind.path.canonicalize().ok()))
    }

    /// What `--gpu` lets in; nothing without it.
    fn driver(&self) -> Driver {
        let Sandbox { kind, activation, openings } = self.sandbox;
        if !openings.gpu {
            return Driver::default();
        }
        activation.warn_of_old_driver();
        Driver::find(activation.own_driver(kind.view()))
    }

    /// The host's bundle of trusted certificates, if the network is open.
    fn certificates(&self) -> Option<PathBuf> {
        let bundles = dirs::from_env("SSL_CERT_FILE").into_iter().chain(PLACES.certificates.iter().cloned());
        bundles.into_iter().find(|path| self.sandbox.openings.network && path.is_file())
    }

    /// The variables that its openings and terminal bring. `certificates` is a path as the command sees it.
    fn opened_env(&self, certificates: Option<&Path>) -> Env {
        let mut env = Env::new();
        let from_host = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
        if self.sandbox.openings.network {
            env.extend(PLACES.proxy_variables.iter().filter_map(|name| from_host(name)));
        }
        if let Some(bundle) = certificates {
            env.extend(
                PLACES.certificate_variables.iter().map(|name| (name.clone(), bundle.to_string_lossy().into_owned())),
            );
        }
        if self.sandbox.openings.gpu {
            // A scheduler's choice of GPUs must hold inside too.
            env.extend(
                ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]
                    .into_iter()
                    .filter_map(from_host),
            );
        }
        if self.interactive {
            let word = if self.sandbox.kind == Kind::Namespaces { "sealed" } else { "confined" };
            env.insert("PS1".into(), format!(r"({word} {}) \w \$ ", self.sandbox.activation.summary.id.label()));
            env.extend(from_host("TERM"));
        }
        env
    }
}
