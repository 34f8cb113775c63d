use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};

use crate::cli::context::{Context, Flags};
use crate::cli::output;
use crate::host::Platform;
use crate::profile::View;
use crate::profile::compose::Profile;
use crate::share::bundle;
use crate::store::Shelf;
use crate::upkeep::closure;
use crate::upkeep::roots::keep_for_file;

#[derive(clap::Args)]
pub struct Args {
    /// The bundle
    file: PathBuf,
    /// Refuse it unless it has the digest that `bundle` printed
    #[arg(long)]
    digest: Option<String>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(Flags { offline: true, ..flags })?;
    context.with_installer(|installer| {
        let plans = bundle::read(installer.store, &args.file, args.digest.as_deref());
        let (plans, mut kept) = (plans.with_context(|| format!("cannot use `{}`", args.file.display()))?, Vec::new());
        for profile in plans.iter().map(Profile::new) {
            let is_whole = profile.summary.objects(View::Sealed).all(|id| installer.store.has(Shelf::Objects, id));
            ensure!(is_whole, "the bundle lacks a part of {}", profile.summary.id);
            ensure!(profile.plan.platform == Platform::HOST, "the bundle is for {}", profile.plan.platform);
            installer.install(&profile, View::Host)?;
            drop(installer.store.lease(&profile.summary.id)?);
            output::lines([installer.store.path(Shelf::Host, &profile.summary.id).display()])?;
            kept.extend(closure(&profile.summary).cloned());
        }
        keep_for_file(installer.store, &args.file, kept.into_iter().collect())
    })
}
