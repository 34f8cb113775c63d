use anyhow::{Context as _, Result};

use crate::cli::context::{Context, Flags};
use crate::cli::output::Json;
use crate::cli::pins;
use crate::common::commas;
use crate::common::error::{Hint, refuse};
use crate::lock::diff;
use crate::lock::file::Lock;
use crate::lock::generations::{Generation, History};

#[derive(clap::Args)]
pub struct Args {
    /// The older generation [default: the one before the newer]
    from: Option<u32>,
    /// The newer generation [default: the current]
    to: Option<u32>,
    #[command(flatten)]
    json: Json,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    let history = context.history()?;
    let (_, text) = pins::read(context.project()?)?.context("the project has no lock").hint("run `gpustore lock`")?;
    let to = args.to.unwrap_or(pins::remember(&context, &text)?);
    let from = args.from.or(history.numbers()?.into_keys().rfind(|number| *number < to));
    let old = from.map(|number| generation(&history, number)).transpose()?.map(|(_, lock)| lock).unwrap_or_default();
    args.json.or_lines(&diff::describe(&old, &generation(&history, to)?.1), Vec::clone)
}

/// A generation and its lock.
pub fn generation(history: &History, number: u32) -> Result<(Generation, Lock)> {
    let kept = history.numbers()?;
    let Some(path) = kept.get(&number) else {
        refuse!("there is no generation {number}"; "this project has {}", commas(kept.keys()));
    };
    let generation = history.get(number)?;
    let lock = Lock::parse(&generation.lock, path)?;
    Ok((generation, lock))
}
