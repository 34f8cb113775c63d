use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::cli::context::{Context, Flags};
use crate::cli::output;
use crate::cli::target::Target;
use crate::common::files::write_atomic;
use crate::profile::View;
use crate::share::image::Image;
use crate::share::module::{self, Language};
use crate::upkeep::closure;
use crate::upkeep::roots::keep_for_file;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    kind: Kind,
}

#[derive(clap::Subcommand)]
enum Kind {
    /// Make an image of the sealed view, and print its digest
    Oci {
        #[command(flatten)]
        target: Target,
        /// The OCI archive to write
        #[arg(short, long, value_name = "FILE", required_unless_present = "push")]
        out: Option<PathBuf>,
        /// Where to push it, as in `registry.example/team/cuda:11.8`
        #[arg(long, value_name = "IMAGE")]
        push: Option<oci_client::Reference>,
        /// Talk to the registry without TLS
        #[arg(long, requires = "push")]
        plain_http: bool,
    },
    /// Write a modulefile; `gc` keeps the profile while that file exists
    Modulefile {
        #[command(flatten)]
        target: Target,
        /// The file to write: for Lmod if it ends in `.lua`, else for Environment Modules
        #[arg(short, long, value_name = "FILE")]
        out: PathBuf,
    },
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    match &args.kind {
        Kind::Oci { target, out, push, plain_http } => {
            let ready = target.ready(&context, View::Sealed)?;
            let scratch = ready.store.scratch()?;
            let image = Image::new(&ready.activation(), scratch.path())?;
            out.iter().try_for_each(|path| image.write_archive(path))?;
            if let Some(reference) = push {
                image
                    .push(reference, *plain_http, context.fetcher()?)
                    .with_context(|| format!("cannot push {reference}"))?;
            }
            output::lines([image.digest()])
        }
        Kind::Modulefile { target, out } => {
            let ready = target.ready(&context, View::Host)?;
            let language =
                if out.extension().is_some_and(|ending| ending == "lua") { Language::Lua } else { Language::Tcl };
            write_atomic(out, module::text(&ready.activation(), language)?)?;
            keep_for_file(ready.store, out, closure(&ready.summary).cloned().collect())
        }
    }
}
