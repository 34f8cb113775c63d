//! From what a command is about to a plan.

use anyhow::{Context as _, Result};

use super::Engine;
use crate::activate::Settings;
use crate::common::error::{Hint, refuse};
use crate::common::names::Name;
use crate::common::report;
use crate::host::Platform;
use crate::lock::file::Lock;
use crate::resolve::Resolver;
use crate::resolve::plan::Plan;
use crate::spec::arch::Archs;
use crate::spec::version::Version;
use crate::spec::{Request, Spec};

/// The package that a spec names to ask for portable output over the host.
const SYSROOT: &str = "sysroot";

/// What the command line narrows or changes in a request.
#[derive(Clone, Default)]
pub struct Overrides {
    /// The GPUs to build for.
    pub arch: Option<Archs>,
    /// Whether to leave out the large run-time libraries.
    pub slim: bool,
    /// The oldest driver that must run the result.
    pub driver: Option<Version>,
}

impl Overrides {
    /// `request`, with those that were given.
    pub(super) fn over(&self, request: Request) -> Request {
        Request {
            arch: self.arch.clone().unwrap_or(request.arch),
            slim: self.slim || request.slim,
            driver: self.driver.clone().or(request.driver),
            ..request
        }
    }
}

/// Which profile a command is about.
#[derive(Clone, Default)]
pub struct Target {
    /// A bare spec; without one, the command is about the nearest project.
    pub spec: Option<Spec>,
    /// Which of the project's profiles.
    pub profile: Option<Name>,
    /// What to change in either.
    pub overrides: Overrides,
}

impl Engine {
    /// What `target` asks for.
    pub fn request(&self, target: &Target) -> Result<Request> {
        Ok(target.overrides.over(match &target.spec {
            Some(spec) => self.expand_auto(spec)?.into(),
            None => self.project()?.profile(target.profile.as_ref())?.1.whole_request()?,
        }))
    }

    pub(super) fn settings(&self, target: &Target) -> Result<Settings> {
        let mut settings = Settings::default();
        let mut spec = target.spec.as_ref();
        if spec.is_none() {
            let (_, declared) = self.project()?.profile(target.profile.as_ref())?;
            settings.arch.clone_from(&declared.request.arch);
            settings.env.clone_from(&declared.env);
            spec = Some(&declared.request.spec);
        }
        if let Some(arch) = &target.overrides.arch {
            settings.arch.clone_from(arch);
        }
        settings.names_sysroot = spec.is_some_and(|spec| spec.terms().iter().any(|term| &*term.name == SYSROOT));
        Ok(settings)
    }

    /// The packages to install: from the lock for a project, and otherwise from the catalog.
    pub(super) fn plan(&self, target: &Target) -> Result<Plan> {
        let plan = match &target.spec {
            Some(spec) => {
                let request = self.request(target)?;
                if *spec != request.spec {
                    report::notice(format_args!("note: `{spec}` is `{}` here", request.spec));
                }
                self.choose_editions(&request)?.resolver.resolve(&request)?
            }
            None => self.locked_plan(&self.current_lock()?.lock, target)?,
        };
        self.choose_recipes_sandbox(plan)
    }

    /// The plan; with neither a spec nor a profile's name, that of every profile of the project.
    pub(super) fn plans(&self, target: &Target) -> Result<Vec<Plan>> {
        if target.spec.is_some() || target.profile.is_some() {
            return Ok(vec![self.plan(target)?]);
        }
        let names = self.project()?.profiles.keys();
        names.map(|name| self.plan(&Target { profile: Some(name.clone()), ..target.clone() })).collect()
    }

    /// The packages, for a command that only looks: this writes no lock, and any edition will do.
    pub fn preview(&self, target: &Target) -> Result<Plan> {
        if target.spec.is_none() {
            return self.locked_plan(&self.preview_lock()?.lock, target);
        }
        let request = self.request(target)?;
        self.choose_editions(&request).map(|chosen| chosen.resolver).or_else(|_| self.resolver())?.resolve(&request)
    }

    fn locked_plan(&self, lock: &Lock, target: &Target) -> Result<Plan> {
        let (name, declared) = self.project()?.profile(target.profile.as_ref())?;
        let plan = lock.profiles.get(name).and_then(|locked| locked.plans.get(&Platform::HOST));
        let plan = plan
            .with_context(|| format!("the project is not locked for {}", Platform::HOST))
            .hint(format!("add \"{}\" to `platforms` in `gpustore.toml`", Platform::HOST))?;
        let request = self.request(target)?;
        if request == declared.whole_request()? {
            return Ok(plan.clone());
        }
        // Flags may narrow a locked profile, but never move it to other versions.
        let narrowed = Resolver { locked: &plan.packages, ..self.resolver()? }.resolve(&request)?;
        let mut pairs = plan.packages.iter().zip(&narrowed.packages);
        if let Some((old, new)) = pairs.find(|(old, new)| old.to_string() != new.to_string()) {
            refuse!("these flags need {new}, and the lock has {old}"; "put them in `gpustore.toml`, then run `gpustore lock`");
        }
        Ok(narrowed)
    }
}
