//! Which kind of sandbox works here.

use anyhow::Result;

use super::{confined, sealed};
use crate::common::error::{one_line, refuse};
use crate::common::{dirs, report};
use crate::resolve::key::Isolation;

/// Whether builds can have `isolation` here, and if not why not.
pub fn probe(isolation: Isolation) -> Result<()> {
    match isolation {
        Isolation::Sealed => sealed::probe(),
        Isolation::Confined => confined::abi().map(drop),
    }
}

/// The kind that `GPUSTORE_SANDBOX` insists on.
pub fn demanded() -> Result<Option<Isolation>> {
    let Some(name) = dirs::from_env("GPUSTORE_SANDBOX") else { return Ok(None) };
    match name.to_string_lossy().trim().to_lowercase().as_str() {
        "namespaces" => Ok(Some(Isolation::Sealed)),
        "landlock" => Ok(Some(Isolation::Confined)),
        other => refuse!("`GPUSTORE_SANDBOX` is `{other}`"; "set it to `namespaces` or `landlock`, or unset it"),
    }
}

/// Whether [`choose`] would seal. This says nothing, and builds need not work at all.
pub fn would_seal() -> Result<bool> {
    Ok(demanded()?.map_or_else(|| sealed::probe().is_ok(), |isolation| isolation == Isolation::Sealed))
}

/// The kind that `GPUSTORE_SANDBOX` names, or else the best that works here.
pub fn choose() -> Result<Isolation> {
    let demanded = demanded()?;
    let mut reasons = Vec::new();
    for isolation in demanded.map_or(vec![Isolation::Sealed, Isolation::Confined], |only| vec![only]) {
        if let Err(error) = probe(isolation) {
            reasons.push(one_line(&error));
            continue;
        }
        if isolation == Isolation::Confined {
            let why =
                if demanded.is_some() { "`GPUSTORE_SANDBOX` asks for Landlock" } else { "namespaces are denied here" };
            report::always(format_args!(
                "note: this build is confined, not sealed ({why}); it runs on the host's libc, at host paths"
            ));
        }
        return Ok(isolation);
    }
    refuse!("cannot sandbox the build: {}", reasons.join(", and "); "{}", remedy());
}

/// The one line that would let this machine seal builds.
pub fn remedy() -> String {
    let settings = [
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("user.max_user_namespaces", "0", "15000"),
        ("user.max_net_namespaces", "0", "15000"),
    ];
    let is = |name: &str, value| {
        std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).is_ok_and(|it| it.trim() == value)
    };
    match settings.into_iter().find(|(name, denying, _)| is(name, *denying)) {
        Some((name, _, allowing)) => format!("an administrator can allow namespaces with `sysctl -w {name}={allowing}`"),
        None => "start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`".into(),
    }
}
