//! Turns a profile into environment variables, and puts them over the user's.

pub mod changes;
pub mod embedded;
mod idle_shim;
pub mod loader;
pub mod shell;
pub mod syntax;
mod toolchain;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::catalog::manifest::Role;
use crate::common::error::refuse;
use crate::common::names::Variable;
use crate::common::{fill, is_default, report};
use crate::host::jobs::Jobs;
use crate::host::{driver, find_program, libc as host_libc};
use crate::profile::View;
use crate::profile::summary::{HostCompiler, Summary};
use crate::resolve::key::Isolation;
use crate::spec::arch::Archs;
use crate::spec::version::Version;
use crate::store::{Area, Store};
use changes::{Changes, Env};

/// The active profile's folder.
pub const PROFILE: &str = "GPUSTORE_PROFILE";
/// Its name, for prompts.
pub const NAME: &str = "GPUSTORE_NAME";
/// Libraries that rank above the host's.
pub const LIBRARIES: &str = "GPUSTORE_LIBRARY_PATH";
/// Libraries that serve where the host has none.
pub const FALLBACK: &str = "GPUSTORE_FALLBACK_PATH";
/// Where a slim profile's stubs are.
pub const SLIM_STUBS: &str = "GPUSTORE_SLIM_STUBS";
/// These change how long a build takes, not what it makes. The first two get defaults that fit the machine.
pub const JOB_COUNTS: [&str; 4] = ["MAX_JOBS", "NVCC_THREADS", "CMAKE_BUILD_PARALLEL_LEVEL", "CARGO_BUILD_JOBS"];
/// What the user adds to a profile. None of it changes the profile's files or hash.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The GPUs to build for.
    pub arch: Archs,
    /// Further variables.
    pub env: BTreeMap<Variable, String>,
    /// Whether the spec names a sysroot, and so asks for portable output over the host too.
    pub names_sysroot: bool,
}

/// The C library that the compiler builds against.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Libc {
    /// The host's, with its other headers and libraries.
    Host,
    /// That of the profile's sysroot.
    Pinned,
}

/// Which GPU and driver an activation is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gpu {
    /// This machine's.
    Here,
    /// Any, as for a modulefile that other machines load.
    Unknown,
}

/// A built profile in one view.
#[derive(Clone, Copy)]
pub struct Activation<'a> {
    /// The user's store, for shims, caches and scratch space.
    pub store: &'a Store,
    /// The store that holds the profile: the user's, or the site's.
    pub profile_store: &'a Store,
    /// The profile.
    pub summary: &'a Summary,
    /// The user's additions.
    pub settings: &'a Settings,
}

