//! The sealed view: new namespaces, and a root that holds only the profile and the project.

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::mount::MsFlags;
use nix::sched::CloneFlags;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{Gid, Uid};

use super::mounts::NewRoot;
use super::supervise::Outcome;
use super::view::{self, EMBEDDED, HOME, ID, Links, PROJECT};
use super::{HOST_NAME, Job, filter, process, supervise};
use crate::activate::changes::Env;
use crate::activate::embedded;
use crate::common::error::refuse;
use crate::common::files::file_name;
use crate::host::PLACES;
use crate::profile::SEALED_ROOT;
use crate::store::Shelf;

const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";
const PROCESSORS: &str = "/sys/devices/system/cpu";
const DRIVER_PROGRAMS: &str = "/run/driver/bin";
/// All but the network's, which is made later, if at all.
const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWUSER
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWPID)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWUTS);

/// Becomes `ID` in the user namespace just made, as the caller was `owner` outside.
fn map_identity((user, group): (Uid, Gid)) -> std::io::Result<()> {
    fs_err::write("/proc/self/setgroups", "deny")?;
    fs_err::write("/proc/self/uid_map", format!("{ID} {user} 1"))?;
    fs_err::write("/proc/self/gid_map", format!("{ID} {group} 1"))
}

fn owner() -> (Uid, Gid) {
    (Uid::effective(), Gid::effective())
}

/// Goes as far as real mounts: Ubuntu lets a namespace be made and then denies its use, and containers mask `/proc`.
pub fn probe() -> Result<()> {
    let owner = owner();
    let attempt = || {
        let mount_proc = || {
            nix::mount::mount(
                Some("proc"),
                "/proc",
                Some("proc"),
                MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC,
                None::<&str>,
            )
        };
        let result = map_identity(owner).map_err(|_| Errno::EPERM).and_then(|()| mount_proc());
        result.map_or_else(|errno| u8::try_from(errno as i32).unwrap_or(1), |()| 0)
    };
    // Clusters often allow every namespace but the network's.
    let namespaces = NAMESPACES | CloneFlags::CLONE_NEWNET;
    // Copying this process's memory would cost more than the rest.
    // SAFETY: the child makes a few system calls while this thread waits. It allocates as this thread would.
    let child = unsafe { process::start(namespaces | process::BORROW_MEMORY, attempt) };
    match process::finish(child.context("namespaces cannot be made")?)? {
        0 => Ok(()),
        code => bail!("namespaces cannot be used: {}", Errno::from_raw(code.into())),
    }
}

pub fn run(job: &Job) -> Result<Outcome> {
    check_binds(job)?;
    let owner = owner();
    let embedded = &embedded::folder(job.sandbox.activation.store)?;
    supervise::call(NAMESPACES, || {
        map_identity(owner)?;
        // Otherwise the command could read the caller's variables in `/proc/1/environ`.
        nix::sys::prctl::set_dumpable(false)?;
        let (to_builder, links) = std::sync::mpsc::channel();
        // Threads share their root, but each has its own network and filters: the command gets this one's.
        let env = std::thread::scope(|scope| {
            let builder = std::thread::Builder::new().spawn_scoped(scope, move || enter_root(job, embedded, &links));
            let builder = builder.context("cannot start a thread")?;
            let env = environment(job);
            // The host's files go away once the builder has this. If it has failed, `join` says why.
            let _ = to_builder.send(view::links(&job.sandbox.activation, &env));
            nix::unistd::sethostname(HOST_NAME)?;
            if !job.sandbox.openings.network {
                leave_network().context("cannot make a network namespace")?;
            }
            filter::install(&filter::terminal()?)?;
            builder.join().expect("building the root does not panic").map(|()| env)
        })?;
        // Its capabilities go at `exec`, since its id is not 0.
        supervise::command(job, &env)
    })
}

/// Fails if a bind would cover the sandbox's own programs or C library.
fn check_binds(job: &Job) -> Result<()> {
    for bind in &job.sandbox.openings.bind {
        if ["/usr/bin", "/usr/lib64", "/lib64", "/bin", SEALED_ROOT]
            .iter()
            .any(|own| Path::new(own).starts_with(&bind.path))
        {
            refuse!(
            "binding `{}` would hide the sandbox's own programs and C library", bind.path.display();
            "bind only the folder that the build needs, such as `/usr/share/NAME`, or use `gpustore run` to build over the host"
            );
        }
    }
    Ok(())
}

/// Builds the root and moves into the project there.
fn enter_root(job: &Job, embedded: &Path, links: &Receiver<Result<Links>>) -> Result<()> {
    // Any folder serves that is sure to be there, and that nothing is bound from.
    let root = NewRoot::new(&job.sandbox.activation.profile_store.shelf(Shelf::Objects))?;
    add_system(&root, job)?;
    add_closure(&root, job, embedded)?;
    links.recv()??.iter().try_for_each(|(path, target)| root.link(path, target))?;
    add_host_paths(&root, job)?;
    root.enter()?;
    Ok(std::env::set_current_dir(job.start_in(PROJECT.as_ref()))?)
}

