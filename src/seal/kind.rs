//! The two kinds of sandbox, and which of them works here.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::{confined, sealed, view};
use crate::common::error::{one_line, refuse};
use crate::common::{dirs, report};
use crate::profile::View;

/// How a build is kept from the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Sealed.
    Namespaces,
    /// Confined.
    Landlock,
}

impl Kind {
    /// Whether this kind works here, and if not why not.
    pub fn probe(self) -> Result<()> {
        match self {
            Self::Namespaces => sealed::probe(),
            Self::Landlock => confined::abi().map(drop),
        }
    }

    /// The kinds that `GPUSTORE_SANDBOX` allows, the best first, and why Landlock would be used.
    fn allowed() -> Result<(&'static [Self], &'static str)> {
        let forced = dirs::from_env("GPUSTORE_SANDBOX").map(|name| name.to_string_lossy().trim().to_lowercase());
        Ok(match forced.as_deref() {
            None => (&[Self::Namespaces, Self::Landlock], "namespaces are denied here"),
            Some("namespaces") => (&[Self::Namespaces], ""),
            Some("landlock") => (&[Self::Landlock], "`GPUSTORE_SANDBOX` asks for Landlock"),
            Some(other) => {
                refuse!("`GPUSTORE_SANDBOX` is `{other}`"; "set it to `namespaces` or `landlock`, or unset it")
            }
        })
    }

    /// Whether [`Self::choose`] may choose this kind.
    pub fn is_allowed(self) -> Result<bool> {
        Ok(Self::allowed()?.0.contains(&self))
    }

    /// The kind that `GPUSTORE_SANDBOX` names, or else the best that works here.
    pub fn choose() -> Result<Self> {
        let (kinds, why) = Self::allowed()?;
        let mut reasons = Vec::new();
        for kind in kinds {
            match kind.probe() {
                Ok(()) if *kind == Self::Landlock => {
                    report::always(format_args!(
                        "note: this build is confined, not sealed ({why}); it runs on the host's libc, at host paths"
                    ));
                    return Ok(*kind);
                }
                Ok(()) => return Ok(*kind),
                Err(error) => reasons.push(one_line(&error)),
            }
        }
        refuse!("cannot sandbox the build: {}", reasons.join(", and "); "{}", remedy());
    }

    /// Where a command that is run in `folder` sees it.
    pub(super) fn folder_inside(self, folder: &Path) -> &Path {
        if self == Self::Namespaces { view::PROJECT.as_ref() } else { folder }
    }

    /// The view of the profile that it runs in.
    pub fn view(self) -> View {
        match self {
            Self::Namespaces => View::Sealed,
            Self::Landlock => View::Confined,
        }
    }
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
