use std::path::PathBuf;

use anyhow::{Context as _, Result};

use crate::catalog::source::{Location, Origin};
use crate::cli::args::Flags;
use crate::cli::args::parse;
use crate::cli::output;
use crate::common::error::Hint;
use crate::common::names::Name;
use crate::conda;
use crate::engine::Engine;
use crate::host::Platform;
use crate::import::{Draft, deb, nvidia};
use crate::spec::Term;
use crate::spec::version::Version;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Publisher {
    Conda,
    Debian,
    Nvidia,
    Amd,
}

#[derive(clap::Args)]
pub struct Args {
    /// Whose packages to pin
    publisher: Publisher,
    /// The package and version, as in `cuda-12.9.1`
    #[arg(value_name = "NAME-VERSION", value_parser = parse::<Term>)]
    term: Term,
    /// Pin the conda build for this toolkit, as in `cuda-12`
    #[arg(long = "for", value_name = "TOOLKIT", value_parser = parse::<Term>)]
    toolkit: Option<Term>,
    /// The Debian or Ubuntu release to read, as in `bookworm`
    #[arg(long, required_if_eq_any = [("publisher", "debian"), ("publisher", "amd")])]
    suite: Option<Name>,
    /// The platform to pin for; NVIDIA's indexes give both [default: this machine's]
    #[arg(long)]
    platform: Option<Platform>,
    /// Read this `Packages` or `redistrib_*.json` instead of fetching it
    #[arg(long, value_name = "FILE")]
    index: Vec<PathBuf>,
    /// Read this `repodata.json` instead of fetching conda-forge's
    #[arg(long, value_name = "FILE")]
    repodata: Vec<PathBuf>,
    /// The folder of manifests to write into [default: the project's, else the user's]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let engine = Engine::for_spec(flags.policy())?;
    let indexes =
        args.index.iter().map(|file| Ok(Location::File(std::path::absolute(file)?))).collect::<Result<Vec<_>>>()?;
    let drafts = match args.publisher {
        Publisher::Conda => vec![args.pin_conda(&engine)?],
        Publisher::Debian => vec![args.pin_debs(&engine, Origin::Debian, indexes)?],
        Publisher::Amd => vec![args.pin_debs(&engine, Origin::Amd, indexes)?],
        Publisher::Nvidia => nvidia::pin(
            engine.catalog()?,
            &args.term.name,
            &args.version()?,
            indexes.into_iter().next(),
            engine.fetcher()?,
        )?,
    };

    for draft in drafts {
        output::lines([engine.save_pins(&draft, args.out.as_deref(), &args.command(&draft))?.display()])?;
    }
    Ok(())
}

impl Args {
    fn version(&self) -> Result<Version> {
        self.term
            .version
            .clone()
            .context("no version is named")
            .hint(format!("write it as in `{}-1.2.3`", self.term.name))
    }

    /// The command that pins `draft` again.
    fn command(&self, draft: &Draft) -> String {
        let platform = (draft.platform != Platform::X86_64 && !matches!(self.publisher, Publisher::Nvidia))
            .then(|| format!(" --platform {}", draft.platform));
        let options = [
            self.toolkit.as_ref().map(|it| format!(" --for {it}")),
            self.suite.as_ref().map(|it| format!(" --suite {it}")),
            platform,
        ];
        format!(
            "gpustore import {} {}{}",
            draft.release.edition,
            self.term,
            options.into_iter().flatten().collect::<String>()
        )
    }

    fn pin_conda(&self, engine: &Engine) -> Result<Draft> {
        let catalog = engine.catalog()?;
        let platform = self.platform.unwrap_or(Platform::HOST);
        let index = conda::Index::load(&self.repodata, platform, engine.fetcher()?)?;
        let version = self.term.version.clone().map_or_else(|| index.newest_version(&self.term.name), Ok)?;
        let mut draft = Draft::new(catalog, &self.term.name, version, Origin::Conda, platform)?;
        let mut constraints = Vec::new();
        if let Some(toolkit) = &self.toolkit {
            let version = draft.build_for(catalog, toolkit)?;
            constraints.extend(
                Draft::new(catalog, &toolkit.name, version, Origin::Conda, platform)?
                    .rule
                    .into_iter()
                    .flat_map(|rule| rule.import.constrains),
            );
        }
        index.pin(&mut draft, &constraints)?;
        draft.pin_stubs(engine.fetcher()?)?;
        Ok(draft)
    }

    fn pin_debs(&self, engine: &Engine, origin: Origin, mut indexes: Vec<Location>) -> Result<Draft> {
        let fetcher = engine.fetcher()?;
        let platform = self.platform.unwrap_or(Platform::HOST);
        let version = self.version()?;
        let (root, sections, ending): (String, &[&str], _) = match origin {
            // AMD's folders drop a zero patch level.
            Origin::Amd if version.fields(3).strip_suffix(".0") == Some(version.fields(2)) => {
                (format!("rocm/apt/{}", version.fields(2)), &["main"], "gz")
            }
            Origin::Amd => (format!("rocm/apt/{version}"), &["main"], "gz"),
            _ => (".".into(), &["main", "non-free"], "xz"),
        };
        for section in sections.iter().filter(|_| self.index.is_empty()) {
            let path = format!(
                "{root}/dists/{}/{section}/binary-{}/Packages.{ending}",
                self.suite.as_deref().unwrap_or_default(),
                platform.debian()
            );
            indexes.push(Location::Origin(origin, path.parse()?));
        }
        let mut draft = Draft::new(engine.catalog()?, &self.term.name, version, origin, platform)?;
        if draft.rule.as_ref().is_some_and(|rule| !rule.import.solve.is_empty() || !rule.import.single.is_empty()) {
            conda::Index::load(&self.repodata, platform, fetcher)?.pin(&mut draft, &[])?;
        }
        deb::Index::load(&indexes, origin, &root, fetcher)?.pin(&mut draft, fetcher)?;
        Ok(draft)
    }
}
