//! Tells the shims which toolchain is active, so that no build folder goes on with another.
//!
//! `embedded/shims/build_folder.rs` reads these variables, and says what is done with them.

use std::fmt::Display;
use std::path::Path;

use super::changes::Changes;
use super::{Activation, embedded};
use crate::catalog::manifest::Role;
use crate::common::commas;

impl Activation<'_> {
    /// Whether the profile has anything that compiles or is compiled against.
    pub fn has_toolchain(&self) -> bool {
        self.summary.packages.iter().any(|package| package.role <= Role::Compiler)
    }

    /// Has the shims in the folder `embedded` check each build folder. `manner` says how it differs from a plain build.
    pub fn check_build_folders(&self, changes: &mut Changes, manner: Option<&dyn Display>, embedded: &Path) {
        if !self.has_toolchain() {
            return;
        }
        // Tools are left out, so that adding one disturbs nothing.
        let packages = self.summary.packages.iter().filter(|it| it.role <= Role::Sysroot);
        let mut words: Vec<String> = packages.map(|it| format!("{}-{}@{}", it.name, it.version, it.edition)).collect();
        if !self.settings.arch.is_empty() {
            words.push(format!("for {}", commas(self.settings.arch.iter())));
        }
        words.extend(manner.map(|manner| format!("({manner})")));
        let prefixes = self.summary.prefixes.iter().filter(|it| it.role <= Role::Compiler);
        let prefixes: Vec<&str> = prefixes.map(|it| it.id.digits()).collect();
        changes.set.extend([
            ("GPUSTORE_TOOLCHAIN".into(), words.join(" ")),
            ("GPUSTORE_PREFIXES".into(), prefixes.join(" ")),
            ("GPUSTORE_CHECK".into(), embedded.join(embedded::CHECK).to_string_lossy().into_owned()),
            // A shim can change a variable, but not add one. Module systems drop an empty one.
            ("GPUSTORE_BUILD_FOLDER".into(), "none".into()),
        ]);
    }
}
