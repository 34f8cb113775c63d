//! What keeps entries in the store: projects, their generations and tasks, and running programs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::closure;
use crate::activate::PROFILE;
use crate::common::error::Hint;
use crate::common::files::{Format, children, file_name, read_json, read_text, write_atomic};
use crate::common::names::Id;
use crate::lock::file::{self, Lock};
use crate::lock::generations::History;
use crate::lock::project;
use crate::profile::compose::Profile;
use crate::seal::task::LastRun;
use crate::store::{Area, Shelf, Store};

/// One reason to keep some entries.
#[derive(Serialize)]
pub struct Root {
    /// The reason, in words.
    pub reason: String,
    /// The entries.
    #[serde(skip)]
    pub keeps: BTreeSet<Id>,
}

/// The reasons that hold, and the records of those that have lapsed.
#[derive(Default)]
pub struct Roots {
    /// Those that hold.
    pub live: Vec<Root>,
    /// Files and folders that record projects, generations and sessions that no longer count.
    pub lapsed: Vec<PathBuf>,
}

impl Roots {
    /// Finds them. Given a `cutoff`, whatever was used since is kept too, and generations from before it lapse.
    pub fn find(store: &Store, cutoff: Option<SystemTime>) -> Result<Self> {
        let mut roots = Self::default();
        for history in History::all(&store.area(Area::Projects))? {
            match history.root()?.filter(|root| root.join(project::FILE).try_exists().unwrap_or(true)) {
                Some(root) => roots
                    .add_project(&history, &root, cutoff)
                    .with_context(|| format!("cannot tell what `{}` uses", root.display()))?,
                None => roots.lapsed.push(history.folder().into()),
            }
        }
        for path in children(&store.area(Area::Keepers))? {
            if file_name(&path).starts_with('.') {
                roots.lapsed.push(path);
                continue;
            }
            let Keeper { file, keeps, .. } = read_json(&path).hint("delete that file to give up what it keeps")?;
            if file.try_exists().unwrap_or(true) {
                roots.live.push(Root { reason: format!("the file {}", file.display()), keeps });
            } else {
                roots.lapsed.push(path);
            }
        }
        let mut running = profiles_in_environments();
        for session in children(&store.area(Area::Sessions))? {
            match live_session(&session) {
                Some(id) => drop(running.insert(id)),
                None => roots.lapsed.push(session),
            }
        }
        let profiles = crate::profile::all(store)?
            .into_iter()
            .map(|(_, summary)| (summary.id.clone(), closure(&summary).cloned().collect()));
        let objects = store.ids(Shelf::Objects)?.into_iter().map(|id| (id.clone(), BTreeSet::from([id])));
        for (id, keeps) in profiles.chain(objects) {
            if running.contains(&*id) || store.is_leased(&id)? {
                roots.live.push(Root { reason: format!("a running shell or build of {}", id.label()), keeps });
            } else if store.last_used(&id)?.zip(cutoff).is_some_and(|(used, cutoff)| used >= cutoff) {
                roots.live.push(Root { reason: format!("recent use of {}", id.label()), keeps });
            }
        }
        Ok(roots)
    }

    /// Every entry that some reason keeps.
    pub fn kept(&self) -> BTreeSet<Id> {
        self.live.iter().flat_map(|root| root.keeps.clone()).collect()
    }

    fn add_project(&mut self, history: &History, root: &Path, cutoff: Option<SystemTime>) -> Result<()> {
        let (path, current) = (root.join(file::FILE), history.current()?);
        // A lock in the middle of a merge cannot be read; the current generation stands for it.
        if let Some(lock) = read_text(&path).ok().flatten().and_then(|text| Lock::parse(&text, &path).ok()) {
            self.add_lock(&lock, &format!("the project {}", root.display()));
        }
        for (number, path) in history.numbers()? {
            let generation = history.get(number).hint("delete that file to give the generation up")?;
            if Some(number) != current && cutoff.is_some_and(|cutoff| generation.created < cutoff) {
                self.lapsed.push(path);
            } else {
                self.add_lock(
                    &Lock::parse(&generation.lock, &path)?,
                    &format!("generation {number} of {}", root.display()),
                );
            }
        }
        for object in LastRun::objects(history)? {
            self.live
                .push(Root { reason: format!("{} of {}", object.label(), root.display()), keeps: [object].into() });
        }
        Ok(())
    }

    fn add_lock(&mut self, lock: &Lock, owner: &str) {
        for (name, locked) in &lock.profiles {
            let keeps = locked
                .plans
                .values()
                .flat_map(|plan| closure(&Profile::new(plan).summary).cloned().collect::<Vec<_>>());
            self.live.push(Root { reason: format!("the profile `{name}` in {owner}"), keeps: keeps.collect() });
        }
    }
}

/// The profiles that running processes were started in. This finds those that have closed their lease.
fn profiles_in_environments() -> BTreeSet<String> {
    let prefix = format!("{PROFILE}=");
    let processes = children("/proc".as_ref())
        .unwrap_or_default()
        .into_iter()
        .filter(|path| file_name(path).parse::<u32>().is_ok());
    let profile = |process: PathBuf| {
        let environment = std::fs::read(process.join("environ")).ok()?;
        let value = environment.split(|byte| *byte == 0).find_map(|entry| entry.strip_prefix(prefix.as_bytes()))?;
        Some(file_name(Path::new(&*String::from_utf8_lossy(value))))
    };
    processes.filter_map(profile).collect()
}

#[derive(Serialize, Deserialize)]
struct Keeper {
    format: Format,
    file: PathBuf,
    keeps: BTreeSet<Id>,
}

/// Keeps some entries for as long as `file` exists, in place of any that it kept before.
pub fn keep_for_file(store: &Store, file: &Path, keeps: BTreeSet<Id>) -> Result<()> {
    let _no_gc = store.lock_shared()?;
    let keeper = Keeper { format: Format, file: fs_err::canonicalize(file)?, keeps };
    let name = blake3::hash(keeper.file.as_os_str().as_encoded_bytes()).to_hex();
    write_atomic(&store.area(Area::Keepers).join(&name[..32]), serde_json::to_vec(&keeper)?)
}

fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().replace(['/', ' '], "_")
}

/// Keeps the profile `id` for as long as the caller's terminal session lasts. A shell that only `eval`s holds no lease.
pub fn keep_for_session(store: &Store, id: &Id) -> Result<()> {
    let session = nix::unistd::getsid(None)?;
    fs_err::write(store.make_area(Area::Sessions)?.join(format!("{} {session} {id}", host_name())), "")?;
    Ok(())
}

/// The profile that a session file keeps, unless its session has ended. Another machine's cannot be checked, and lasts a month.
fn live_session(path: &Path) -> Option<String> {
    const MONTH_SECONDS: u64 = 30 * 24 * 3600;
    let name = file_name(path);
    let [host, session, id] = name.split(' ').collect::<Vec<_>>()[..] else { return None };
    let is_live = if host == host_name() {
        Path::new("/proc").join(session).exists()
    } else {
        path.metadata().ok()?.modified().ok()?.elapsed().map_or(true, |age| age.as_secs() < MONTH_SECONDS)
    };
    is_live.then(|| id.to_owned())
}
