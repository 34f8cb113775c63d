//! From a command's arguments to a built profile.
//!
//! The store remembers which profile each question led to, so a repeated command parses no manifest and no lock.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::context::Context;
use super::{auto, editions, pins};
use crate::activate::{Activation, Settings};
use crate::common::error::{Hint, refuse};
use crate::common::files::optional;
use crate::common::names::{Id, Name};
use crate::common::report;
use crate::host::Platform;
use crate::profile::compose::Profile;
use crate::profile::summary::Summary;
use crate::profile::{self, View};
use crate::resolve::Resolver;
use crate::resolve::plan::Plan;
use crate::spec::arch::Archs;
use crate::spec::version::Version;
use crate::spec::{Request, Spec};
use crate::store::locks::Lock;
use crate::store::{Area, Store};

/// Options that narrow or change a request.
#[derive(Clone, Default, clap::Args)]
pub struct Options {
    /// The GPUs to build for, as in `8.0,9.0+PTX`, `h100` or `gfx90a`
    #[arg(long, value_name = "LIST", value_parser = parse::<Archs>)]
    arch: Option<Archs>,
    /// Leave out the large run-time libraries; keep what compiling and linking need
    #[arg(long)]
    slim: bool,
    /// The oldest NVIDIA driver that must run the result
    #[arg(long, value_name = "VERSION", value_parser = parse::<Version>)]
    driver: Option<Version>,
}

/// Lets clap show an error's causes and hint.
pub fn parse<T: std::str::FromStr<Err = anyhow::Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error| crate::common::error::one_line(&error))
}

impl Options {
    /// `request`, with the options that were given.
    pub fn over(&self, request: Request) -> Request {
        let (arch, driver) =
            (self.arch.as_ref().unwrap_or(&request.arch).clone(), self.driver.clone().or(request.driver.clone()));
        Request { arch, slim: self.slim || request.slim, driver, ..request }
    }
}

/// Which profile a command is about.
#[derive(Clone, Default, clap::Args)]
pub struct Target {
    /// Packages, as in `cuda-11.8+cudnn-8` [default: the nearest gpustore.toml]
    #[arg(value_parser = parse::<Spec>)]
    pub spec: Option<Spec>,
    /// The project's profile to use
    #[arg(short, long, value_name = "NAME", conflicts_with = "spec")]
    pub profile: Option<Name>,
    #[command(flatten)]
    pub options: Options,
}

/// A built profile, held in use.
pub struct Ready<'a> {
    pub store: &'a Store,
    pub holder: &'a Store,
    pub summary: Summary,
    pub settings: Settings,
    pub lease: Lock,
}

impl Ready<'_> {
    pub fn activation(&self) -> Activation<'_> {
        Activation { store: self.store, holder: self.holder, summary: &self.summary, settings: &self.settings }
    }
}

impl Target {
    pub fn request(&self, context: &Context) -> Result<Request> {
        Ok(self.options.over(match &self.spec {
            Some(spec) => auto::expand(context, spec)?.into(),
            None => context.project()?.profile(self.profile.as_ref())?.1.whole_request()?,
        }))
    }

    pub fn settings(&self, context: &Context) -> Result<Settings> {
        let mut settings = Settings::default();
        if self.spec.is_none() {
            let declared = context.project()?.profile(self.profile.as_ref())?.1;
            settings = Settings { arch: declared.request.arch.clone(), env: declared.env.clone() };
        }
        Ok(Settings { arch: self.options.arch.clone().unwrap_or(settings.arch), ..settings })
    }

    /// The packages: from the lock for a project, and otherwise from the catalog.
    pub fn plan(&self, context: &Context) -> Result<Plan> {
        let request = self.request(context)?;
        if let Some(spec) = &self.spec {
            if *spec != request.spec {
                report::notice(format_args!("note: `{spec}` is `{}` here", request.spec));
            }
            return Ok(editions::choose(context, &request)?.0);
        }
        let (name, declared) = context.project()?.profile(self.profile.as_ref())?;
        let plan = pins::current(context, context.flags.is_locked())?
            .profiles
            .remove(name)
            .and_then(|mut it| it.plans.remove(&Platform::HOST));
        let plan = plan
            .with_context(|| format!("the project is not locked for {}", Platform::HOST))
            .hint(format!("add \"{}\" to `platforms` in `gpustore.toml`", Platform::HOST))?;
        if request == declared.whole_request()? {
            return Ok(plan);
        }
        // Flags may narrow a locked profile, but never move it to other versions.
        let narrowed = Resolver { locked: &plan.packages, ..Resolver::new(context.catalog()?, Platform::HOST) }
            .resolve(&request)?;
        if let Some((old, new)) =
            plan.packages.iter().zip(&narrowed.packages).find(|(old, new)| old.to_string() != new.to_string())
        {
            refuse!("these flags need {new}, and the lock has {old}"; "put them in `gpustore.toml`, then run `gpustore lock`");
        }
        Ok(narrowed)
    }

