//! Gives the `compile_commands.json` of a sealed build the host's paths, for clangd and other tools there.

use std::path::{Path, PathBuf};

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::Value;

use super::Job;
use super::view::PROJECT;
use crate::common::error::one_line;
use crate::common::files::{file_name, write_atomic};
use crate::common::report;
use crate::profile::SEALED_ROOT;
use crate::store::Shelf;

const FILE: &str = "compile_commands.json";
const MAX_BYTES: u64 = 1 << 30;
/// The starts of the names of folders that hold one build folder for each preset.
const PRESETS: [&str; 2] = ["build", "out"];

/// Links are left out, since they may lead out of the project.
fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()).collect()
}

/// Where build systems put the file. Searching the whole project would take long.
fn usual_folders(job: &Job) -> Vec<PathBuf> {
    let mut tops = vec![job.folder.to_owned(), job.start_in(job.folder)];
    tops.dedup();
    let mut folders: Vec<PathBuf> = tops.iter().flat_map(|top| subfolders(top)).collect();
    for _ in 0..2 {
        let holds_presets = |folder: &&PathBuf| PRESETS.iter().any(|start| file_name(folder).starts_with(start));
        let deeper: Vec<PathBuf> = folders.iter().filter(holds_presets).flat_map(|folder| subfolders(folder)).collect();
        folders.extend(deeper);
    }
    folders.extend(tops);
    folders.sort();
    folders.dedup();
    folders
}

fn rewrite(job: &Job, path: &Path) -> Result<()> {
    let text = fs_err::read(path)?;
    // The script of a build may have left anything under that name.
    let Ok(mut entries) = serde_json::from_slice::<Vec<serde_json::Map<String, Value>>>(&text) else { return Ok(()) };
    let folder_of = |entry: &serde_json::Map<_, Value>| Some(PathBuf::from(entry.get("directory")?.as_str()?));
    let is_inside = |folder: PathBuf| folder.starts_with(PROJECT) && !folder.starts_with(job.folder);
    if !entries.iter().filter_map(folder_of).any(is_inside) {
        return Ok(());
    }
    let shelf = job.sandbox.activation.profile_store.shelf(Shelf::SealedProfiles);
    // A path starts a word, or follows an option such as `-I`.
    let start = Regex::new(&format!(r#"((?:^|[\s"'=,])(?:-\w+)?)({PROJECT}|{SEALED_ROOT})(/|\s|"|$)"#))?;
    for (key, value) in entries.iter_mut().flatten() {
        let on_host = |found: &Captures| {
            let host = if &found[2] == PROJECT { job.folder } else { &shelf }.to_string_lossy();
            let needs_escape = |c: char| key == "command" && (c.is_whitespace() || "\"'\\".contains(c));
            let host: String =
                host.chars().flat_map(|c| needs_escape(c).then_some('\\').into_iter().chain([c])).collect();
            format!("{}{host}{}", &found[1], &found[3])
        };
        let texts = match value {
            Value::Array(words) => words.as_mut_slice(),
            other => std::slice::from_mut(other),
        };
        for text in texts {
            if let Value::String(text) = text {
                *text = start.replace_all(text, on_host).into_owned();
            }
        }
    }
    write_atomic(path, serde_json::to_vec_pretty(&entries)?)
}

/// Rewrites each such file that was written since `job` began. The build has ended, so a failure is only a warning.
pub fn translate(job: &Job) {
    let began = job.scratch.path().metadata().and_then(|metadata| metadata.modified()).ok();
    for path in usual_folders(job).iter().map(|folder| folder.join(FILE)) {
        let is_new = path
            .symlink_metadata()
            .is_ok_and(|it| it.is_file() && it.len() <= MAX_BYTES && it.modified().ok() >= began);
        if is_new && let Err(error) = rewrite(job, &path) {
            report::warn(format_args!("`{}` keeps the seal's paths: {}", path.display(), one_line(&error)));
        }
    }
}
