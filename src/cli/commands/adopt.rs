use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::catalog::manifest::Role;
use crate::cli::context::{Context, Flags};
use crate::cli::output;
use crate::cli::target::parse;
use crate::common::report;
use crate::import::adopt;
use crate::resolve::plan::Object;
use crate::spec::Term;
use crate::upkeep::roots::keep_for_file;

#[derive(clap::Args)]
pub struct Args {
    /// An installed toolkit's folder, or an archive
    path: PathBuf,
    /// What it is, if its headers do not say, as in `cudnn-8.0.5`
    #[arg(long = "as", value_name = "NAME-VERSION", value_parser = parse::<Term>)]
    named: Option<Term>,
    /// The toolkit that it was built for, as in `cuda-11`
    #[arg(long = "for", value_name = "TOOLKIT", value_parser = parse::<Term>)]
    toolkit: Option<Term>,
    /// Where a package that the catalog lacks goes in a profile
    #[arg(long, default_value = "library")]
    role: Role,
    /// The folder of manifests to write into [default: the project's, else the user's]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    let (store, fetcher, scratch) = (context.store()?, context.fetcher()?, context.store()?.scratch()?);
    let mut draft = adopt::pin(context.catalog()?, &args.path, args.named.as_ref(), scratch.path(), fetcher)?;
    drop(scratch);
    draft.role = args.role;
    if let Some(toolkit) = &args.toolkit {
        draft.build_for(context.catalog()?, toolkit)?;
    }
    let (objects, _no_gc) = (draft.objects(), store.lock_shared()?);
    store.install(&objects, &std::collections::BTreeSet::new(), fetcher).context("cannot take it into the store")?;
    let manifest = draft.save(&context.folder_for_pins(args.out.as_deref())?, "gpustore adopt")?;
    // The original may be deleted now, so the store must not let go of its copy.
    keep_for_file(store, &manifest, objects.iter().map(Object::id).collect())?;
    report::notice(format_args!("Wrote `{}`", manifest.display()));
    output::lines([format!("{}-{}@{}", draft.name, draft.release.version, draft.release.edition)])
}