impl Activation<'_> {
    /// The changes that put the profile over this machine.
    pub fn on_host(&self) -> Result<Changes> {
        let changes = self.over_any_host(&self.store.writable_area(Area::Caches).join(&self.summary.id), Gpu::Here)?;
        if let Some(compiler) = &self.summary.host_compiler {
            check_host_compiler(compiler)?;
        }
        self.warn_of_old_driver();
        Ok(changes)
    }

    /// The changes that put the profile over a host like this one. Tools keep their caches in `cache`.
    pub fn over_any_host(&self, cache: &Path, gpu: Gpu) -> Result<Changes> {
        let libc = self.libc_over_host();
        let mut changes = self.common(View::Host, libc, cache);
        if gpu == Gpu::Unknown || !driver::has_gpu() {
            // With a GPU to look at, build systems choose for it.
            self.default_archs(&mut changes);
        }
        if let Some(folder) = self.own_driver(View::Host).filter(|_| gpu == Gpu::Here) {
            changes.paths.entry(LIBRARIES.into()).or_default().push(folder.to_string_lossy().into_owned());
        }
        if self.has_toolchain() {
            let embedded = embedded::folder(self.store)?;
            loader::rank_libraries(&mut changes, &embedded);
            self.check_build_folders(
                &mut changes,
                if libc == Libc::Host { None } else { Some(&"portable") },
                &embedded,
            );
        }
        Ok(changes)
    }

    /// The changes inside a sandbox, where nothing may depend on the machine.
    pub fn inside(&self, isolation: Isolation, cache: &Path) -> Changes {
        let mut changes = self.common(View::Inside(isolation), Libc::Pinned, cache);
        changes.paths.remove(loader::IF_NEWER);
        self.default_archs(&mut changes);
        changes
    }

    fn libc_over_host(&self) -> Libc {
        let has_choice = !is_default(&self.summary.variables.with_host_libc);
        if !has_choice || (!self.settings.names_sysroot && host_libc::can_be_built_against()) {
            return Libc::Host;
        }
        let has_compiler = self.summary.prefix(Role::Compiler).is_some();
        if let Some(sysroot) =
            self.summary.member(Role::Sysroot).filter(|_| has_compiler && !self.settings.names_sysroot)
        {
            report::notice(format_args!(
                "note: this machine has no libc headers, so the compiler uses the pinned glibc {} and sees none of the machine's libraries",
                sysroot.version
            ));
        }
        Libc::Pinned
    }

    /// The changes that every view has.
    fn common(&self, view: View, libc: Libc, cache: &Path) -> Changes {
        let Self { summary, settings, .. } = self;
        let shelf = view.location(self.profile_store);
        let variables = &summary.variables;
        let variant = if libc == Libc::Host { &variables.with_host_libc } else { &variables.with_sysroot };
        let place = |text: &String| {
            fill(text, |name| match name {
                "shelf" => Some(shelf.clone()),
                "cache" => Some(cache.to_string_lossy().into_owned()),
                _ => None,
            })
        };
        let placed = |values: &BTreeMap<Variable, String>| -> Env {
            values.iter().map(|(name, value)| (name.to_string(), place(value))).collect()
        };
        let mut changes = Changes {
            clear: variables.clear.iter().map(Variable::to_string).collect(),
            defaults: placed(&variables.defaults),
            flags: placed(&variables.flags),
            set: placed(&variables.env).into_iter().chain(placed(&variant.env)).collect(),
            evict_toolkits: summary.prefix(Role::Toolkit).is_some(),
            ..Changes::default()
        };
        for (name, entries) in variant.paths.iter().chain(&variables.paths) {
            changes.paths.entry(name.to_string()).or_default().extend(entries.iter().map(place));
        }
        // make and setuptools split these at spaces, so a store with a space in its path gets plain names.
        for name in ["CC", "CXX"].into_iter().filter(|_| shelf.contains(char::is_whitespace)) {
            changes.set.entry(name.into()).and_modify(|path| *path = crate::common::files::file_name(Path::new(path)));
        }
        self.add_commands(&mut changes, &shelf);
        changes
            .set
            .extend([(PROFILE.into(), format!("{shelf}/{}", summary.id)), (NAME.into(), summary.id.label().into())]);
        if let Some(toolkit) = summary.prefix(Role::Toolkit) {
            let Jobs { processes, threads } = Jobs::here();
            changes
                .defaults
                .extend(JOB_COUNTS.map(String::from).into_iter().zip([processes, threads].map(|it| it.to_string())));
            changes.set.extend(summary.slim.then(|| (SLIM_STUBS.into(), format!("{shelf}/{}/lib/stubs", toolkit.id))));
        }
        changes.set.extend(self.spelled(&settings.arch));
        changes.set.extend(settings.env.iter().map(|(name, value)| (name.to_string(), value.clone())));
        changes
    }

    fn add_commands(&self, changes: &mut Changes, shelf: &str) {
        let mut folders = Vec::new();
        for prefix in &self.summary.prefixes {
            let Some(folder) = prefix.commands.as_ref().map(|id| format!("{shelf}/{id}/bin")) else { continue };
            if !prefix.yields_to.is_empty() {
                changes.yielding.insert(folder.clone(), prefix.yields_to.iter().map(Variable::to_string).collect());
            }
            folders.push(folder);
        }
        if folders.is_empty() {
            folders.push(format!("{shelf}/{}/bin", self.summary.id));
        }
        changes.paths.entry("PATH".into()).or_default().extend(folders);
    }

    fn default_archs(&self, changes: &mut Changes) {
        if self.settings.arch.is_empty() {
            changes.defaults.extend(self.spelled(&self.summary.variables.default_archs));
        }
    }

    /// `archs`, for each variable whose reader knows some of them.
    fn spelled(&self, archs: &Archs) -> Env {
        let variables = &self.summary.variables;
        let mut env = Env::new();
        for (name, style) in &variables.arch_env {
            let known = variables.known_archs.get(name).map_or_else(|| archs.clone(), |known| archs.nearest_in(known));
            if !known.is_empty() {
                env.insert(name.to_string(), known.spell(*style));
            }
        }
        env
    }

    /// The folder of the profile's own driver libraries, if they are newer than the host's.
    pub fn own_driver(&self, view: View) -> Option<PathBuf> {
        let prefix = self.summary.prefix(Role::Driver)?;
        let own = self.summary.member(Role::Driver)?;
        (running_driver()? < own.version).then(|| self.profile_store.path(view.shelf(), &prefix.id).join("lib"))
    }

    /// Says in one line if the host's driver cannot run the profile's programs.
    pub fn warn_of_old_driver(&self) {
        let (Some(needs), Some(running)) = (&self.summary.driver, running_driver()) else { return };
        if running < needs.floor {
            let name = self.summary.id.label();
            let floor = &needs.floor;
            report::warn(format_args!(
                "driver {running} cannot run what {name} builds; that needs {floor} or later (see `gpustore doctor`)"
            ));
        }
    }
}

/// The version of the running NVIDIA driver.
pub fn running_driver() -> Option<Version> {
    driver::nvidia_version()?.parse().ok()
}

fn check_host_compiler(HostCompiler { program, accepted }: &HostCompiler) -> Result<()> {
    let path = changes::undo(&changes::current()).remove("PATH").unwrap_or_default();
    let Some(file) = find_program(program, path) else {
        refuse!("this machine has no `{program}` on `PATH`"; "leave `+{program}-host` out, and the profile brings one");
    };
    let output = Command::new(&file).args(["-dumpfullversion", "-dumpversion"]).output()?;
    let version: Version = String::from_utf8_lossy(&output.stdout)
        .trim()
        .parse()
        .with_context(|| format!("`{}` gave no version", file.display()))?;
    if let Some(accepted) = accepted.as_ref().filter(|accepted| !accepted.contains(&version)) {
        refuse!(
            "`{}` is version {version}, and this toolkit needs {program} {accepted}", file.display();
            "leave `+{program}-host` out, and the profile brings one that fits"
        );
    }
    Ok(())
}
