//! What the shell hook does at each prompt. It writes no lock, starts no download, and applies only what is trusted.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::default_profile::DefaultProfile;
use super::history::History;
use super::snapshot::{MANIFESTS, Nearest, Snapshot, Trust};
use super::target::Target;
use super::{Engine, Policy};
use crate::activate::PROFILE;
use crate::activate::changes::{self, Changes, Env, UNDO};
use crate::activate::shell::MANUAL;
use crate::common::error::{one_line, refuse};
use crate::common::{commas, dirs, report};
use crate::profile::View;
use crate::profile::compose::Profile;
use crate::store::Shelf;
use crate::{lock, project};

/// What the hook last saw. While that holds, it reads no file and prints nothing.
const SEEN: &str = "GPUSTORE_HOOK";
/// The profile that the hook gave, by which it tells its own from one that the user activated.
const GIVEN: &str = "GPUSTORE_HOOK_PROFILE";
const POLICY: Policy = Policy { offline: true, locked: true };

/// A shell's environment before and after a prompt.
pub struct Transition {
    /// As it is.
    pub old: Env,
    /// As it is to be.
    pub new: Env,
}

/// What is to change in the calling shell; `None` if nothing has happened since the last prompt.
pub fn at_prompt() -> Option<Transition> {
    let nearest = Nearest::find().unwrap_or_default();
    let default = DefaultProfile::path().filter(|path| path.exists());
    let place = nearest.root.as_deref().or(nearest.ignored.as_deref());
    let seen = (place.is_some() || default.is_some()).then(|| fingerprint(place, default));
    if std::env::var_os(MANUAL).is_some() || seen == std::env::var(SEEN).ok() {
        return None;
    }
    let old = changes::current();
    // A profile that the user activated by hand is left alone, unless a project's takes its place.
    let is_manual = old.contains_key(UNDO) && old.get(GIVEN) != old.get(PROFILE);
    let changes = match nearest.report() {
        Some(root) => project_changes(&root).map(Some),
        None if is_manual => Ok(None),
        None => Engine::new(POLICY, None).and_then(|engine| engine.default_changes()),
    };
    let mut new = if is_manual { old.clone() } else { changes::undo(&old) };
    new.remove(GIVEN);
    match changes.and_then(|changes| changes.map_or(Ok(None), |changes| changes.apply(&old).map(Some))) {
        Ok(Some(activated)) => {
            new = activated;
            new.extend(new.get(PROFILE).cloned().map(|profile| (GIVEN.to_owned(), profile)));
        }
        Ok(None) => {}
        Err(error) => report::always(format_args!("gpustore: {}", one_line(&error))),
    }
    new.remove(SEEN);
    new.extend(seen.map(|seen| (SEEN.to_owned(), seen)));
    Some(Transition { old, new })
}

/// Changes when the project in `root`, the user's consent, the `default` or the set of built profiles does.
fn fingerprint(root: Option<&Path>, default: Option<PathBuf>) -> String {
    let home = dirs::store().unwrap_or_default();
    let mut files = vec![home.join(Shelf::Profiles.name())];
    files.extend(default);
    if let Some(root) = root {
        files.extend([project::FILE, lock::file::FILE, MANIFESTS].map(|name| root.join(name)));
        files.push(History::of(&home, root).consent_path());
    }
    let state = |file: &PathBuf| file.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
    let states: Vec<_> = files.iter().map(state).collect();
    blake3::hash(format!("{states:?}").as_bytes()).to_hex()[..16].to_owned()
}

fn project_changes(root: &Path) -> Result<Changes> {
    let mut engine = Engine::new(POLICY, Some(root.into()))?;
    engine.snapshot = Some(Snapshot::read(root, Trust::Limited(engine.consent(root)?))?);
    let target = Target::default();
    let id = if let Some(id) = engine.recall(&target)? { id } else { engine.trusted_profile(&target)? };
    let mut settings = engine.settings(&target)?;
    let leaves_env_out = !settings.env.is_empty() && !engine.snapshot()?.may_set_variables();
    if leaves_env_out {
        settings.env.clear();
    }
    let Some(ready) = engine.lease_profile(&id, View::Host, &settings)? else {
        refuse!("this project's profile is not installed"; "run `gpustore install`");
    };
    if leaves_env_out {
        report::always("gpustore: left out this project's `env`; read `gpustore.toml`, then run `gpustore allow`");
    }
    ready.keep_for_session()?;
    ready.activation().on_host()
}

impl Engine {
    /// The name of the project's profile, unless that has something which is neither the catalog's nor allowed.
    fn trusted_profile(&self, target: &Target) -> Result<crate::common::names::Id> {
        let plan = self.plan(target)?;
        let strangers = self.unvouched(&plan)?;
        if !strangers.is_empty() {
            refuse!(
                "did not activate this project, whose {} is not as the catalog has it", commas(strangers);
                "read its lock and manifests, then run `gpustore allow`"
            );
        }
        if !self.allows_requirements(&plan)? {
            refuse!("did not activate this project, which brings Python packages"; "read its requirements, then run `gpustore allow`");
        }
        let profile = Profile::new(&plan);
        self.memorise(target, &profile)?;
        Ok(profile.summary.id)
    }
}
