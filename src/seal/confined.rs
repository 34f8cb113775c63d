//! The confined view, for machines that deny namespaces: Landlock for files, seccomp for the rest.

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, BitFlags, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use nix::errno::Errno;
use nix::sched::CloneFlags;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::file_check::FileCheck;
use super::supervise::Outcome;
use super::{Job, Purpose, filter, supervise, view};
use crate::activate::changes::Env;
use crate::activate::{FALLBACK, LIBRARIES, embedded, loader};
use crate::common::error::refuse;
use crate::common::files::file_name;
use crate::host::driver::Driver;
use crate::host::{PLACES, libc as host_libc};
use crate::resolve::key::Isolation;
use crate::store::Shelf;

/// The newest Landlock whose rights are handled here. Older kernels get as many as they know.
const NEWEST: ABI = ABI::V9;
/// From this version on, Landlock guards Unix sockets, named and abstract.
const GUARDS_UNIX_SOCKETS: i64 = 9;
/// Links that mean something else to each process.
const STREAMS: [&str; 4] = ["/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"];
const SHARED_MEMORY: &str = "/dev/shm";

/// The kernel's Landlock version.
pub fn abi() -> Result<i64> {
    const GET_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no pointer.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, GET_VERSION) };
    Errno::result(version).context("Landlock, which needs Linux 5.13, is not available")
}

pub fn run(job: &Job) -> Result<Outcome> {
    let store = job.sandbox.activation.store;
    let openings = job.sandbox.openings;
    let mut writable: Vec<PathBuf> = job.writable().collect();
    if let Some(folder) = writable.iter().find(|folder| store.home().starts_with(folder)) {
        refuse!(
            "the store is inside `{}`, where Landlock could not keep the build from changing it", folder.display();
            "build in a subfolder, or move `GPUSTORE_HOME` out of it"
        );
    }
    if let Some(bind) = job.read_only().find(|bind| writable.iter().any(|folder| bind.starts_with(folder))) {
        refuse!(
        "`{}` is inside a folder that the build can write, where Landlock could not keep it read-only", bind.display();
        "move it out of that folder, or leave that `--bind` out"
        );
    }
    writable.extend(["tmp", "home"].map(|name| job.scratch.path().join(name)));
    let embedded = embedded::folder(store)?;
    let driver = job.driver();
    let env = environment(job, &embedded, &driver)?;
    let abi = abi()?;
    supervise::call(CloneFlags::empty(), || {
        nix::sys::prctl::set_child_subreaper(true)?;
        std::env::set_current_dir(job.start_in(job.folder))?;
        let grants = grants(job, &writable, &embedded, &driver);
        let file_check = file_check(job, &writable, &grants)?;
        let mut rules = Some(rules(grants)?);
        let mut command = supervise::command(job, &env)?;
        let mut restrict = move || {
            let status = rules.take().context("the rules were used before")?.restrict_self()?;
            ensure!(status.ruleset != RulesetStatus::NotEnforced, "Landlock is not enforced");
            drop_capabilities()
        };
        // Only the command is restricted: the guard must read its memory, and be out of its reach.
        // SAFETY: the child shares the guard's memory, and so its locks.
        unsafe { command.pre_exec(move || restrict().map_err(|_| io::Error::from_raw_os_error(libc::EPERM))) };
        filter::install(&filter::terminal()?)?;
        filter::install(&filter::rings()?)?;
        if !openings.network {
            filter::install(&filter::network(abi >= GUARDS_UNIX_SOCKETS)?)?;
        }
        file_check.start()?;
        Ok(command)
    })
}

fn environment(job: &Job, embedded: &Path, driver: &Driver) -> Result<Env> {
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    let scratch = job.scratch.path();
    let activation = &job.sandbox.activation;
    let home = scratch.join("home");
    let base = activation.profile_store.path(Shelf::Profiles, activation.summary.base()?);
    let mut env = view::fixed_env(&job.start_in(job.folder), &home, &scratch.join("tmp"), embedded);
    env.extend(job.opened_env(job.certificates().as_deref()));
    // By name, through the loader shim: `LD_PRELOAD` cannot hold a path with a space.
    env.insert("LD_PRELOAD".into(), embedded::SANDBOX.into());

    let driver_folder = scratch.join("driver");
    fs_err::create_dir(&driver_folder)?;
    let programs = driver.programs.iter().map(|file| (file_name(file), file));
    for (name, file) in driver.libraries.iter().map(|(name, file)| (name.clone(), file)).chain(programs) {
        fs_err::os::unix::fs::symlink(file, driver_folder.join(name))?;
    }

    let mut changes = activation.inside(Isolation::Confined, &home.join(".cache"));
    if job.purpose != Purpose::Declared {
        activation.check_build_folders(&mut changes, Some(&Isolation::Confined), embedded);
    }
    changes.paths.entry("PATH".into()).or_default().extend([base.join("bin"), driver_folder.clone()].map(text));
    // The host's copies cannot be read, so the fallbacks move up.
    let fallbacks = changes.paths.remove(FALLBACK).unwrap_or_default();
    let libraries = changes.paths.entry(LIBRARIES.into()).or_default();
    libraries.extend(
        [driver_folder, embedded.into()].map(text).into_iter().chain(fallbacks).chain([text(base.join("lib"))]),
    );
    loader::rank_libraries(&mut changes, embedded);
    changes.set.extend(job.sandbox.openings.declared());
    Ok(changes.over(env))
}

