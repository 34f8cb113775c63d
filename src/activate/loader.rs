//! Has the host's loader find a profile's libraries.

use std::path::Path;

use super::changes::Changes;
use super::{FALLBACK, LIBRARIES, embedded};
use crate::host::libc as host_libc;

/// Libraries that rank above the host's only if its C++ library is older. A process has one, which must serve all.
pub const IF_NEWER: &str = "GPUSTORE_NEWER_PATH";
/// Room for ordinary libraries' thread-local storage; `embedded/shims/restart.rs` says why, and handles the rest.
const TLS_TUNABLE: &str = "glibc.rtld.optional_static_tls=4096";

/// Has the loader consult the shim at `path`.
pub fn audit_with(changes: &mut Changes, path: &Path) {
    changes.paths.insert("LD_AUDIT".into(), vec![path.to_string_lossy().into_owned()]);
    changes.paths.insert("GLIBC_TUNABLES".into(), vec![TLS_TUNABLE.into()]);
}

/// Ranks the libraries that `changes` lists, with the shim in the folder `embedded`. Call it once the lists are whole.
pub fn rank_libraries(changes: &mut Changes, embedded: &Path) {
    let mut newer = changes.paths.remove(IF_NEWER).unwrap_or_default();
    // Its links lead to the folder `lib` beside it.
    newer.retain(|folder| host_libc::has_older_cxx_runtime_than(&Path::new(folder).with_file_name("lib")));
    if !newer.is_empty() {
        changes.paths.entry(LIBRARIES.into()).or_default().extend(newer);
    }
    if host_libc::has_broken_audit() {
        let all = [LIBRARIES, FALLBACK].iter().filter_map(|name| changes.paths.get(*name)).flatten().cloned().collect();
        changes.paths.insert("LD_LIBRARY_PATH".into(), all);
    } else if host_libc::has_32_bit_loader() {
        // Each loader fills this in, and so finds a shim of its own width.
        audit_with(changes, &embedded.join("$PLATFORM").join(embedded::LOADER));
    } else {
        audit_with(changes, &embedded.join(embedded::LOADER));
    }
}
