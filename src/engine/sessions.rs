//! Keeps the profiles of shells that only took their variables from gpustore, and so hold no lease.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;

use super::ready::Ready;
use crate::activate::PROFILE;
use crate::common::files::{children, file_name, is_own};
use crate::common::names::Id;
use crate::host::descriptors::close_all_on_exec;
use crate::store::{Area, Shelf, Store};

/// How long a session counts whose processes cannot be seen from here.
const UNSEEN_LIFE: Duration = Duration::from_hours(30 * 24);

/// The host's name and the process namespace, within which a session's number means something.
fn machine() -> String {
    let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().replace(['/', ' '], "_");
    format!("{host}+{}", std::fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino()))
}

fn processes() -> impl Iterator<Item = procfs::process::Process> {
    procfs::process::all_processes().into_iter().flatten().flatten()
}

/// The sessions that still have a process. Their leaders may have gone.
fn live_sessions() -> BTreeSet<i32> {
    let living = processes().filter_map(|process| process.stat().ok()).filter(|stat| stat.state != 'Z');
    living.map(|stat| stat.session).collect()
}

impl Ready<'_> {
    /// Keeps the profile for as long as the caller's terminal session lasts.
    pub fn keep_for_session(&self) -> Result<()> {
        let session = nix::unistd::getsid(None)?;
        let name = format!("{} {session} {}", machine(), self.summary.id);
        let is_noted = self.store.area(Area::Sessions).join(&name).exists();
        let noted = self.store.make_area(Area::Sessions).and_then(|folder| Ok(fs_err::write(folder.join(name), "")?));
        // All that can be left in somebody else's store is a lease, and that takes a process.
        let needs_keeper = noted.is_err() || (self.own_lease.is_some() && !is_noted);
        if needs_keeper && let Some(lease) = self.lease.keep_across_exec()? {
            close_all_on_exec()?;
            let mut keeper = Command::new("/proc/self/exe");
            keeper.arg0("gpustore").args(["keep-lease", &session.to_string()]).env_clear().current_dir("/");
            keeper.stdin(lease).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        }
        Ok(())
    }
}

/// Waits until `session` has ended. The caller's standard input is a lease, which lasts as long.
pub fn outlast(session: i32) -> Result<()> {
    const LONGEST_PAUSE: Duration = Duration::from_secs(30);
    nix::unistd::setsid()?;
    let mut pause = Duration::from_millis(100);
    while Path::new("/proc").join(session.to_string()).exists() || live_sessions().contains(&session) {
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause + pause / 4);
    }
    Ok(())
}

/// The profiles that are in use without a lease.
#[derive(Default)]
pub(super) struct Sessions {
    pub profiles: BTreeSet<Id>,
    /// The files of sessions that have ended.
    pub ended: Vec<PathBuf>,
}

impl Sessions {
    pub fn find(store: &Store) -> Result<Self> {
        let mut sessions = Self::default();
        // A program that was started in such a shell may have left its session.
        for mut environment in processes().filter_map(|process| process.environ().ok()) {
            let profile = environment.remove(std::ffi::OsStr::new(PROFILE)).map(PathBuf::from);
            let in_use = profile.and_then(|path| file_name(&path).parse::<Id>().ok());
            sessions
                .profiles
                .extend(in_use.filter(|id| store.has(Shelf::Profiles, id) || store.has_lock_file(id, Shelf::Profiles)));
        }
        let here = machine();
        let live = live_sessions();
        for path in children(&store.area(Area::Sessions))? {
            let name = file_name(&path);
            let [machine, session, id] = name.split(' ').collect::<Vec<_>>()[..] else { continue };
            let (Ok(session), Ok(id), Ok(metadata)) = (session.parse(), id.parse(), path.metadata()) else { continue };
            // `/proc` may hide other users' processes.
            let can_be_seen = machine == here && (is_own(&metadata) || nix::unistd::geteuid().is_root());
            let is_live = if can_be_seen {
                live.contains(&session)
            } else {
                !metadata.modified()?.elapsed().is_ok_and(|age| age > UNSEEN_LIFE)
            };
            if is_live {
                sessions.profiles.insert(id);
            } else {
                sessions.ended.push(path);
            }
        }
        Ok(sessions)
    }
}
