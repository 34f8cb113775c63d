use anyhow::Result;

use crate::cli::context::{Context, Flags};
use crate::cli::output;
use crate::cli::pins::{self, Renewal};
use crate::common::error::refuse;
use crate::common::names::Name;
use crate::common::report;

#[derive(clap::Args)]
pub struct Args {
    /// The packages or profiles to move [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
    /// Move pins in this profile only
    #[arg(short, long, value_name = "NAME")]
    profile: Option<Name>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    let project = context.project()?;
    args.profile.as_ref().map(|name| project.profile(Some(name))).transpose()?;
    let lock = pins::read(project)?.unwrap_or_default().0;
    let is_known = |name: &&Name| project.profiles.contains_key(*name) || lock.has_package(&name.to_lowercase());
    if let Some(unknown) = args.names.iter().find(|name| !is_known(name)) {
        refuse!("the lock has no package or profile `{unknown}`"; "`gpustore info` lists a profile's packages");
    }
    let renewal = Renewal::new(&context, |profile, package| {
        let is_named = args.names.is_empty()
            || args.names.iter().any(|name| name == profile || name.eq_ignore_ascii_case(package));
        is_named && args.profile.as_ref().is_none_or(|only| only == profile)
    })?;
    let changes = renewal.changes.clone();
    renewal.save(&context)?;
    if changes.is_empty() {
        report::notice("Nothing changed");
    }
    output::lines(changes)
}
