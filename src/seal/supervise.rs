//! The two processes above a sandboxed command.
//!
//! The *caller* stays outside and passes signals down a pipe. The *guard* builds the sandbox, starts
//! the command, and reaps orphans. When the command ends or the pipe closes, it kills all that is left.

use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};

use super::{Job, Purpose, process};
use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::CloneFlags;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, kill, sigaction};
use nix::sys::signalfd::SignalFd;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{getpgrp, tcgetpgrp, tcsetpgrp};
use rustix::process::Pid;

use crate::activate::changes::Env;
use crate::common::error::{Hint, render};
use crate::common::report;
use crate::host::descriptors::close_all_on_exec;
use crate::host::jobs::memory_kills;

/// The status when the sandbox itself fails, as in Docker and `env`.
pub const SANDBOX_FAILED: u8 = 125;
const FORWARDED: [Signal; 6] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGUSR2];

/// The pipe to the guard, for the signal handler.
static TO_GUARD: AtomicI32 = AtomicI32::new(-1);

/// A handler and not a `signalfd`, since any idle thread may be the one that gets the signal.
extern "C" fn forward(number: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = Errno::last();
    let byte = number.to_le_bytes()[0];
    // SAFETY: the kernel passes a valid `info`, and `write` is safe in a handler.
    unsafe {
        // The terminal's own signals reach the command directly, and must not come twice.
        if (*info).si_code != libc::SI_KERNEL || number == libc::SIGHUP {
            libc::write(TO_GUARD.load(Ordering::Relaxed), (&raw const byte).cast(), 1);
        }
    }
    errno.set();
}

/// How a guard ended.
pub enum Outcome {
    /// With the command's exit status.
    Ran(u8),
    /// With this message, before it had a sandbox to start the command in.
    NotEntered(String),
}

/// Starts a guard in the new namespaces `flags`, which calls `enter` and runs its command. Passes it signals meanwhile.
pub fn call(flags: CloneFlags, mut enter: impl FnMut() -> Result<Command>) -> Result<Outcome> {
    let had_terminal = tcgetpgrp(io::stdin()) == Ok(getpgrp());
    let (signals, to_guard) = io::pipe()?;
    let (from_guard, mut to_caller) = io::pipe()?;
    TO_GUARD.store(to_guard.as_raw_fd(), Ordering::Relaxed);
    let mut to_guard = Some(to_guard);
    // The guard keeps these blocked: it learns of them from the pipe alone.
    let blocked: SigSet = FORWARDED.into_iter().chain([Signal::SIGCHLD, Signal::SIGTTOU]).collect();
    let old_mask = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let guard = || {
        to_guard.take();
        let code = match enter() {
            Ok(command) if flags.contains(CloneFlags::CLONE_NEWPID) => watch(command, &signals),
            Ok(command) => {
                let code = watch(command, &signals);
                process::kill_descendants().and(code)
            }
            Err(error) => to_caller.write_all(render(&error).as_bytes()).map(|()| SANDBOX_FAILED).or(Err(error)),
        };
        let code = code.unwrap_or_else(|error| {
            report::always(render(&error));
            error.downcast_ref::<NotStarted>().map_or(SANDBOX_FAILED, |it| it.0)
        });
        // Returning would end this thread alone, and leave the file check's.
        // SAFETY: nothing here needs to be flushed or dropped.
        unsafe { libc::_exit(code.into()) }
    };
    // SAFETY: the guard gets its own copy of memory. The engine has ended the network's threads, and any others are idle
    // pool workers.
    let child = unsafe { process::start(flags.difference(CloneFlags::CLONE_VM), guard) };
    drop(to_caller);
    let outcome = match child {
        Ok(child) => wait(child, from_guard, old_mask),
        Err(errno) => Ok(Outcome::NotEntered(render(&anyhow::Error::new(errno).context("cannot start the sandbox")))),
    };
    if had_terminal {
        // A shell inside took the terminal, and cannot name our process group to give it back.
        let _ = tcsetpgrp(io::stdin(), getpgrp());
    }
    old_mask.thread_set_mask()?;
    outcome
}

/// Passes the signals that `mask` lets through to `guard`, until it ends.
fn wait(guard: Pid, from_guard: PipeReader, mask: SigSet) -> Result<Outcome> {
    let action = SigAction::new(SigHandler::SigAction(forward), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler only writes to a pipe, and is removed before that closes.
    let old_actions = FORWARDED.map(|signal| unsafe { sigaction(signal, &action) });
    (mask | Signal::SIGTTOU).thread_set_mask()?;
    let kills = memory_kills();
    let complaint = io::read_to_string(from_guard);
    let code = process::finish(guard);
    for (signal, old) in FORWARDED.into_iter().zip(old_actions) {
        // SAFETY: this is the action that was there before.
        unsafe { sigaction(signal, &old?) }?;
    }
    let complaint = complaint?;
    let code = code?;
    if code != 0 && memory_kills() > kills {
        report::warn("the kernel killed a process for want of memory; try fewer jobs, as in `--env MAX_JOBS=1`");
    }
    Ok(if complaint.is_empty() { Outcome::Ran(code) } else { Outcome::NotEntered(complaint) })
}

/// The command could not be started; holds the status that a shell would give.
#[derive(Debug)]
struct NotStarted(u8);

impl std::fmt::Display for NotStarted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cannot start the command in the sandbox")
    }
}

/// A command that inherits nothing but its standard streams.
pub fn command(job: &Job, env: &Env) -> Result<Command> {
    close_all_on_exec()?;
    umask(Mode::from_bits_truncate(0o022));
    let (program, arguments) = job.command.split_first().context("there is no command to run")?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(env);
    if job.purpose == Purpose::Declared {
        nix::unistd::dup2_stdin(fs_err::File::open("/dev/null")?)?;
    }
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    Ok(command)
}

/// Starts `command` and watches over it until it ends or the caller dies. Returns its exit status.
fn watch(mut command: Command, mut caller: &PipeReader) -> Result<u8> {
    let deaths = SignalFd::new(&Signal::SIGCHLD.into())
        .and_then(|fd| fcntl(&fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map(|_| fd))?;
    // SAFETY: a cloned process has only the threads that `enter` left, and the file check reads no variable.
    let child = unsafe { process::spawn(&mut command) }.map_err(|error| {
        let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
        anyhow::anyhow!("`{}`: {error}", command.get_program().display())
            .hint("only the profile's programs exist there; add tools to the spec, as in `+cmake`")
            .context(NotStarted(code))
    })?;
    loop {
        let sources = [caller.as_fd(), deaths.as_fd()].into_iter();
        let mut fds: Vec<PollFd> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match poll(&mut fds, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            other => other?,
        };
        let ready: Vec<bool> = fds.iter().map(|fd| fd.any().unwrap_or(true)).collect();
        if ready[0] {
            let mut number = [0];
            if caller.read(&mut number)? == 0 {
                return Ok(SANDBOX_FAILED);
            }
            kill(nix::unistd::Pid::from_raw(child.as_raw_pid()), Signal::try_from(i32::from(number[0]))?)?;
        }
        if ready[1] {
            deaths.read_signal()?;
            if let Some(code) = process::reap(child) {
                return Ok(code);
            }
        }
    }
}
