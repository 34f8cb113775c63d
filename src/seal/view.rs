//! What a sealed build sees, the same on every machine. Images are made of it too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Purpose, USER};
use crate::activate::changes::Env;
use crate::activate::{Activation, FALLBACK, LIBRARIES, SLIM_STUBS, embedded, loader};
use crate::common::files::optional;
use crate::common::names::Id;
use crate::profile::SEALED_ROOT;
use crate::resolve::key::Isolation;
use crate::store::Shelf;
use crate::unpack::write::EPOCH;

/// The folder that the command runs in.
pub const PROJECT: &str = "/build";
/// Its home.
pub const HOME: &str = "/home/builder";
/// Where the shims are.
pub const EMBEDDED: &str = "/gpustore/hooks";
/// The build's user and group id, whoever runs it.
pub const ID: u32 = 1000;
/// The folder of the base whose contents appear at `/`.
pub(super) const BASE_ROOT: &str = "root";

/// The files that name the build's user.
pub fn accounts() -> [(&'static str, String); 2] {
    [("/etc/passwd", format!("{USER}:x:{ID}:{ID}::{HOME}:/bin/sh\n")), ("/etc/group", format!("{USER}:x:{ID}:\n"))]
}

/// The variables that every sandbox has, whatever its profile. The arguments are paths as the command sees them.
pub(super) fn fixed_env(folder: &Path, home: &Path, tmp: &Path, embedded: &Path) -> Env {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let fixed = [
        ("PWD", text(folder)),
        ("HOME", text(home)),
        ("TMPDIR", text(tmp)),
        ("USER", USER.into()),
        ("LOGNAME", USER.into()),
        ("SHELL", "/bin/sh".into()),
        ("LANG", "C.UTF-8".into()),
        ("TZ", "UTC".into()),
        ("SOURCE_DATE_EPOCH", EPOCH.to_string()),
        ("PYTHONHASHSEED", "0".into()),
        // It would refuse to start behind the shim, which replaces none of its functions.
        ("ASAN_OPTIONS", "verify_asan_link_order=0".into()),
        ("CMAKE_TOOLCHAIN_FILE", text(&embedded.join(embedded::CMAKE))),
    ];
    fixed.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The digest of all that every sandbox of this release adds to a profile.
pub fn surroundings() -> Id {
    let env = fixed_env(PROJECT.as_ref(), HOME.as_ref(), "/tmp".as_ref(), EMBEDDED.as_ref());
    Id::of(&(env, accounts(), super::HOST_NAME, embedded::SOURCES_DIGEST), "")
}

/// The whole environment, before any opening.
pub fn environment(activation: &Activation, purpose: Purpose) -> Env {
    let mut env = fixed_env(PROJECT.as_ref(), HOME.as_ref(), "/tmp".as_ref(), EMBEDDED.as_ref());
    env.extend([
        ("PATH".into(), "/usr/bin".into()),
        ("LD_PRELOAD".into(), format!("{EMBEDDED}/{}", embedded::SANDBOX)),
    ]);
    let mut changes = activation.inside(Isolation::Sealed, &Path::new(HOME).join(".cache"));
    changes.evict_toolkits = false;
    if purpose != Purpose::Declared {
        activation.check_build_folders(&mut changes, Some(&Isolation::Sealed), EMBEDDED.as_ref());
    }
    // With no host to outrank, the loader's default folders do. The shim only explains what slim left out.
    if changes.set.contains_key(SLIM_STUBS) {
        loader::audit_with(&mut changes, &Path::new(EMBEDDED).join(embedded::LOADER));
    }
    changes.over(env)
}

/// The targets of links, by their paths without the first `/`.
pub type Links = BTreeMap<PathBuf, PathBuf>;

/// Links into the closure from where programs expect things.
pub fn links(Activation { profile_store, summary, .. }: &Activation, env: &Env) -> Result<Links> {
    let sealed = Path::new(SEALED_ROOT);
    let mut links = BTreeMap::new();
    let mut link = |path: &Path, target: PathBuf| _ = links.entry(path.to_owned()).or_insert(target);
    let base = summary.base()?;
    let base_root = profile_store.path(Shelf::SealedProfiles, base).join(BASE_ROOT);
    for entry in walkdir::WalkDir::new(&base_root) {
        let entry = entry?;
        let path = entry.path().strip_prefix(&base_root)?;
        if !entry.file_type().is_dir() {
            link(path, sealed.join(base).join(BASE_ROOT).join(path));
        }
    }
    for prefix in &summary.prefixes {
        prefix.sealed_at.iter().for_each(|path| link(path.as_ref(), sealed.join(&prefix.id)));
    }

    // The first folder of libraries becomes one of the loader's two defaults, and the rest share the other.
    let mut folders =
        [LIBRARIES, FALLBACK].into_iter().filter_map(|name| env.get(name)).flat_map(std::env::split_paths);
    if let Some(first) = env.get(LIBRARIES).and_then(|_| folders.next()) {
        link("usr/lib64".as_ref(), first);
    }
    for folder in folders {
        let Ok(inside) = folder.strip_prefix(sealed) else { continue };
        let entries = optional(fs_err::read_dir(profile_store.shelf(Shelf::SealedProfiles).join(inside)))?;
        for entry in entries.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            // A link with no version is for the linker alone.
            let is_loaded = name.contains(".so.")
                || (Path::new(&name).extension() == Some("so".as_ref()) && entry.file_type()?.is_file());
            if is_loaded {
                link(&Path::new("lib64").join(&name), folder.join(&name));
            }
        }
    }
    Ok(links)
}
