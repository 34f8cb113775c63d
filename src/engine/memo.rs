//! Remembers which profile each question led to, so that a repeated command parses no manifest and no lock.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;

use super::Engine;
use super::snapshot::Trust;
use super::target::Target;
use crate::common::names::Id;
use crate::profile::compose::Profile;
use crate::spec::Request;
use crate::store::Area;

impl Engine {
    /// Where the answer is remembered. Its name covers all that the answer depends on, as this command read it.
    fn memo(&self, target: &Target) -> Result<PathBuf> {
        let mut hasher = blake3::Hasher::new();
        let mut add = |bytes: &[u8]| _ = hasher.update(&bytes.len().to_le_bytes()).update(bytes);
        let binary = fs_err::metadata("/proc/self/exe")?;
        add(format!("{} {} {} {}", binary.ino(), binary.len(), binary.ctime(), binary.ctime_nsec()).as_bytes());
        let request = self.request(target)?;
        add(request.requirements.as_deref().unwrap_or_default().as_bytes());
        add(&serde_json::to_vec(&Request { spec: request.spec.sorted(), ..request })?);
        for folder in self.manifests()? {
            for (path, text) in &folder.files {
                add(folder.path.join(path).as_os_str().as_bytes());
                add(text.as_bytes());
            }
        }
        if target.spec.is_none() {
            let snapshot = self.snapshot()?;
            add(snapshot.project.root.as_os_str().as_bytes());
            add(snapshot.project.text.as_bytes());
            add(snapshot.project.profile(target.profile.as_ref())?.0.as_bytes());
            let lock = self.current.get().map(|current| current.text.as_str()).or(snapshot.lock_text()?);
            add(lock.unwrap_or_default().as_bytes());
            // An answer to a typed command says nothing of what is allowed without one.
            if let Trust::Limited(consent) = &snapshot.trust {
                add(&serde_json::to_vec(consent)?);
            }
        }
        Ok(self.store()?.area(Area::Memo).join(&hasher.finalize().to_hex()[..Id::HASH_DIGITS]))
    }

    pub(super) fn recall(&self, target: &Target) -> Result<Option<Id>> {
        Ok(std::fs::read_link(self.memo(target)?).ok().and_then(|id| id.to_str()?.parse().ok()))
    }

    /// The answer is only a shortcut, so a store that cannot take it is no error.
    pub(super) fn memorise(&self, target: &Target, profile: &Profile) -> Result<()> {
        // This one depends on what the machine allows, which may change.
        if profile.plan.packages.iter().any(|package| package.given.confined) {
            return Ok(());
        }
        let memo = self.memo(target)?;
        let _ = self.store()?.make_area(Area::Memo);
        let _ = std::fs::remove_file(&memo);
        let _ = std::os::unix::fs::symlink(&profile.summary.id, memo);
        Ok(())
    }
}
