//! Seccomp filters for what namespaces and Landlock leave open.

use std::collections::BTreeMap;
use std::os::fd::{FromRawFd, OwnedFd};

use anyhow::{Context, Result};
use nix::errno::Errno;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// A system call and, unless empty, the cases of it that match.
type Rules = Vec<(i64, Vec<SeccompRule>)>;

const X32: i64 = 0x4000_0000;
/// Bits of a socket's type that are not flags.
const SOCKET_KIND: u64 = 0xf;

fn case(argument: u8, operation: SeccompCmpOp, value: u64) -> Result<SeccompRule> {
    Ok(SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, operation, value)?])?)
}

fn compile(rules: Rules, action: SeccompAction) -> Result<BpfProgram> {
    // An x86-64 kernel may answer each call under a second number too. Other ABIs are killed by the filter's preamble.
    let x32 = |(call, cases)| (X32 | if call == libc::SYS_ioctl { 514 } else { call }, cases);
    let twins = rules.clone().into_iter().map(x32).filter(|_| cfg!(target_arch = "x86_64"));
    let rules: BTreeMap<_, _> = twins.chain(rules).collect();
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

fn deny(rules: Rules) -> Result<BpfProgram> {
    compile(rules, SeccompAction::Errno(libc::EACCES.cast_unsigned()))
}

/// Denies typing into the caller's terminal, and reading the caller's kernel keyrings.
pub fn terminal() -> Result<BpfProgram> {
    let typing = vec![case(1, Eq, libc::TIOCSTI as _)?, case(1, Eq, libc::TIOCLINUX as _)?];
    deny(vec![(libc::SYS_ioctl, typing), (libc::SYS_keyctl, Vec::new()), (libc::SYS_request_key, Vec::new())])
}

/// Denies the network. Unix sockets can be connected only if Landlock can tell the build's own from the host's.
pub fn network(landlock_guards_unix_sockets: bool) -> Result<BpfProgram> {
    let mut sockets = vec![case(0, Ne, libc::AF_UNIX as _)?];
    let mut rules = Vec::new();
    if !landlock_guards_unix_sockets {
        // A datagram socket, which is also what a raw one becomes, can send to any address without connecting.
        let datagrams =
            [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| case(1, MaskedEq(SOCKET_KIND), kind.cast_unsigned().into()));
        let datagrams = datagrams.into_iter().collect::<Result<Vec<_>>>()?;
        sockets.extend(datagrams.clone());
        rules.extend([(libc::SYS_connect, Vec::new()), (libc::SYS_socketpair, datagrams)]);
    }
    rules.push((libc::SYS_socket, sockets));
    deny(rules)
}

/// Denies `io_uring`, whose requests no filter sees.
pub fn rings() -> Result<BpfProgram> {
    deny(vec![(libc::SYS_io_uring_setup, Vec::new())])
}

/// Applies a filter to this process and its descendants, and sets `no_new_privs`.
pub fn install(program: &BpfProgram) -> Result<()> {
    seccompiler::apply_filter(program).context("cannot install a seccomp filter")
}

/// Makes `calls` wait for an answer on the returned descriptor.
pub fn refer(calls: impl Iterator<Item = i64>) -> Result<OwnedFd> {
    // seccompiler has no action for this, so it compiles another that is then swapped.
    let stand_in = || SeccompAction::Trace(1);
    // With this flag they ask about a file that is open already.
    let names_a_path = |flags| case(flags, MaskedEq(libc::AT_EMPTY_PATH.cast_unsigned().into()), 0).map(|it| vec![it]);
    let cases = |call| match call {
        libc::SYS_newfstatat => names_a_path(3),
        libc::SYS_statx => names_a_path(2),
        _ => Ok(Vec::new()),
    };
    let mut program = compile(calls.map(|call| Ok((call, cases(call)?))).collect::<Result<_>>()?, stand_in())?;
    for instruction in program.iter_mut().filter(|instruction| instruction.k == u32::from(stand_in())) {
        instruction.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    let program = libc::sock_fprog { len: program.len().try_into()?, filter: program.as_mut_ptr().cast() };
    // SAFETY: `program` describes a live filter, and the call returns a new descriptor.
    unsafe {
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let result = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        Ok(OwnedFd::from_raw_fd(Errno::result(result).context("cannot install a seccomp listener")?.try_into()?))
    }
}
