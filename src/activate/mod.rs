//! Turns a profile into environment variables, and puts them over the user's.

pub mod changes;
pub mod embedded;
pub mod shell;
pub mod syntax;
mod toolchain;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::catalog::manifest::Role;
use crate::common::error::refuse;
use crate::common::names::{Id, Variable};
use crate::common::{fill, report};
use crate::host::jobs::Jobs;
use crate::host::{driver, find_program};
use crate::profile::View;
use crate::profile::summary::{HostCompiler, Summary};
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
/// Room for ordinary libraries' thread-local storage; `embedded/shims/restart.rs` says why, and handles the rest.
const TLS_TUNABLE: &str = "glibc.rtld.optional_static_tls=4096";

/// What the user adds to a profile. None of it changes the profile's files or hash.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The GPUs to build for.
    pub arch: Archs,
    /// Further variables.
    pub env: BTreeMap<Variable, String>,
}

/// A built profile in one view.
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
    /// The changes that put the profile over the host.
    pub fn on_host(&self) -> Result<Changes> {
        let mut changes =
            self.at_host_paths(View::Host, &self.store.writable_area(Area::Caches).join(&self.summary.id))?;
        if let Some(compiler) = &self.summary.host_compiler {
            check_host_compiler(compiler)?;
        }
        if let Some(folder) = self.own_driver(View::Host) {
            changes.paths.entry(LIBRARIES.into()).or_default().push(folder.to_string_lossy().into_owned());
        }
        self.warn_of_old_driver();
        Ok(changes)
    }

    /// The changes for a view that runs on the host's loader.
    pub fn at_host_paths(&self, view: View, cache: &Path) -> Result<Changes> {
        let mut changes = self.common(view, cache);
        if self.has_toolchain() {
            let embedded = embedded::folder(self.store)?;
            use_loader_shim(&mut changes, &embedded);
            self.check_build_folders(&mut changes, View::Host, &embedded);
        }
        Ok(changes)
    }

    /// The changes that every view has. Tools keep their caches in `cache`.
    pub fn common(&self, view: View, cache: &Path) -> Changes {
        let Self { summary, settings, .. } = self;
        let shelf = view.location(self.profile_store);
        let variables = &summary.variables;
        let place = |text: &str| {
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
            paths: variables
                .paths
                .iter()
                .map(|(name, entries)| (name.to_string(), entries.iter().map(|it| place(it)).collect()))
                .collect(),
            flags: placed(&variables.flags),
            set: placed(&variables.env),
            evict_toolkits: summary.prefix(Role::Toolkit).is_some(),
        };
        // make and setuptools split these at spaces, so a store with a space in its path gets plain names.
        for name in ["CC", "CXX"].into_iter().filter(|_| shelf.contains(char::is_whitespace)) {
            changes.set.entry(name.into()).and_modify(|path| *path = crate::common::files::file_name(Path::new(path)));
        }

        let profile = format!("{shelf}/{}", summary.id);
        let mut commands: Vec<&Id> = summary.prefixes.iter().filter_map(|prefix| prefix.commands.as_ref()).collect();
        if commands.is_empty() {
            commands.push(&summary.id);
        }
        changes.paths.entry("PATH".into()).or_default().extend(commands.iter().map(|id| format!("{shelf}/{id}/bin")));
        changes.set.extend([(PROFILE.into(), profile), (NAME.into(), summary.id.label().into())]);
        if let Some(toolkit) = summary.prefix(Role::Toolkit) {
            let Jobs { processes, threads } = Jobs::here();
            changes
                .defaults
                .extend(JOB_COUNTS.map(String::from).into_iter().zip([processes, threads].map(|it| it.to_string())));
            changes.set.extend(summary.slim.then(|| (SLIM_STUBS.into(), format!("{shelf}/{}/lib/stubs", toolkit.id))));
        }

        let spelled = |archs: &Archs| -> Env {
            variables.arch_env.iter().map(|(name, style)| (name.to_string(), archs.spell(*style))).collect()
        };
        if !settings.arch.is_empty() {
            changes.set.extend(spelled(&settings.arch));
        } else if !variables.default_archs.is_empty() && (view != View::Host || !driver::has_gpu()) {
            // With a GPU to look at, build systems choose for it. A sandboxed build must not depend on that.
            changes.defaults.extend(spelled(&variables.default_archs));
        }
        changes.set.extend(settings.env.iter().map(|(name, value)| (name.to_string(), value.clone())));
        changes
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
            let (name, floor) = (self.summary.id.label(), &needs.floor);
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

/// Has the loader consult its shim in the folder `hooks`.
pub fn use_loader_shim(changes: &mut Changes, embedded: &Path) {
    changes.paths.insert("LD_AUDIT".into(), vec![embedded.join(embedded::LOADER).to_string_lossy().into_owned()]);
    changes.paths.insert("GLIBC_TUNABLES".into(), vec![TLS_TUNABLE.into()]);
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
