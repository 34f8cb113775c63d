use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use crate::activate::{PROFILE, running_driver};
use crate::cli::args::Flags;
use crate::cli::args::parse;
use crate::cli::output::Json;
use crate::common::files::read_json;
use crate::common::names::Name;
use crate::common::{commas, dirs};
use crate::doctor::loading::Folders;
use crate::doctor::{Finding, Status, crates, driver, file, machine, toolkits};
use crate::engine::Engine;
use crate::engine::Policy;
use crate::engine::target::Target;
use crate::host::torch::Torch;
use crate::profile::PLAN;
use crate::profile::compose::Profile;
use crate::resolve::plan::Plan;
use crate::spec::Spec;
use crate::spec::version::Version;
use crate::store::Shelf;

#[derive(clap::Args)]
pub struct Args {
    /// A program, library or wheel to examine instead of the machine
    file: Option<PathBuf>,
    /// The profile to check against [default: the active one, else the project's]
    #[arg(long, value_parser = parse::<Spec>)]
    spec: Option<Spec>,
    /// The project's profile to check against
    #[arg(short, long, value_name = "NAME", conflicts_with = "spec")]
    profile: Option<Name>,
    /// Judge this NVIDIA driver instead of the one that is loaded
    #[arg(long, value_name = "VERSION", value_parser = parse::<Version>)]
    driver: Option<Version>,
    #[command(flatten)]
    json: Json,
}

pub fn run(args: &Args, flags: Flags) -> Result<u8> {
    let target = Target { spec: args.spec.clone(), profile: args.profile.clone(), ..Target::default() };
    // Looking needs no download.
    let engine = Engine::open(Policy { offline: true, ..flags.policy() }, &target)?;
    let plan = plan(&engine, &target)?;
    let torch = engine.torch()?;
    let findings = match &args.file {
        Some(path) => examine_file(&engine, path, plan.as_ref(), torch.as_ref())?,
        None => args.examine_machine(&engine, plan.as_ref(), torch.as_ref())?,
    };
    args.json.or_lines(&findings, |findings| {
        let lines = |Finding { topic, status, text, fix }: &Finding| {
            let first = format!("{:8} {topic:10} {text}", format!("{status:?}").to_lowercase());
            [first].into_iter().chain(fix.as_ref().map(|fix| format!("{:19} fix: {fix}", "")))
        };
        findings.iter().flat_map(lines).collect()
    })?;
    Ok(findings.iter().any(|finding| finding.status == Status::Problem).into())
}

/// The profile to check against, if there is one.
fn plan(engine: &Engine, target: &Target) -> Result<Option<Plan>> {
    if target.spec.is_none() && target.profile.is_none() {
        if let Some(active) = dirs::from_env(PROFILE) {
            return read_json(&active.join(PLAN)).map(Some).context("cannot read the active profile");
        }
        if !engine.project().is_ok_and(|project| project.profile(None).is_ok()) {
            return Ok(None);
        }
    }
    engine.preview(target).map(Some)
}

impl Args {
    fn examine_machine(&self, engine: &Engine, plan: Option<&Plan>, torch: Option<&Torch>) -> Result<Vec<Finding>> {
        let store = engine.store()?;
        let resolver = &engine.resolver()?;
        let profile = plan.map_or("none; name one with `--spec` or `-p`".into(), |plan| {
            commas(&plan.packages)
                + &toolkits::hip_note_at(&store.path(Shelf::Profiles, &Profile::new(plan).summary.id).join("toolkit"))
        });
        let mut findings = vec![
            Finding::ok("profile", profile),
            driver::verdict(self.driver.clone().or_else(running_driver).as_ref(), plan, resolver),
            driver::gpus(),
            machine::sandbox(),
            machine::store(store)?,
        ];
        findings.extend(toolkits::strays(engine.catalog()?, store.home())?);
        findings.push(toolkits::torch(torch, plan, resolver));
        if let Some(plan) = plan {
            findings.extend(crates::too_old(&std::env::current_dir()?, plan));
        }
        Ok(findings)
    }
}

fn examine_file(engine: &Engine, path: &Path, plan: Option<&Plan>, torch: Option<&Torch>) -> Result<Vec<Finding>> {
    let store = engine.store()?;
    let summary = plan.map(|plan| Profile::new(plan).summary);
    let mut folders = Folders::of(store, summary.as_ref())?;
    folders.users.extend(torch.into_iter().flat_map(Torch::library_folders));
    file::examine(path, &folders, store.scratch()?.path())
}
