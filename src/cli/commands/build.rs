use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use crate::activate::Activation;
use crate::cli::context::{Context, Flags};
use crate::cli::ready_made;
use crate::cli::target::Target;
use crate::common::names::{Id, Name};
use crate::seal::task::Run;
use crate::seal::{Kind, Openings, Sandbox, bash};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Run a task of the project, unless its outputs are already in the store
    #[arg(long, value_name = "NAME", conflicts_with_all = ["spec", "command"])]
    task: Option<Name>,
    /// Build the task again, and name the outputs that differ
    #[arg(long, requires = "task", conflicts_with = "command")]
    check: bool,
    /// The command and its arguments
    #[arg(last = true, required_unless_present = "task", value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    openings: Openings,
}

pub fn run(args: &Args, flags: Flags) -> Result<u8> {
    let context = Context::here(flags)?;
    match &args.task {
        Some(name) => run_task(&context, name, args),
        None => run_sandboxed(&context, &args.target, &args.openings, &args.command, false),
    }
}

/// Runs `command` in the current folder.
pub fn run_sandboxed(
    context: &Context,
    target: &Target,
    openings: &Openings,
    command: &[OsString],
    interactive: bool,
) -> Result<u8> {
    let (kind, folder) = (Kind::Namespaces, &std::env::current_dir()?);
    // Probing costs a large part of what entering does, so a profile that is ready to be sealed is simply tried.
    if kind.is_allowed()?
        && let Some(ready) = target.at_hand(context, kind.view())?
        && let Some(status) =
            (Sandbox { kind, activation: ready.activation(), openings }).try_run(folder, command, interactive)?
    {
        return Ok(status);
    }
    let kind = Kind::choose()?;
    let ready = target.ready(context, kind.view())?;
    Sandbox { kind, activation: ready.activation(), openings }.run(folder, command, interactive)
}

fn run_task(context: &Context, name: &Name, Args { target, openings, check, .. }: &Args) -> Result<u8> {
    let project = context.project()?;
    let task = project.task(name)?;
    let target = Target { profile: target.profile.clone().or(task.profile.clone()), ..target.clone() };
    let (kind, mut settings) = (Kind::choose()?, target.settings(context)?);
    settings.env.extend(task.env.clone());
    let build = |folder: &Path| {
        let ready = target.ready(context, kind.view())?;
        let command = bash(&task.run);
        Sandbox { kind, activation: Activation { settings: &settings, ..ready.activation() }, openings }
            .run(folder, &command, false)
    };
    // A task that is run in several profiles keeps its last result in each.
    let (profile, state) =
        (&target.id(context)?, &context.history()?.task_path(name, project.profile(target.profile.as_ref())?.0));
    let substitute = &|ids: &[&Id]| ready_made::fetch(context, ids);
    Run {
        store: context.store()?,
        project: &project.root,
        name,
        task,
        profile,
        settings: &settings,
        kind,
        openings,
        state,
        substitute,
    }
    .run(*check, build)
}
