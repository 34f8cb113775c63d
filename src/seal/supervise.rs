//! The two processes above a sandboxed command.
//!
//! The *caller* stays outside and passes signals down a pipe. The *guard* builds the sandbox, starts
//! the command, and reaps orphans. When the command ends or the pipe closes, it kills all that is left.

use std::ffi::OsString;
use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::CloneFlags;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, kill, sigaction, signal};
use nix::sys::signalfd::SignalFd;
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

use super::metadata::Referee;
use crate::activate::changes::Env;
use crate::common::error::{Hint, render};
use crate::common::files::{children, file_name};
use crate::common::report;
use crate::host::jobs::memory_kills;

/// The status when the sandbox itself fails, as in Docker and `env`.
pub const SANDBOX_FAILED: u8 = 125;
const FORWARDED: [Signal; 6] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGUSR2];

/// Runs `work` in a child process with the namespaces `flags`. Its result is the child's exit status.
pub fn start(flags: CloneFlags, mut work: impl FnMut() -> u8) -> nix::Result<Pid> {
    // An inherited "ignore" would make the kernel discard the child's status.
    // SAFETY: no handler is installed.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    let mut stack = memmap2::MmapMut::map_anon(2 << 20).map_err(|_| Errno::ENOMEM)?;
    // SAFETY: the child ends without unwinding, and has its own copy of memory unless this thread waits for it.
    // Any other threads here are idle pool workers, which hold no lock that it could need.
    unsafe { nix::sched::clone(Box::new(|| work().into()), &mut stack, flags, Some(libc::SIGCHLD)) }
}

/// A wait status as a shell would report it; `None` if the process has not ended.
pub fn exit_code(status: WaitStatus) -> Option<u8> {
    match status {
        WaitStatus::Exited(_, code) => u8::try_from(code).ok(),
        WaitStatus::Signaled(_, signal, _) => Some(128 + signal as u8),
        _ => None,
    }
}

/// The pipe to the guard, for the signal handler.
static TO_GUARD: AtomicI32 = AtomicI32::new(-1);

/// A handler and not a `signalfd`, since any idle thread may be the one that gets the signal.
extern "C" fn forward(number: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let (errno, byte) = (Errno::last(), number.to_le_bytes()[0]);
    // SAFETY: the kernel passes a valid `info`, and `write` is safe in a handler.
    unsafe {
        // The terminal's own signals reach the command directly, and must not come twice.
        if (*info).si_code != libc::SI_KERNEL || number == libc::SIGHUP {
            libc::write(TO_GUARD.load(Ordering::Relaxed), (&raw const byte).cast(), 1);
        }
    }
    errno.set();
}

/// What a guard has made ready to run.
pub struct Entered {
    pub command: Command,
    pub referee: Option<Referee>,
}

/// How a guard ended.
pub enum Outcome {
    /// With the command's exit status.
    Ran(u8),
    /// With this message, before it had a sandbox to start the command in.
    NotEntered(String),
}

