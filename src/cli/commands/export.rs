use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::cli::args::{Flags, TargetArgs};
use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    export: Export,
}

#[derive(clap::Subcommand)]
enum Export {
    /// Make an image of the sealed view, and print its digest
    Oci {
        #[command(flatten)]
        target: TargetArgs,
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
        target: TargetArgs,
        /// The file to write: for Lmod if it ends in `.lua`, else for Environment Modules
        #[arg(short, long, value_name = "FILE")]
        out: PathBuf,
    },
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    match &args.export {
        Export::Oci { target, out, push, plain_http } => {
            let (engine, target) = target.open(flags)?;
            engine.with_image(&target, |image| {
                if let Some(path) = out {
                    image.write_archive(path)?;
                }
                if let Some(reference) = push {
                    image
                        .push(reference, *plain_http, engine.fetcher()?)
                        .with_context(|| format!("cannot push {reference}"))?;
                }
                output::lines([image.digest()])
            })
        }
        Export::Modulefile { target, out } => {
            let (engine, target) = target.open(flags)?;
            engine.export_module(&target, out)
        }
    }
}
