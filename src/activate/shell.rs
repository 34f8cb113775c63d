//! Starts the user's shell so that its own start-up files cannot undo the profile.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::changes::Changes;
use super::syntax::fish_word;
use crate::common::dirs;
use crate::common::files::file_name;

/// Carries the changes to the shell's start-up file, which applies them again.
pub const PENDING: &str = "GPUSTORE_SHELL";
/// Set in a shell that the user asked for, which the directory hook then leaves alone.
pub const MANUAL: &str = "GPUSTORE_MANUAL";

/// The command that starts `$SHELL` with the start-up files in `hooks`.
pub fn command(changes: &Changes, embedded: &Path) -> Result<Command> {
    let program = dirs::from_env("SHELL")
        .unwrap_or_else(|| PathBuf::from(if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }));
    let mut command = Command::new(&program);
    command.env(MANUAL, "1");
    match file_name(&program).as_str() {
        "bash" => command.arg("--rcfile").arg(embedded.join("bashrc")),
        "zsh" => command.envs(dirs::from_env("ZDOTDIR").map(|own| ("GPUSTORE_ZDOTDIR", own))).env("ZDOTDIR", embedded),
        "fish" => command
            .arg("--init-command")
            .arg(format!("source {}", fish_word(&embedded.join("init.fish").to_string_lossy()))),
        _ => {
            command.env("PS1", format!("({}) $ ", changes.set[super::NAME]));
            return Ok(command);
        }
    };
    command.env(PENDING, serde_json::to_string(changes)?).env("GPUSTORE_EXE", std::env::current_exe()?);
    Ok(command)
}
