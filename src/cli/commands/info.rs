use std::collections::VecDeque;

use anyhow::Result;
use indicatif::DecimalBytes;
use serde::Serialize;

use crate::catalog::manifest::Role;
use crate::catalog::source::{Location, Sha256};
use crate::catalog::{Catalog, is_build_tested};
use crate::cli::args::Flags;
use crate::cli::args::TargetArgs;
use crate::cli::output::{Json, table};
use crate::common::commas;
use crate::common::names::{Id, Name};
use crate::host::Platform;
use crate::profile::compose::Profile;
use crate::resolve::plan::{Object, Package, Plan};
use crate::resolve::{Resolver, package};
use crate::spec::Request;
use crate::spec::version::Version;

/// More combinations of editions than this say nothing new.
const MAX_EDITIONS: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The platform to resolve a spec for [default: this machine's]
    #[arg(long, requires = "spec")]
    platform: Option<Platform>,
    #[command(flatten)]
    json: Json,
}

#[derive(Serialize)]
struct Info {
    platform: Platform,
    /// Best first.
    editions: Vec<Edition>,
}

#[derive(Serialize)]
struct Edition {
    /// A spec that gives exactly these GPU packages.
    spec: String,
    profile: Id,
    packages: Vec<PackageInfo>,
}

#[derive(Serialize)]
struct PackageInfo {
    name: Name,
    version: Version,
    edition: Name,
    role: Role,
    build_tested: bool,
    licence: Option<String>,
    note: Option<String>,
    /// Those that it has, whether asked for or not.
    components: Vec<Name>,
    sources: Vec<SourceInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requirements: Option<String>,
}

#[derive(Serialize)]
struct SourceInfo {
    object: Id,
    origin: &'static str,
    path: String,
    size: Option<u64>,
    transfer_size: u64,
    sha256: Sha256,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let (engine, target) = args.target.open(flags)?;
    let catalog = engine.catalog()?;
    let platform = args.platform.unwrap_or(Platform::HOST);
    let plans = match args.target.spec {
        Some(_) => every_edition(Resolver { platform, ..engine.resolver()? }, &engine.request(&target)?)?,
        None => vec![engine.preview(&target)?],
    };
    let info = Info { platform, editions: plans.iter().map(|plan| edition(catalog, plan)).collect() };
    args.json.or_lines(&info, |info| info.editions.iter().flat_map(|edition| text(edition, flags.verbose)).collect())
}

/// Each plan that passing over editions leads to, those that pass over fewest first.
fn every_edition(resolver: Resolver, request: &Request) -> Result<Vec<Plan>> {
    let mut queue = VecDeque::from([(resolver.resolve(request)?, resolver)]);
    let mut plans = Vec::new();
    while let Some((plan, resolver)) = queue.pop_front().filter(|_| plans.len() < MAX_EDITIONS) {
        if !plans.contains(&plan) {
            let next =
                plan.packages.iter().filter_map(|package| resolver.alternatives(request, package).into_iter().next());
            queue.extend(next.map(|other| (other.plan, other.resolver)));
            plans.push(plan);
        }
    }
    Ok(plans)
}

fn edition(catalog: &Catalog, plan: &Plan) -> Edition {
    let describe = |it: &Package| {
        let family = catalog.find(&it.name);
        let release = family.and_then(|family| {
            family.releases_for(plan.platform).find(|r| (&r.version, &r.edition) == (&it.version, &it.edition))
        });
        let components = family.zip(release).and_then(|(family, release)| {
            let pick = package::expand(&family.rule(release, plan.platform).pick, release, plan.platform).ok()?;
            Some(package::components(&pick, release).into_iter().cloned().collect())
        });
        PackageInfo {
            name: it.name.clone(),
            version: it.version.clone(),
            edition: it.edition.clone(),
            role: it.role,
            build_tested: is_build_tested(&it.to_string(), plan.platform),
            licence: it.setup.licence.clone(),
            note: it.setup.note.clone(),
            components: components.unwrap_or_default(),
            requirements: it.given.requirements.clone(),
            sources: it.objects.iter().map(source).collect(),
        }
    };
    let (gpu, rest): (Vec<&Package>, _) =
        plan.packages.iter().filter(|it| it.role != Role::Base).partition(|it| it.role <= Role::Library);
    let spec = if gpu.is_empty() { rest } else { gpu }.iter().map(ToString::to_string).collect::<Vec<_>>().join("+");
    Edition { spec, profile: Profile::new(plan).summary.id, packages: plan.packages.iter().map(describe).collect() }
}

fn source(object: &Object) -> SourceInfo {
    let source = &object.source;
    let (origin, path) = match &source.from {
        Location::Origin(origin, path) => (origin.name(), path.to_string()),
        Location::Url(url) => ("url", url.to_string()),
        Location::File(path) | Location::Folder(path) => ("file", path.display().to_string()),
    };
    SourceInfo {
        object: object.id(),
        origin,
        path,
        size: source.size,
        transfer_size: source.transfer_size(),
        sha256: source.sha256,
    }
}

fn text(edition: &Edition, every_source: bool) -> Vec<String> {
    let row = |it: &PackageInfo| {
        let size = DecimalBytes(it.sources.iter().map(|source| source.transfer_size).sum());
        let origins: std::collections::BTreeSet<_> = it.sources.iter().map(|source| source.origin).collect();
        let status = match it.role {
            Role::Base => "for sandboxed builds only",
            _ if it.build_tested => "build-tested",
            _ => "not build-tested",
        };
        [
            format!("  {}-{}@{}", it.name, it.version, it.edition),
            size.to_string(),
            format!("{} from {}", it.sources.len(), commas(origins)),
            status.into(),
        ]
    };
    let mut lines = vec![edition.spec.clone()];
    for (line, it) in table(edition.packages.iter().map(row)).into_iter().zip(&edition.packages) {
        lines.push(line);
        lines.extend(it.note.iter().map(|note| format!("      {note}")));
        lines.extend((it.components.len() > 1).then(|| format!("      components: {}", commas(&it.components))));
        let sources = it.sources.iter().filter(|_| every_source || it.role <= Role::Library);
        lines.extend(
            sources.map(|source| {
                format!("      {}:{} ({})", source.origin, source.path, DecimalBytes(source.transfer_size))
            }),
        );
    }
    lines.push(String::new());
    lines
}
