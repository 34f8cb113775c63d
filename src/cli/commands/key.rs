use anyhow::Result;

use crate::cli::context::Flags;
use crate::cli::{output, ready_made};
use crate::common::report;
use crate::share::keys::SecretKey;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args, _: Flags) -> Result<()> {
    let path = ready_made::key_path()?;
    let create = || {
        SecretKey::create(&path)
            .inspect(|_| report::notice(format_args!("Wrote the secret key to `{}`", path.display())))
    };
    output::lines([SecretKey::read(&path)?.map_or_else(create, Ok)?.public()])
}