    /// The plan; with neither a spec nor `-p`, that of every profile of the project.
    pub fn plans(&self, context: &Context) -> Result<Vec<Plan>> {
        if self.spec.is_some() || self.profile.is_some() {
            return Ok(vec![self.plan(context)?]);
        }
        context
            .project()?
            .profiles
            .keys()
            .map(|name| Self { profile: Some(name.clone()), ..self.clone() }.plan(context))
            .collect()
    }

    /// Where the answer to this question is remembered. Its name covers all that the answer depends on.
    fn memo(&self, context: &Context) -> Result<PathBuf> {
        let mut hasher = blake3::Hasher::new();
        let mut add = |bytes: &[u8]| _ = hasher.update(&bytes.len().to_le_bytes()).update(bytes);
        let binary = fs_err::metadata("/proc/self/exe")?;
        add(format!("{} {} {} {}", binary.ino(), binary.len(), binary.ctime(), binary.ctime_nsec()).as_bytes());
        let request = self.request(context)?;
        add(request.requirements.as_deref().unwrap_or_default().as_bytes());
        add(&serde_json::to_vec(&Request { spec: request.spec.sorted(), ..request })?);
        let mut files = Vec::new();
        for folder in context.manifest_folders()? {
            files.extend(folder.files()?);
        }
        if self.spec.is_none() {
            let project = context.project()?;
            add(project.text.as_bytes());
            add(project.profile(self.profile.as_ref())?.0.as_bytes());
            files.push(project.root.join(crate::lock::file::FILE));
        }
        for file in files {
            add(file.as_os_str().as_bytes());
            add(&optional(fs_err::read(file))?.unwrap_or_default());
        }
        Ok(context.store()?.area(Area::Memo).join(&hasher.finalize().to_hex()[..32]))
    }

    fn recall(&self, context: &Context) -> Result<Option<Id>> {
        Ok(std::fs::read_link(self.memo(context)?).ok().and_then(|id| id.to_str()?.parse().ok()))
    }

    /// The answer is only a shortcut, so a store that cannot take it is no error.
    fn memorise(&self, context: &Context, id: &Id) -> Result<()> {
        let memo = self.memo(context)?;
        let _ = context.store()?.make_area(Area::Memo);
        let _ = std::fs::remove_file(&memo);
        let _ = std::os::unix::fs::symlink(id, memo);
        Ok(())
    }

    /// The profile's name in the store, without installing it.
    pub fn id(&self, context: &Context) -> Result<Id> {
        if let Some(id) = self.recall(context)? {
            return Ok(id);
        }
        let id = Profile::new(&self.plan(context)?).summary.id;
        self.memorise(context, &id)?;
        Ok(id)
    }

    /// The profile `id`, if it is built for `view`.
    pub fn built<'a>(&self, context: &'a Context, id: &Id, view: View) -> Result<Option<Ready<'a>>> {
        let store = context.store()?;
        for holder in [store].into_iter().chain(context.site()?) {
            let _no_gc = holder.lock_shared()?;
            if let Some(summary) = profile::find(holder, id, view) {
                return Ok(Some(Ready {
                    store,
                    holder,
                    lease: holder.lease(id)?,
                    summary,
                    settings: self.settings(context)?,
                }));
            }
        }
        Ok(None)
    }

    /// The profile, if it is built for `view` and can be found without resolving.
    pub fn at_hand<'a>(&self, context: &'a Context, view: View) -> Result<Option<Ready<'a>>> {
        Ok(self.recall(context)?.map(|id| self.built(context, &id, view)).transpose()?.flatten())
    }

    /// The profile, built for `view` if it is not yet.
    pub fn ready<'a>(&self, context: &'a Context, view: View) -> Result<Ready<'a>> {
        if let Some(ready) = self.at_hand(context, view)? {
            return Ok(ready);
        }
        let plan = self.plan(context)?;
        let profile = Profile::new(&plan);
        let id = &profile.summary.id;
        let ready = context.with_installer(|installer| {
            if context.site()?.is_none_or(|site| profile::find(site, id, view).is_none()) {
                installer.install(&profile, view)?;
            }
            installer.fetcher.disconnect();
            self.built(context, id, view)
        })?;
        self.memorise(context, id)?;
        ready.with_context(|| format!("the profile {id} is damaged")).hint("run `gpustore verify --repair`")
    }
}
