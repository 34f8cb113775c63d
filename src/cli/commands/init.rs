use anyhow::Result;

use crate::cli::context::{Context, Flags};
use crate::cli::target::{Options, parse};
use crate::cli::{auto, editions, pins};
use crate::common::files::read_text;
use crate::common::names::Name;
use crate::common::report;
use crate::lock::edit;
use crate::lock::project::{DEFAULT_PROFILE, FILE, Project};
use crate::spec::Spec;

#[derive(clap::Args)]
pub struct Args {
    /// Packages, as in `cuda-11.8+cudnn-8`
    #[arg(value_parser = parse::<Spec>)]
    spec: Spec,
    /// The new profile's name
    #[arg(short, long, value_name = "NAME", default_value = DEFAULT_PROFILE)]
    profile: Name,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let root = std::env::current_dir()?;
    let text = read_text(&root.join(FILE))?.unwrap_or_else(edit::new_file);
    let context = Context::with_project(flags, Some(Project::parse(&root, text.clone())?))?;
    let mut request = args.options.over(auto::expand(&context, &args.spec)?.into());
    request.spec = editions::choose(&context, &request)?.1;
    pins::rewrite(&context, &root, edit::add_profile(&text, &args.profile, &request)?)?;
    report::notice(format_args!("Wrote `{FILE}` and its lock; commit both"));
    Ok(())
}
