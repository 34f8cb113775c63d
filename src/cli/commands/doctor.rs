use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use crate::activate::{FALLBACK, LIBRARIES, PROFILE, running_driver};
use crate::cli::auto;
use crate::cli::context::{Context, Flags};
use crate::cli::output::Json;
use crate::cli::target::{Target, parse};
use crate::common::files::read_json;
use crate::common::names::Name;
use crate::common::{commas, dirs};
use crate::doctor::{Finding, Status, crates, driver, file, machine, toolkits};
use crate::host::Platform;
use crate::host::torch::Torch;
use crate::profile::compose::Profile;
use crate::profile::{PLAN, View};
use crate::resolve::Resolver;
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
    let context = Context::here(flags)?;
    let (plan, torch) = (args.plan(&context)?, auto::torch(&context)?);
    let findings = match &args.file {
        Some(path) => examine_file(&context, path, plan.as_ref(), torch.as_ref())?,
        None => args.examine_machine(&context, plan.as_ref(), torch.as_ref())?,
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

impl Args {
    /// Looking needs no download, and any edition will do.
    fn plan(&self, context: &Context) -> Result<Option<Plan>> {
        let target = Target { spec: self.spec.clone(), profile: self.profile.clone(), ..Target::default() };
        if self.spec.is_some() {
            let any = || Resolver::new(context.catalog()?, Platform::HOST).resolve(&target.request(context)?);
            return target.plan(&Context::here(Flags { offline: true, ..context.flags })?).or_else(|_| any()).map(Some);
        }
        if let Some(active) = dirs::from_env(PROFILE).filter(|_| self.profile.is_none()) {
            return read_json(&active.join(PLAN)).map(Some).context("cannot read the active profile");
        }
        let has_one =
            self.profile.is_some() || context.project.as_ref().is_some_and(|project| project.profile(None).is_ok());
        has_one.then(|| target.plan(context)).transpose()
    }

    fn examine_machine(&self, context: &Context, plan: Option<&Plan>, torch: Option<&Torch>) -> Result<Vec<Finding>> {
        let (store, resolver) = (context.store()?, &Resolver::new(context.catalog()?, Platform::HOST));
        let profile = plan.map_or("none; name one with `--spec` or `-p`".into(), |plan| {
            commas(&plan.packages)
                + &toolkits::hip_note_at(&store.path(Shelf::Host, &Profile::new(plan).summary.id).join("toolkit"))
        });
        let mut findings = vec![
            Finding::ok("profile", profile),
            driver::verdict(self.driver.clone().or_else(running_driver).as_ref(), plan, resolver),
            driver::gpus(),
            machine::sandbox(),
            machine::store(store)?,
        ];
        findings.extend(toolkits::strays(context.catalog()?, store.home())?);
        findings.push(toolkits::torch(torch, plan, resolver));
        if let Some(plan) = plan {
            findings.extend(crates::too_old(&std::env::current_dir()?, plan));
        }
        Ok(findings)
    }
}

fn examine_file(context: &Context, path: &Path, plan: Option<&Plan>, torch: Option<&Torch>) -> Result<Vec<Finding>> {
    let store = context.store()?;
    let lists = ["LD_LIBRARY_PATH", LIBRARIES, FALLBACK].into_iter().filter_map(std::env::var_os);
    let mut folders: Vec<PathBuf> = lists.flat_map(|list| std::env::split_paths(&list).collect::<Vec<_>>()).collect();
    folders.extend(torch.into_iter().flat_map(Torch::library_folders));
    if let Some(summary) = plan.map(|plan| Profile::new(plan).summary) {
        let shelves = [View::Host, View::Sealed].map(View::shelf).into_iter();
        folders.extend(shelves.map(|shelf| store.path(shelf, &summary.id).join("toolkit/lib")));
    }
    file::examine(path, &folders, store.scratch()?.path())
}
