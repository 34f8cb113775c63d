use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

use crate::activate::changes::{self, Changes, Env};
use crate::activate::format::Format;
use crate::activate::shell::MANUAL;
use crate::cli::context::{Context, Flags};
use crate::cli::output;
use crate::cli::target::Target;
use crate::common::error::{one_line, refuse};
use crate::common::{dirs, report};
use crate::lock::generations::History;
use crate::lock::project::Project;
use crate::lock::{file, project};
use crate::profile::View;
use crate::store::{Area, Shelf};

/// What the hook last saw. While that holds, it reads no file and prints nothing.
const SEEN: &str = "GPUSTORE_HOOK";

#[derive(clap::Args)]
pub struct Args {
    format: Format,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let root = Project::find_root().unwrap_or_default();
    let seen = root.as_deref().map(fingerprint);
    if std::env::var_os(MANUAL).is_some() || seen == std::env::var(SEEN).ok() {
        return Ok(());
    }
    let old = changes::current();
    // A profile that the user activated by hand is left alone, unless a project's takes its place.
    let outside = || if old.contains_key(SEEN) { changes::undo(&old) } else { old.clone() };
    // A prompt must never write a lock or start a download.
    let activated = root.map(|_| {
        project_changes(Flags { locked: true, offline: true, ..flags }).and_then(|changes| changes.apply(&old))
    });
    let activated =
        activated.transpose().inspect_err(|error| report::always(format_args!("gpustore: {}", one_line(error))));
    let mut new: Env = activated.ok().flatten().unwrap_or_else(outside);
    new.remove(SEEN);
    new.extend(seen.map(|seen| (SEEN.to_owned(), seen)));
    output::print(&args.format.render(&old, &new, &[])?)
}

/// Changes when the project, the user's consent or the set of built profiles does.
fn fingerprint(root: &Path) -> String {
    let store = dirs::store().unwrap_or_default();
    let consent = History::of(&store.join(Area::Projects.name()), root).consent_path();
    let files = [root.join(project::FILE), root.join(file::FILE), consent, store.join(Shelf::Host.name())];
    let states = files.map(|file| file.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec())));
    blake3::hash(format!("{states:?}").as_bytes()).to_hex()[..16].to_owned()
}

fn project_changes(flags: Flags) -> Result<Changes> {
    let (context, target) = (Context::here(flags)?, Target::default());
    let Some(mut ready) = target.built(&context, &target.id(&context)?, View::Host)? else {
        refuse!("this project's profile is not installed"; "run `gpustore install`");
    };
    if !ready.settings.env.is_empty() && !context.history()?.is_allowed(context.project()?)? {
        report::always("gpustore: left out this project's `env`; read `gpustore.toml`, then run `gpustore allow`");
        ready.settings.env.clear();
    }
    ready.activation().on_host()
}
