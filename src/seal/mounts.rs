//! Builds a new root file system and moves into it.

use std::cell::RefCell;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::statvfs::{FsFlags, statvfs};
use procfs::FromRead;
use procfs::process::MountInfos;

const NONE: Option<&str> = None;

/// A root being assembled. Its methods take paths as they will be seen inside.
pub struct NewRoot {
    at: PathBuf,
    /// The last folder that was made or checked. Neighbours come together, so most paths need no look.
    last: RefCell<PathBuf>,
}

impl NewRoot {
    /// Starts an empty root over the folder `at`, in a mount namespace that is already our own.
    pub fn new(at: &Path) -> Result<Self> {
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).context("cannot make mounts private")?;
        mount(Some("tmpfs"), at, Some("tmpfs"), MsFlags::MS_NOSUID, Some("mode=755"))
            .context("cannot mount a tmpfs")?;
        Ok(Self { at: at.into(), last: RefCell::new(at.into()) })
    }

    /// Where `inside` is for now, with the folders above it made.
    fn place(&self, inside: impl AsRef<Path>) -> Result<PathBuf> {
        let inside = inside.as_ref();
        let mut place = self.at.clone();
        let mut last = self.last.borrow_mut();
        for part in inside.iter().filter(|part| *part != "/") {
            if !last.starts_with(&place) {
                match place.symlink_metadata() {
                    // Until the move, an absolute link would lead into the host.
                    Ok(it) => ensure!(it.is_dir(), "`{}` is inside the sandbox's own files", inside.display()),
                    Err(_) => fs_err::create_dir(&place)?,
                }
                last.clone_from(&place);
            }
            place.push(part);
        }
        Ok(place)
    }

    /// Makes an empty folder.
    pub fn folder(&self, inside: &str) -> Result<()> {
        self.mount_point(inside.as_ref(), true).map(drop)
    }

    fn mount_point(&self, inside: &Path, is_folder: bool) -> Result<PathBuf> {
        let place = self.place(inside)?;
        // The mount will hide what is below it.
        self.last.replace(place.parent().unwrap_or(&self.at).into());
        let made = if is_folder { fs_err::create_dir(&place) } else { File::create_new(&place).map(drop) };
        if let Err(error) = made {
            let is_link = place.symlink_metadata().map_err(|_| error)?.is_symlink();
            ensure!(!is_link, "`{}` is one of the sandbox's own files", inside.display());
        }
        Ok(place)
    }

    /// Adds a link, unless the name is taken.
    pub fn link(&self, inside: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
        match fs_err::os::unix::fs::symlink(target, self.place(inside)?) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
            other => Ok(other?),
        }
    }

    /// Adds a file.
    pub fn write(&self, inside: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
        Ok(std::io::Write::write_all(&mut File::create_new(self.place(inside)?)?, bytes)?)
    }

    /// Mounts a new file system of the type `kind`.
    pub fn fresh(&self, inside: impl AsRef<Path>, kind: &str, flags: MsFlags, options: &str) -> Result<()> {
        let place = self.mount_point(inside.as_ref(), true)?;
        mount(Some(kind), &place, Some(kind), flags | MsFlags::MS_NOSUID, Some(options))
            .with_context(|| format!("cannot mount `{kind}`"))
    }

    /// Shows `host`, writable, and returns where.
    pub fn bind(&self, host: impl AsRef<Path>, inside: impl AsRef<Path>) -> Result<PathBuf> {
        let host = host.as_ref();
        let place = self.mount_point(inside.as_ref(), host.is_dir())?;
        mount(Some(host), &place, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)
            .with_context(|| format!("cannot bind `{}`", host.display()))?;
        Ok(place)
    }

    /// Shows `host`, which has no mounts below it, read-only.
    pub fn bind_read_only(&self, host: impl AsRef<Path>, inside: impl AsRef<Path>) -> Result<()> {
        make_read_only(&self.bind(host, inside)?)
    }

    /// Shows `host` and every mount below it, read-only.
    pub fn bind_tree_read_only(&self, host: &Path, inside: &Path) -> Result<()> {
        let top = self.bind(host, inside)?;
        let table: MountInfos = FromRead::from_file("/proc/self/mountinfo")?;
        // The kernel escapes these characters, and the parser leaves them so.
        let unescape = |path: &str| {
            PathBuf::from(
                path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\"),
            )
        };
        let points = table.iter().map(|mount| unescape(&mount.mount_point.to_string_lossy()));
        // What cannot be reached cannot be written either.
        points
            .filter(|point| point.starts_with(&top) && *point != top && point.exists())
            .try_for_each(|point| make_read_only(&point))?;
        make_read_only(&top)
    }

    /// Makes a path that is already inside read-only, if it exists.
    pub fn protect(&self, inside: &str) -> Result<()> {
        let place = self.place(inside)?;
        if place.exists() { self.bind_read_only(place, inside) } else { Ok(()) }
    }

    /// Makes this the root, read-only but for its mounts, and lets go of the host's.
    pub fn enter(self) -> Result<()> {
        std::env::set_current_dir(&self.at)?;
        nix::unistd::pivot_root(".", ".").context("cannot change the root")?;
        umount2(".", MntFlags::MNT_DETACH).context("cannot detach the host's root")?;
        make_read_only(Path::new("/"))
    }
}

/// The kernel refuses a remount that would drop a flag set by the host, so those are repeated.
fn make_read_only(point: &Path) -> Result<()> {
    let set = statvfs(point)?.flags();
    let locked = [(FsFlags::ST_NODEV, MsFlags::MS_NODEV), (FsFlags::ST_NOEXEC, MsFlags::MS_NOEXEC)];
    let kept: MsFlags = locked.into_iter().filter(|(flag, _)| set.contains(*flag)).map(|(_, flag)| flag).collect();
    // With no atime flag given, a remount keeps the old ones.
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | kept;
    mount(NONE, point, NONE, flags, NONE).with_context(|| format!("cannot make `{}` read-only", point.display()))
}
