use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use crate::cli::args::Flags;
use crate::cli::output::Json;
use crate::common::names::Name;
use crate::engine::Engine;
use crate::host::Platform;
use crate::spec::version::Version;

#[derive(clap::Args)]
pub struct Args {
    /// A word of a package's name or summary [default: list all]
    word: Option<String>,
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
struct Found<'a> {
    name: &'a Name,
    summary: &'a str,
    releases: BTreeSet<Release<'a>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Release<'a> {
    version: &'a Version,
    edition: &'a Name,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let engine = Engine::for_project(flags.policy())?;
    let catalog = engine.catalog()?;
    let word = args.word.as_deref().unwrap_or_default().trim().to_lowercase();
    let found: Vec<Found> = catalog
        .families()
        .filter(|family| family.name.contains(&word) || family.summary.to_lowercase().contains(&word))
        .map(|family| {
            let releases =
                family.releases_for(Platform::HOST).map(|it| Release { version: &it.version, edition: &it.edition });
            Found { name: &family.name, summary: &family.summary, releases: releases.collect() }
        })
        .collect();
    if found.is_empty() {
        catalog.get(&word)?;
    }
    args.json.or_lines(&found, |found| {
        let lines = found.iter().map(|package| {
            let series: BTreeSet<Version> = package.releases.iter().map(|release| release.version.series()).collect();
            let series: Vec<String> = series.iter().map(Version::to_string).collect();
            format!("{:12} {}\n{:12} {}", package.name, package.summary, "", series.join(" "))
        });
        lines.collect()
    })
}
