use anyhow::{Context as _, Result};

use super::diff::generation;
use crate::cli::context::{Context, Flags};
use crate::cli::{output, pins};
use crate::common::error::Hint;
use crate::common::files::write_atomic;
use crate::common::report;
use crate::lock::{diff, file, project};

#[derive(clap::Args)]
pub struct Args {
    /// The generation to go to [default: the one before the current]
    generation: Option<u32>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    let (project, history) = (context.project()?, context.history()?);
    let (old, old_text) = pins::read(project)?.context("the project has no lock").hint("run `gpustore lock`")?;
    // Saves the files as they are, so that going back loses nothing.
    let current = pins::remember(&context, &old_text)?;
    let previous = history.numbers()?.into_keys().rfind(|number| *number < current);
    let number = args.generation.or(previous).context("there is no earlier generation")?;
    let (saved, lock) = generation(&history, number)?;
    if lock.staleness(project)?.is_some() {
        write_atomic(&project.root.join(project::FILE), &saved.project)?;
        report::notice(format_args!(
            "Restored `{}` too; `gpustore rollback {current}` brings yours back",
            project::FILE
        ));
    }
    write_atomic(&project.root.join(file::FILE), &saved.lock)?;
    history.set_current(number)?;
    report::notice(format_args!("Now at generation {number}"));
    output::lines(diff::describe(&old, &lock))
}