/// Starts a guard in the new namespaces `flags`, which calls `enter` and runs its command. Passes it signals meanwhile.
pub fn call(flags: CloneFlags, mut enter: impl FnMut() -> Result<Entered>) -> Result<Outcome> {
    let had_terminal = tcgetpgrp(io::stdin()) == Ok(getpgrp());
    let ((signals, to_guard), (from_guard, mut to_caller)) = (io::pipe()?, io::pipe()?);
    TO_GUARD.store(to_guard.as_raw_fd(), Ordering::Relaxed);
    let mut to_guard = Some(to_guard);
    // The guard keeps these blocked: it learns of them from the pipe alone.
    let blocked: SigSet = FORWARDED.into_iter().chain([Signal::SIGCHLD, Signal::SIGTTOU]).collect();
    let old_mask = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let child = start(flags, || {
        to_guard.take();
        let code = match enter() {
            Ok(entered) if flags.contains(CloneFlags::CLONE_NEWPID) => watch(entered, &signals),
            Ok(entered) => {
                let code = watch(entered, &signals);
                kill_descendants().and(code)
            }
            Err(error) => to_caller.write_all(render(&error).as_bytes()).map(|()| SANDBOX_FAILED).or(Err(error)),
        };
        code.unwrap_or_else(|error| {
            report::always(render(&error));
            error.downcast_ref::<NotStarted>().map_or(SANDBOX_FAILED, |it| it.0)
        })
    });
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
    let (complaint, status) = (io::read_to_string(from_guard), waitpid(guard, None));
    for (signal, old) in FORWARDED.into_iter().zip(old_actions) {
        // SAFETY: this is the action that was there before.
        unsafe { sigaction(signal, &old?) }?;
    }
    let (complaint, code) = (complaint?, exit_code(status?).unwrap_or(SANDBOX_FAILED));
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

/// `Command::spawn` would copy this process's memory first.
fn spawn(command: &mut Command) -> io::Result<Pid> {
    let mut failure = None;
    let child = start(CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK, || {
        failure = Some(command.exec());
        SANDBOX_FAILED
    })?;
    failure.map_or(Ok(child), Err)
}

/// A command that inherits nothing but its standard streams.
pub fn command(words: &[OsString], env: &Env) -> Result<Command> {
    let open = children("/proc/self/fd".as_ref())?.into_iter().filter_map(|path| file_name(&path).parse().ok());
    for number in open.filter(|number| *number > 2) {
        // SAFETY: only a flag is set, which fails harmlessly on the descriptor that the listing has closed.
        let _ = fcntl(unsafe { BorrowedFd::borrow_raw(number) }, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC));
    }
    umask(Mode::from_bits_truncate(0o022));
    let (program, arguments) = words.split_first().context("there is no command to run")?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(env);
    // SAFETY: the guard has one thread by the time it starts the command.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    Ok(command)
}

/// Starts `command` and watches over it until it ends or the caller dies. Returns its exit status.
fn watch(Entered { mut command, referee }: Entered, mut caller: &PipeReader) -> Result<u8> {
    let referee = referee.as_ref();
    let deaths = SignalFd::new(&Signal::SIGCHLD.into())
        .and_then(|fd| fcntl(&fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map(|_| fd))?;
    let child = spawn(&mut command).map_err(|error| {
        let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
        anyhow::anyhow!("`{}`: {error}", command.get_program().display())
            .hint("only the profile's programs exist there; add tools to the spec, as in `+cmake`")
            .context(NotStarted(code))
    })?;
    loop {
        let sources = [caller.as_fd(), deaths.as_fd()].into_iter().chain(referee.map(AsFd::as_fd));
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
            kill(child, Signal::try_from(i32::from(number[0]))?)?;
        }
        if ready[1] {
            deaths.read_signal()?;
            while let Some(status) = waitpid(None, Some(WaitPidFlag::WNOHANG)).ok().filter(|it| it.pid().is_some()) {
                if let Some(code) = exit_code(status).filter(|_| status.pid() == Some(child)) {
                    return Ok(code);
                }
            }
        }
        if let Some(referee) = referee.filter(|_| ready[2]) {
            referee.answer();
        }
    }
}

/// Kills and reaps every descendant of this process, which is their subreaper. A PID namespace needs none of this.
fn kill_descendants() -> Result<()> {
    let me = std::process::id().to_string();
    while waitpid(None, Some(WaitPidFlag::WNOHANG)) != Err(Errno::ECHILD) {
        for process in children("/proc".as_ref())? {
            let stat = std::fs::read_to_string(process.join("stat")).unwrap_or_default();
            // After the name in brackets come the state and the parent.
            let parent = stat.rsplit(')').next().and_then(|rest| rest.split_whitespace().nth(1));
            if let Some(pid) = file_name(&process).parse().ok().filter(|_| parent == Some(&me)).map(Pid::from_raw) {
                // An unreaped child's id cannot have been reused. Its own children pass to us.
                kill(pid, Signal::SIGKILL)?;
                waitpid(pid, None)?;
            }
        }
    }
    Ok(())
}
