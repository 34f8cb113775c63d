//! The system calls that the file check is asked about, and the files that they name.

use std::ffi::OsStr;
use std::io::{self, IoSliceMut};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

/// How a call names its file.
#[derive(Clone, Copy)]
pub enum Naming {
    /// A path, whose last link is followed.
    Path,
    /// A path, whose last link is not.
    Link,
    /// An open file.
    Open,
    /// A folder and a path, with flags in this argument, if any.
    At(Option<usize>),
}

/// Those that change a mode, an owner, a time or an attribute.
pub const CHANGING: &[(i64, Naming)] = &[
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

/// Those that open or run a file.
pub const OPENING: &[(i64, Naming)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Naming::Path),
    (libc::SYS_openat, Naming::At(None)),
    (libc::SYS_execve, Naming::Path),
];

/// Those that only ask about one.
pub const ASKING: &[(i64, Naming)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, Naming::Link),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, Naming::Path),
    (libc::SYS_newfstatat, Naming::At(Some(3))),
    (libc::SYS_statx, Naming::At(Some(2))),
    (libc::SYS_faccessat, Naming::At(None)),
    (libc::SYS_faccessat2, Naming::At(Some(3))),
];

/// The file that a waiting call names.
pub struct Named {
    /// The caller's folder in `/proc`.
    process: PathBuf,
    /// The folder or file that `path` counts from.
    descriptor: i32,
    /// As the caller wrote it.
    pub path: PathBuf,
    /// Whether a link at its end is followed.
    follow: bool,
}

impl Named {
    /// What `call` names, if it is one of `calls`.
    pub fn by(call: &libc::seccomp_notif, calls: &[(i64, Naming)]) -> Option<io::Result<Self>> {
        let (_, naming) = calls.iter().find(|(number, _)| *number == i64::from(call.data.nr))?;
        let arguments = call.data.args;
        let (descriptor, address) = match naming {
            Naming::Path | Naming::Link => (libc::AT_FDCWD, arguments[0]),
            Naming::Open => (arguments[0] as i32, 0),
            Naming::At(_) => (arguments[0] as i32, arguments[1]),
        };
        let follow = match *naming {
            Naming::Link => false,
            Naming::At(Some(flags)) => arguments[flags] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
            _ => true,
        };
        let process = PathBuf::from(format!("/proc/{}", call.pid));
        Some(read_path(call.pid, address).map(|path| Self { process, descriptor, path, follow }))
    }

    /// The real path of the file.
    pub fn real(&self) -> io::Result<PathBuf> {
        let Self { process, descriptor, path: named, follow } = self;
        let start = process.join(if *descriptor == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{descriptor}") });
        if named.as_os_str().is_empty() {
            return start.read_link();
        }
        // These would otherwise mean the guard.
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
        let path = own
            .into_iter()
            .find_map(|(alias, folder)| Some(process.join(folder).join(named.strip_prefix(alias).ok()?)));
        let path = path.unwrap_or_else(|| start.join(named));
        let text = named.as_os_str().as_bytes();
        match path.parent().zip(path.file_name()) {
            Some((folder, name)) if !follow && !text.ends_with(b"/") && !text.ends_with(b"/.") => {
                Ok(folder.canonicalize()?.join(name))
            }
            _ => path.canonicalize(),
        }
    }
}

fn read_path(process: u32, address: u64) -> io::Result<PathBuf> {
    const PAGE: usize = 4096;
    let mut bytes = [0; PAGE];
    if address != 0 {
        // In two parts, since the string may end just before a page that is not mapped.
        let base = address as usize;
        let first = PAGE - base % PAGE;
        let parts =
            [RemoteIoVec { base, len: first }, RemoteIoVec { base: base.wrapping_add(first), len: PAGE - first }];
        process_vm_readv(Pid::from_raw(process.cast_signed()), &mut [IoSliceMut::new(&mut bytes)], &parts)?;
    }
    Ok(Path::new(OsStr::from_bytes(bytes.split(|byte| *byte == 0).next().unwrap_or_default())).to_owned())
}