/// Moves this thread into a network that has only loopback.
fn leave_network() -> nix::Result<()> {
    nix::sched::unshare(CloneFlags::CLONE_NEWNET)?;
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: an `ifreq` of zeros is valid, and outlives the call that reads it.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| libc::c_char::from_ne_bytes([byte])));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        Errno::result(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)).map(drop)
    }
}

fn environment(job: &Job) -> Env {
    let mut env = view::environment(&job.sandbox.activation, job.purpose);
    env.insert("PWD".into(), job.start_in(PROJECT.as_ref()).to_string_lossy().into_owned());
    env.extend(job.opened_env(job.certificates().map(|_| Path::new(CERTIFICATES))));
    if job.sandbox.openings.gpu {
        env.entry("PATH".into()).or_default().extend([":", DRIVER_PROGRAMS]);
    }
    env.extend(job.sandbox.openings.declared());
    env
}

/// `/proc`, `/dev`, `/etc`, `/tmp` and the home folder, and the driver and network settings if asked for.
fn add_system(root: &NewRoot, job: &Job) -> Result<()> {
    root.fresh("/proc", "proc", MsFlags::MS_NODEV | MsFlags::MS_NOEXEC, "")?;
    // The host's root user could write these even from a user namespace.
    ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"]
        .into_iter()
        .try_for_each(|path| root.protect(path))?;
    for device in PLACES.plain_devices.iter().filter(|device| device.exists()) {
        root.bind(device, device)?;
    }
    // hwloc, and so MPI and OpenMP, learn the processor's layout here.
    if !job.sandbox.openings.gpu && Path::new(PROCESSORS).exists() {
        root.bind_read_only(PROCESSORS, PROCESSORS)?;
        // UCX complains if it cannot list the network's devices.
        root.folder("/sys/class/net")?;
    }
    root.fresh("/dev/pts", "devpts", MsFlags::MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620")?;
    root.fresh("/dev/shm", "tmpfs", MsFlags::MS_NODEV, "mode=1777")?;
    root.link("/dev/ptmx", "pts/ptmx")?;
    for (name, target) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
        root.link(format!("/dev/{name}"), format!("/proc/self/fd{target}"))?;
    }
    root.bind(job.scratch.path().join("tmp"), "/tmp")?;
    root.bind(job.scratch.path().join("home"), HOME)?;
    view::accounts().iter().try_for_each(|(path, text)| root.write(path, text.as_bytes()))?;

    let mut hosts = format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost\n").into_bytes();
    for path in PLACES.resolver_files.iter().filter(|path| job.sandbox.openings.network && path.is_file()) {
        let bytes = fs_err::read(path)?;
        if path.ends_with("hosts") { hosts.extend(bytes) } else { root.write(path, &bytes)? }
    }
    root.write("/etc/hosts", &hosts)?;
    if let Some(bundle) = job.certificates() {
        root.bind_read_only(bundle, CERTIFICATES)?;
    }

    if job.sandbox.openings.gpu {
        let driver = job.driver();
        driver.libraries.iter().try_for_each(|(name, file)| root.bind_read_only(file, format!("/lib64/{name}")))?;
        driver
            .programs
            .iter()
            .try_for_each(|file| root.bind_read_only(file, format!("{DRIVER_PROGRAMS}/{}", file_name(file))))?;
        driver.devices.iter().try_for_each(|device| root.bind(device, device).map(drop))?;
        PLACES
            .driver_folders
            .iter()
            .filter(|folder| folder.exists())
            .try_for_each(|folder| root.bind_tree_read_only(folder, folder))?;
    }
    Ok(())
}

/// The closure and the shims, under `/gpustore`.
fn add_closure(root: &NewRoot, job: &Job, embedded: &Path) -> Result<()> {
    let activation = &job.sandbox.activation;
    for id in activation.summary.entries() {
        root.bind_read_only(activation.profile_store.path(Shelf::SealedProfiles, id), Path::new(SEALED_ROOT).join(id))?;
    }
    root.bind_read_only(embedded, EMBEDDED)
}

/// The project and the user's binds. Wherever the store lies inside one, it is covered.
fn add_host_paths(root: &NewRoot, job: &Job) -> Result<()> {
    let mut paths = vec![(job.folder.to_owned(), PathBuf::from(PROJECT), true)];
    for bind in &job.sandbox.openings.bind {
        let host = fs_err::canonicalize(&bind.path)?;
        // The project shows it a second time, where it must be no more writable.
        if let Ok(within) = host.strip_prefix(job.folder) {
            paths.push((host.clone(), Path::new(PROJECT).join(within), bind.writable));
        }
        paths.push((host, bind.path.clone(), bind.writable));
    }
    // An outer path mounted later would hide an inner one.
    paths.sort_by(|(_, one, _), (_, other, _)| one.cmp(other));
    for (host, inside, writable) in paths {
        if writable { root.bind(&host, &inside).map(drop) } else { root.bind_tree_read_only(&host, &inside) }?;
        if let Ok(store) = job.sandbox.activation.store.home().strip_prefix(&host) {
            root.fresh(inside.join(store), "tmpfs", MsFlags::MS_RDONLY, "")?;
        }
    }
    Ok(())
}
