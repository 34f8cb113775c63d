//! Runs a command where nothing but its profile exists.
//!
//! A build is *sealed* by namespaces. Where those are denied it is *confined* by Landlock and seccomp,
//! which is weaker: it runs on the host's loader, C library and `/bin/sh`, at host paths.

mod calls;
mod choose;
mod compile_commands;
mod confined;
mod file_check;
mod filter;
mod mounts;
mod openings;
mod process;
mod sealed;
mod supervise;
pub mod view;
mod worktree;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::activate::Activation;
use crate::activate::changes::Env;
use crate::common::error::refuse;
use crate::common::vendors::VENDORS;
use crate::common::{dirs, report};
use crate::host::PLACES;
use crate::host::driver::Driver;
use crate::profile::View;
use crate::resolve::key::Isolation;
use crate::store::scratch::Scratch;
pub use choose::{choose, demanded, probe, remedy, would_seal};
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
    pub isolation: Isolation,
    /// The profile, built for that kind's view.
    pub activation: Activation<'a>,
    /// What it lets in.
    pub openings: &'a Openings,
}

/// Who or what a command is run for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A command that the user typed, in a folder that outlasts it.
    Command,
    /// The same, with a prompt.
    Shell,
    /// A task or recipe, whose result must depend on its key alone. Its folder is new, and it reads no input.
    Declared,
}

/// Where a command that is run in `folder` sees it.
pub fn folder_inside(isolation: Isolation, folder: &Path) -> &Path {
    if isolation == Isolation::Sealed { view::PROJECT.as_ref() } else { folder }
}

impl Sandbox<'_> {
    /// Runs `command` in `folder`, the only place where its writes last, and returns its exit status.
    pub fn run(&self, folder: &Path, command: &[OsString], purpose: Purpose) -> Result<u8> {
        Ok(match self.enter(folder, command, purpose)? {
            Outcome::Ran(status) => status,
            Outcome::NotEntered(message) => {
                report::always(message);
                SANDBOX_FAILED
            }
        })
    }

    /// Like [`Self::run`], but says nothing and returns `None` if the sandbox cannot be made.
    pub fn try_run(&self, folder: &Path, command: &[OsString], purpose: Purpose) -> Result<Option<u8>> {
        Ok(match self.enter(folder, command, purpose)? {
            Outcome::Ran(status) => Some(status),
            Outcome::NotEntered(_) => None,
        })
    }

    fn enter(&self, folder: &Path, command: &[OsString], purpose: Purpose) -> Result<Outcome> {
        let Activation { store, summary, .. } = self.activation;
        if let Some(compiler) = &summary.host_compiler {
            refuse!("a sandbox cannot use the host's {}", compiler.program; "leave `+{}-host` out", compiler.program);
        }
        let here = fs_err::canonicalize(folder)?;
        let folder = &self.openings.root.as_ref().map_or_else(|| Ok(here.clone()), fs_err::canonicalize)?;
        let Ok(start) = here.strip_prefix(folder) else {
            refuse!("`{}` does not hold the current folder", folder.display(); "give `--root` a folder above it, such as `..`");
        };
        ensure!(
            folder.parent().is_some(),
            "a build in `/` would leave nothing sandboxed; change to the project's folder"
        );
        let mut openings = self.openings.clone();
        if purpose != Purpose::Declared {
            openings.bind.extend(worktree::repository(folder).map(|path| Bind { path, writable: false }));
        }
        let sandbox = &Sandbox { openings: &openings, ..*self };
        let scratch = store.scratch()?;
        let job = Job { sandbox, folder, start, scratch: &scratch, command, purpose };
        let is_stored = |path: PathBuf| {
            path.starts_with(store.home()) && !path.starts_with(store.area(crate::store::Area::Scratch))
        };
        ensure!(
            !job.writable().any(is_stored),
            "a build cannot write inside the store at `{}`",
            store.home().display()
        );
        for name in ["tmp", "home"] {
            fs_err::create_dir(scratch.path().join(name))?;
        }
        let outcome = match self.isolation {
            Isolation::Sealed => sealed::run(&job)?,
            Isolation::Confined => confined::run(&job)?,
        };
        if self.isolation == Isolation::Sealed && purpose != Purpose::Declared {
            compile_commands::translate(&job);
        }
        Ok(outcome)
    }
}

/// One run of a command.
struct Job<'a> {
    sandbox: &'a Sandbox<'a>,
    folder: &'a Path,
    /// Where it starts, counted from `folder`.
    start: &'a Path,
    scratch: &'a Scratch,
    command: &'a [OsString],
    purpose: Purpose,
}

impl Job<'_> {
    /// Where it starts, if its folder is seen at `folder`.
    fn start_in(&self, folder: &Path) -> PathBuf {
        folder.components().chain(self.start.components()).collect()
    }

    /// The real host paths that the command may write under.
    fn writable(&self) -> impl Iterator<Item = PathBuf> {
        let binds = self.sandbox.openings.bind.iter().filter(|bind| bind.writable);
        [self.folder.to_owned()].into_iter().chain(binds.filter_map(|bind| bind.path.canonicalize().ok()))
    }

    /// The real paths of the read-only binds.
    fn read_only(&self) -> impl Iterator<Item = PathBuf> {
        let binds = self.sandbox.openings.bind.iter().filter(|bind| !bind.writable);
        binds.filter_map(|bind| bind.path.canonicalize().ok())
    }

    /// What `--gpu` lets in; nothing without it.
    fn driver(&self) -> Driver {
        let Sandbox { isolation, activation, openings } = self.sandbox;
        if !openings.gpu {
            return Driver::default();
        }
        activation.warn_of_old_driver();
        Driver::find(activation.own_driver(View::Inside(*isolation)))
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
            env.extend(VENDORS.device_variables.iter().filter_map(|name| from_host(name)));
        }
        if self.purpose != Purpose::Declared {
            env.insert("CMAKE_EXPORT_COMPILE_COMMANDS".into(), "ON".into());
        }
        if self.purpose == Purpose::Shell {
            let word = self.sandbox.isolation;
            env.insert("PS1".into(), format!(r"({word} {}) \w \$ ", self.sandbox.activation.summary.id.label()));
            env.extend(from_host("TERM"));
        }
        env
    }
}
