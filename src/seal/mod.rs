//! Runs a command where nothing but its profile exists.
//!
//! A build is *sealed* by namespaces. Where those are denied it is *confined* by Landlock and seccomp,
//! which is weaker: it runs on the host's loader, C library and `/bin/sh`, at host paths.

mod confined;
mod filter;
mod kind;
mod metadata;
mod mounts;
mod openings;
pub mod recipe;
mod sealed;
mod supervise;
pub mod task;
pub mod view;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::activate::Activation;
use crate::activate::changes::Env;
use crate::common::error::refuse;
use crate::common::{dirs, report};
use crate::host::PLACES;
use crate::host::driver::Driver;
use crate::store::scratch::Scratch;
pub use kind::{Kind, remedy};
pub use openings::{Bind, Openings};
use supervise::{Outcome, SANDBOX_FAILED};

const USER: &str = "builder";
const HOST_NAME: &str = "gpustore";

/// The command that runs a declared script. Further words become its arguments.
pub fn bash(script: &str) -> Vec<OsString> {
    ["bash", "-e", "-o", "pipefail", "-c", script, "bash"].map(OsString::from).into()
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
        Ok(match self.enter(folder, command, interactive)? {
            Outcome::Ran(status) => status,
            Outcome::NotEntered(message) => {
                report::always(message);
                SANDBOX_FAILED
            }
        })
    }

    /// Like [`Self::run`], but says nothing and returns `None` if the sandbox cannot be made.
    pub fn try_run(&self, folder: &Path, command: &[OsString], interactive: bool) -> Result<Option<u8>> {
        Ok(match self.enter(folder, command, interactive)? {
            Outcome::Ran(status) => Some(status),
            Outcome::NotEntered(_) => None,
        })
    }

    fn enter(&self, folder: &Path, command: &[OsString], interactive: bool) -> Result<Outcome> {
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
        match self.kind {
            Kind::Namespaces => sealed::run(&job),
            Kind::Landlock => confined::run(&job),
        }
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
