//! Starting and reaping child processes, without copying more memory than they need.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::{SigHandler, Signal, signal};
use rustix::process::{Pid, WaitOptions, WaitStatus, kill_process, wait, waitpid};

/// The child borrows this process's memory, and this thread waits until it has called `exec` or ended.
pub const BORROW_MEMORY: CloneFlags = CloneFlags::CLONE_VM.union(CloneFlags::CLONE_VFORK);

/// Runs `work` in a child process that is cloned with `flags`. Its result is the child's exit status.
///
/// # Safety
/// No other thread may be running, or hold a lock that `work` needs; idle pool workers are fine. `flags` may have
/// `CLONE_VM` only as part of [`BORROW_MEMORY`], and `work` must need less than 2 MiB of stack.
pub unsafe fn start(flags: CloneFlags, mut work: impl FnMut() -> u8) -> nix::Result<Pid> {
    // An inherited "ignore" would make the kernel discard the child's status.
    // SAFETY: no handler is installed.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    let mut stack = memmap2::MmapMut::map_anon(2 << 20).map_err(|_| Errno::ENOMEM)?;
    // SAFETY: the child has its own copy of the stack, or else has left it by the time that this call returns. The
    // caller vouches for the rest.
    let child = unsafe { nix::sched::clone(Box::new(|| work().into()), &mut stack, flags, Some(libc::SIGCHLD)) }?;
    Pid::from_raw(child.as_raw()).ok_or(Errno::ESRCH)
}

/// Starts `command`. `Command::spawn` would copy this process's memory first.
///
/// # Safety
/// No other thread may use the environment, which is replaced for a moment, or hold a lock for long.
pub unsafe fn spawn(command: &mut Command) -> io::Result<Pid> {
    let mut failure = None;
    let exec = || {
        failure = Some(command.exec());
        1
    };
    // SAFETY: this thread waits, and the caller vouches for the others.
    let child = unsafe { start(BORROW_MEMORY, exec) }?;
    failure.map_or(Ok(child), Err)
}

/// The status of an ended process, as a shell would report it.
fn exit_code(status: WaitStatus) -> u8 {
    let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)
}

/// Waits for `child`, and returns its exit status.
pub fn finish(child: Pid) -> io::Result<u8> {
    let ended = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?;
    Ok(ended.map_or(u8::MAX, |(_, status)| exit_code(status)))
}

/// Reaps the children that have ended, and returns the exit status of `child` if it is one of them.
pub fn reap(child: Pid) -> Option<u8> {
    while let Ok(Some((ended, status))) = wait(WaitOptions::NOHANG) {
        if ended == child {
            return Some(exit_code(status));
        }
    }
    None
}

/// Kills and reaps every descendant of this process, which is their subreaper. A PID namespace needs none of this.
pub fn kill_descendants() -> Result<()> {
    let me = std::process::id().cast_signed();
    while wait(WaitOptions::NOHANG).is_ok() {
        let all = procfs::process::all_processes()?.filter_map(|process| process.ok()?.stat().ok());
        for child in all.filter(|stat| stat.ppid == me).filter_map(|stat| Pid::from_raw(stat.pid)) {
            // An unreaped child's id cannot have been reused. Its own children pass to us.
            kill_process(child, rustix::process::Signal::KILL)?;
            finish(child)?;
        }
    }
    Ok(())
}