/// Some paths, and what may be done under them.
type Grant = (Vec<PathBuf>, BitFlags<AccessFs>);

fn file_check(job: &Job, writable: &[PathBuf], grants: &[Grant]) -> Result<FileCheck> {
    let activation = &job.sandbox.activation;
    let named = grants.iter().flat_map(|(paths, _)| paths.clone()).chain(STREAMS.map(PathBuf::from));
    let present = named.flat_map(|path| path.canonicalize().into_iter().chain([path])).collect();
    Ok(FileCheck {
        writable: writable.iter().cloned().chain([SHARED_MEMORY.into()]).collect(),
        present,
        etc: activation
            .profile_store
            .path(Shelf::Profiles, activation.summary.base()?)
            .join(view::BASE_ROOT)
            .join("etc"),
    })
}

fn grants(job: &Job, writable: &[PathBuf], embedded: &Path, driver: &Driver) -> Vec<Grant> {
    let store = job.sandbox.activation.profile_store;
    let openings = job.sandbox.openings;
    let mut readable: Vec<PathBuf> =
        job.sandbox.activation.summary.entries().map(|id| store.path(Shelf::Profiles, id)).collect();
    // A build folder may name the files of an earlier release.
    readable.extend([embedded.parent().unwrap_or(embedded).into(), job.scratch.path().join("driver")]);
    readable.extend(host_libc::files().into_iter().chain(PLACES.confined_reads.iter().cloned()));
    readable.extend(openings.bind.iter().map(|bind| bind.path.clone()));
    readable.extend(driver.libraries.values().chain(&driver.programs).cloned());
    readable.extend(PLACES.driver_folders.iter().filter(|_| openings.gpu).cloned());
    readable.extend(PLACES.resolver_files.iter().filter(|_| openings.network).cloned().chain(job.certificates()));

    let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    // Opening `/dev/stdout` opens whatever it leads to anew.
    let stream = |number: u8| {
        let path = PathBuf::from(format!("/proc/self/fd/{number}"));
        path.metadata().is_ok_and(|it| it.is_file() || it.file_type().is_char_device()).then_some(path)
    };
    // Python's locks need shared memory. It cannot be listed, so other programs' files there stay out of sight.
    let shared =
        AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::MakeReg | AccessFs::RemoveFile;
    let nodes = AccessFs::MakeChar | AccessFs::MakeBlock;
    vec![
        (readable, AccessFs::from_read(NEWEST)),
        (writable.to_vec(), AccessFs::from_all(NEWEST) & !nodes),
        (PLACES.plain_devices.clone(), device),
        (driver.devices.clone(), device | AccessFs::ReadDir),
        (stream(0).into_iter().collect(), AccessFs::ReadFile.into()),
        ([1, 2].into_iter().filter_map(stream).collect(), AccessFs::WriteFile | AccessFs::Truncate),
        (vec![SHARED_MEMORY.into()], shared),
        // The driver names its threads by writing to their entries.
        (openings.gpu.then(|| "/proc".into()).into_iter().collect(), AccessFs::WriteFile | AccessFs::Truncate),
    ]
}

fn rules(grants: Vec<Grant>) -> Result<RulesetCreated> {
    let mut rules =
        Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?.create()?;
    for (paths, access) in grants {
        rules = rules.add_rules(path_beneath_rules(paths, access))?;
    }
    Ok(rules)
}

/// Leaves a root caller only the right to write files that others own, as in a container's mounted checkout.
fn drop_capabilities() -> Result<()> {
    let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    let now = capabilities(None)?;
    let fewer = CapabilitySets {
        effective: now.effective & kept,
        permitted: now.permitted & kept,
        inheritable: CapabilitySet::empty(),
    };
    Ok(set_capabilities(None, fewer)?)
}
