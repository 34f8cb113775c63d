//! Does for a confined build what Landlock cannot, in a thread of the guard that seccomp refers calls to.
//!
//! It keeps modes, owners, times and attributes outside the build's folders from changing. That stops mistakes, but
//! not a program that races the check. And it makes what Landlock would deny look absent, as it is in a seal, since
//! few programs expect a file that exists and cannot be read. There Landlock still has the last word.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use super::calls::{ASKING, CHANGING, Named, OPENING};
use super::filter;

nix::ioctl_readwrite!(receive, b'!', 0, libc::seccomp_notif);
nix::ioctl_readwrite!(send, b'!', 1, libc::seccomp_notif_resp);
nix::ioctl_write_ptr!(add_descriptor, b'!', 3, libc::seccomp_notif_addfd);

nix::ioctl_write_int!(set_flags, b'!', 4);

/// Has a call and its answer pass on one processor, which is several times as fast.
const WAKE_AT_ONCE: libc::c_ulong = 1;

/// What a build may touch.
pub struct FileCheck {
    /// The real paths that it may change.
    pub writable: Vec<PathBuf>,
    /// The paths that it may use at all, both as named and as they really are.
    pub present: HashSet<PathBuf>,
    /// The folder whose files it gets in place of the host's `/etc`.
    pub etc: PathBuf,
}

enum Verdict {
    GoOn,
    Fail(i32),
    Open(PathBuf),
}

impl FileCheck {
    /// Watches this thread and all that it starts from here on, for as long as this process lives.
    pub fn start(self) -> Result<()> {
        let (to_checker, listeners) = std::sync::mpsc::channel::<OwnedFd>();
        // It is started first, so that its own calls are not referred to it.
        std::thread::Builder::new().spawn(move || {
            if let Ok(listener) = listeners.recv() {
                // SAFETY: this request takes a number. Before Linux 6.6 it fails, and answers are only slower.
                let _ = unsafe { set_flags(listener.as_raw_fd(), WAKE_AT_ONCE) };
                loop {
                    self.answer(&listener);
                }
            }
        })?;
        Ok(to_checker.send(filter::refer([CHANGING, OPENING, ASKING].concat().into_iter().map(|(call, _)| call))?)?)
    }

    /// Answers one call. Each step fails only if the caller has gone.
    fn answer(&self, listener: &OwnedFd) {
        // SAFETY: the kernel wants this structure zeroed, and fills it in.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: `call` is the structure that this request takes.
        if unsafe { receive(listener.as_raw_fd(), &raw mut call) }.is_err() {
            return;
        }
        let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
        match self.judge(&call) {
            Verdict::GoOn => answer.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Verdict::Fail(errno) => answer.error = -errno,
            Verdict::Open(path) => match open_for(listener, call.id, &path) {
                Ok(descriptor) => answer.val = descriptor.into(),
                Err(_) => answer.error = -libc::ENOENT,
            },
        }
        // SAFETY: `answer` is the structure that this request takes.
        let _ = unsafe { send(listener.as_raw_fd(), &raw mut answer) };
    }

    fn judge(&self, call: &libc::seccomp_notif) -> Verdict {
        if let Some(named) = Named::by(call, CHANGING) {
            return if self.may_change(named) { Verdict::GoOn } else { Verdict::Fail(libc::EACCES) };
        }
        match (Named::by(call, OPENING), Named::by(call, ASKING)) {
            (Some(Ok(named)), _) => self.judge_use(&named, !is_only_a_handle(call)),
            (_, Some(Ok(named))) => self.judge_use(&named, false),
            (Some(Err(_)), _) | (_, Some(Err(_))) => Verdict::GoOn,
            // It was made under another ABI's number.
            (None, None) => Verdict::Fail(libc::ENOSYS),
        }
    }

    fn may_change(&self, named: io::Result<Named>) -> bool {
        match named.and_then(|named| named.real()) {
            // A pipe or socket has a name that is no path.
            Ok(path) => !path.is_absolute() || self.writable.iter().any(|folder| path.starts_with(folder)),
            // The kernel will give the proper error.
            Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }

    fn is_present(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.present.contains(folder))
    }

    fn judge_use(&self, named: &Named, opens: bool) -> Verdict {
        // Nearly every call is settled by its text.
        let path = &named.path;
        let climbs = path.components().any(|part| part == Component::ParentDir);
        if (!climbs && path.is_relative()) || self.is_present(&without_climbs(path)) {
            return Verdict::GoOn;
        }
        if let Some(own) = path.strip_prefix("/etc").ok().filter(|_| !climbs).map(|name| self.etc.join(name))
            && own.is_file()
        {
            return if opens { Verdict::Open(own) } else { Verdict::GoOn };
        }
        let real = match named.real() {
            Ok(real) => real,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Verdict::Fail(libc::ENOENT),
            Err(_) => return Verdict::GoOn,
        };
        // The folders on the way to what is present can be passed through, but not listed.
        let is_on_the_way = !opens && self.present.iter().any(|it| it.starts_with(&real) || it.starts_with(path));
        if self.is_present(&real) || is_on_the_way { Verdict::GoOn } else { Verdict::Fail(libc::ENOENT) }
    }
}

/// `path` with each `..` undoing the part before it, as if that were no link.
fn without_climbs(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

/// Whether `call` opens its file with `O_PATH`, which Landlock allows everywhere.
fn is_only_a_handle(call: &libc::seccomp_notif) -> bool {
    let flags = match i64::from(call.data.nr) {
        libc::SYS_execve => 0,
        libc::SYS_openat => call.data.args[2],
        _ => call.data.args[1],
    };
    flags as i32 & libc::O_PATH != 0
}

/// Opens `path` for reading in the process that made the call `id`, and returns the descriptor that it has there.
fn open_for(listener: &OwnedFd, id: u64, path: &Path) -> io::Result<i32> {
    let file = std::fs::File::open(path)?;
    let request = libc::seccomp_notif_addfd {
        id,
        flags: 0,
        srcfd: file.as_raw_fd().cast_unsigned(),
        newfd: 0,
        newfd_flags: libc::O_CLOEXEC.cast_unsigned(),
    };
    // SAFETY: `request` is the structure that this request takes.
    Ok(unsafe { add_descriptor(listener.as_raw_fd(), &raw const request) }?)
}
