//! Keeps a confined build from changing modes, owners, times and attributes outside its own folders.
//!
//! Landlock does not cover those calls, so seccomp refers them to the guard. The guard checks the
//! path and lets the call go on. That stops mistakes, but not a program that races the check.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::filter;

/// How a call names its file.
#[derive(Clone, Copy)]
enum Naming {
    /// A path, whose last link is followed.
    Path,
    /// A path, whose last link is not.
    Link,
    /// An open file.
    Open,
    /// A folder and a path, with flags in this argument, if any.
    At(Option<usize>),
}

const CALLS: &[(i64, Naming)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Naming::Link),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Naming::At(None)),
    (libc::SYS_truncate, Naming::Path),
    (libc::SYS_fchmod, Naming::Open),
    (libc::SYS_fchmodat, Naming::At(None)),
    (libc::SYS_fchown, Naming::Open),
    (libc::SYS_fchownat, Naming::At(Some(4))),
    (libc::SYS_utimensat, Naming::At(Some(3))),
    (libc::SYS_setxattr, Naming::Path),
    (libc::SYS_lsetxattr, Naming::Link),
    (libc::SYS_fsetxattr, Naming::Open),
    (libc::SYS_removexattr, Naming::Path),
    (libc::SYS_lremovexattr, Naming::Link),
    (libc::SYS_fremovexattr, Naming::Open),
    // fchmodat2, setxattrat, removexattrat and file_setattr, which have one number everywhere.
    (452, Naming::At(Some(3))),
    (463, Naming::At(Some(2))),
    (466, Naming::At(Some(2))),
    (469, Naming::At(Some(4))),
];

nix::ioctl_readwrite!(receive, b'!', 0, libc::seccomp_notif);
nix::ioctl_readwrite!(send, b'!', 1, libc::seccomp_notif_resp);

pub struct MetadataCheck {
    listener: OwnedFd,
    writable: Vec<PathBuf>,
}

impl AsFd for MetadataCheck {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl MetadataCheck {
    /// From here on, this process must make none of these calls itself: it would wait for its own answer.
    pub fn install(writable: Vec<PathBuf>) -> Result<Self> {
        Ok(Self { listener: filter::refer(CALLS.iter().map(|(call, _)| *call))?, writable })
    }

    /// Answers one waiting call. Either step fails only if the caller has gone.
    pub fn answer(&self) {
        // SAFETY: the kernel wants this structure zeroed, and fills it in.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: `call` is the structure that this request takes.
        if unsafe { receive(self.listener.as_raw_fd(), &raw mut call) }.is_err() {
            return;
        }
        let allowed = match target(&call) {
            // A pipe or socket has a name that is no path.
            Ok(path) => !path.is_absolute() || self.writable.iter().any(|folder| path.starts_with(folder)),
            // The kernel will give the proper error.
            Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        };
        let (error, flags) =
            if allowed { (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32) } else { (-libc::EACCES, 0) };
        let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags };
        // SAFETY: `answer` is the structure that this request takes.
        let _ = unsafe { send(self.listener.as_raw_fd(), &raw mut answer) };
    }
}

/// The real path of the file that `call` is about.
fn target(call: &libc::seccomp_notif) -> io::Result<PathBuf> {
    let process = PathBuf::from(format!("/proc/{}", call.pid));
    let arguments = call.data.args;
    let (_, naming) =
        CALLS.iter().find(|(number, _)| *number == i64::from(call.data.nr)).ok_or(ErrorKind::Unsupported)?;
    let (descriptor, address, follow) = match *naming {
        Naming::Path => (libc::AT_FDCWD, arguments[0], true),
        Naming::Link => (libc::AT_FDCWD, arguments[0], false),
        Naming::Open => (arguments[0] as i32, 0, true),
        Naming::At(flags) => (
            arguments[0] as i32,
            arguments[1],
            flags.is_none_or(|at| arguments[at] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0),
        ),
    };
    let start = process.join(if descriptor == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{descriptor}") });
    let mut bytes = [0; libc::PATH_MAX as usize];
    if address != 0 {
        // A short read is fine: the string ends before the unmapped page.
        let _length = std::fs::File::open(process.join("mem"))?.read_at(&mut bytes, address)?;
    }
    let named = Path::new(OsStr::from_bytes(bytes.split(|byte| *byte == 0).next().unwrap_or_default()));
    if named.as_os_str().is_empty() {
        return start.read_link();
    }
    // These would otherwise mean the guard.
    let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
    let path =
        own.into_iter().find_map(|(alias, folder)| Some(process.join(folder).join(named.strip_prefix(alias).ok()?)));
    let path = path.unwrap_or_else(|| start.join(named));
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name))
            if !follow
                && !named.as_os_str().as_bytes().ends_with(b"/")
                && !named.as_os_str().as_bytes().ends_with(b"/.") =>
        {
            Ok(folder.canonicalize()?.join(name))
        }
        _ => path.canonicalize(),
    }
}
