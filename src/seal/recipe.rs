//! Installs a profile, first building in a sandbox those of its packages that come as recipes.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::task::files::{Inputs, Selection};
use super::task::outputs;
use super::{Bind, Kind, Openings, Sandbox};
use crate::activate::{Activation, Settings};
use crate::common::files::RECORD;
use crate::common::names::{Id, RelPath};
use crate::common::report;
use crate::fetch::Fetcher;
use crate::fetch::bases::Wheels;
use crate::profile::compose::{Build, Profile};
use crate::profile::{self, View};
use crate::resolve::plan::Plan;
use crate::store::{Shelf, Store};
use crate::unpack::listing::{Listing, Node, Placeholder};

/// Puts into the store those of some objects that can be had ready-made.
pub type Substitute<'a> = &'a dyn Fn(&[&Id]) -> Result<()>;

/// Where a recipe installs to, in its build folder.
const OUT: &str = ".out";
/// The largest file that is searched for the path it was installed to.
const MAX_TEXT: u64 = 1 << 20;

/// All that installing needs.
pub struct Installer<'a> {
    /// The store, whose lock the caller holds.
    pub store: &'a Store,
    /// Gets archives.
    pub fetcher: &'a Fetcher,
    /// Asked before anything is fetched or built.
    pub substitute: Substitute<'a>,
}

impl Installer<'_> {
    /// Makes whatever `view` of `profile` lacks.
    pub fn install(&self, profile: &Profile, view: View) -> Result<()> {
        if profile::find(self.store, &profile.summary.id, view).is_none() {
            profile.announce(self.store, view);
            self.install_objects(profile, view)?;
            profile.realise(self.store, view, &BTreeSet::new(), self.fetcher)?;
        }
        self.fetcher.disconnect();
        Ok(())
    }

    /// Makes every object of `plans`, the base's included, and returns their names.
    pub fn closure(&self, plans: &[Plan]) -> Result<BTreeSet<Id>> {
        let mut ids = BTreeSet::new();
        for profile in plans.iter().map(Profile::new) {
            profile.announce(self.store, View::Sealed);
            self.install_objects(&profile, View::Sealed)?;
            ids.extend(profile.summary.objects(View::Sealed).cloned());
        }
        Ok(ids)
    }

    fn install_objects(&self, profile: &Profile, view: View) -> Result<()> {
        (self.substitute)(&profile.summary.objects(view).collect::<Vec<_>>())?;
        self.store.install(profile.archives(view), &BTreeSet::new(), self.fetcher)?;
        for build in profile.builds.iter().filter(|build| !self.store.has(Shelf::Objects, &build.id)) {
            self.build(build).with_context(|| format!("cannot build {}", build.package))?;
        }
        Ok(())
    }

    fn build(&self, Build { id, package, tools }: &Build) -> Result<()> {
        let (store, kind, tools) = (self.store, Kind::choose()?, Profile::new(tools));
        store.install(&package.objects, &BTreeSet::new(), self.fetcher)?;
        self.install(&tools, kind.view())?;
        let Some(staged) = store.stage(Shelf::Objects, id, false)? else { return Ok(()) };
        let scratch = store.named_scratch(id)?;
        let work = scratch.path().join("build");
        fs_err::create_dir_all(work.join(OUT))?;
        for source in &package.objects {
            Inputs::all(&store.path(Shelf::Objects, &source.id()), RECORD)?.copy_to(&work)?;
        }

        // Standard input and output belong to the command that wanted the profile.
        let script = format!(
            "exec >&2 </dev/null; export out=$PWD/{OUT}\n{}",
            package.setup.build.as_deref().unwrap_or_default()
        );
        let (mut command, mut openings) = (super::bash(&script), Openings::default());
        if let Some(requirements) = &package.given.requirements {
            fs_err::write(work.join("requirements.txt"), requirements)?;
            command.extend(open_to(self.fetcher.wheels()?, &mut openings)?);
        }
        report::notice(format_args!("Building {package}"));
        let settings = &Settings { arch: package.given.arch.clone(), ..Settings::default() };
        let activation = Activation { store, holder: store, summary: &tools.summary, settings };
        let status = Sandbox { kind, activation, openings: &openings }.run(&work, &command, false)?;
        ensure!(status == 0, "its recipe ended with status {status}");

        let (out, root) = (work.join(OUT), staged.fresh()?);
        ensure!(fs_err::symlink_metadata(&out)?.is_dir(), "its recipe replaced `$out`");
        let mut files = outputs::collect(&Selection::new(&["".parse::<RelPath>()?])?, &out, root)?;
        ensure!(!files.is_empty(), "its recipe put nothing in `$out`");
        mark_placeholders(&mut files, root, &kind.folder_inside(&work).join(OUT).to_string_lossy())?;
        store.publish(vec![store.finish(staged, files)?])
    }
}

/// Opens the sandbox to a source of wheels, and returns the options that send uv there.
fn open_to(wheels: Wheels, openings: &mut Openings) -> Result<Vec<OsString>> {
    let (options, url): (&[&str], _) = match wheels {
        Wheels::Folder(url) => (&["--no-index", "--find-links"], Some(url)),
        Wheels::Index(Some(url)) => (&["--default-index"], Some(url)),
        Wheels::Index(None) => (&[], None),
    };
    match url.as_ref().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok()) {
        Some(folder) => {
            openings.bind.push(folder.to_string_lossy().parse::<Bind>().context("the mirror has no wheels")?);
        }
        None => openings.network = true,
    }
    Ok(options.iter().map(OsString::from).chain(url.map(|url| url.as_str().into())).collect())
}

/// Notes the text files that name the folder they were installed to, so that each prefix puts in its own.
fn mark_placeholders(files: &mut Listing, root: &Path, installed_to: &str) -> Result<()> {
    for (path, node) in files {
        if let Node::File(info) = node
            && info.size <= MAX_TEXT
            && std::str::from_utf8(&fs_err::read(root.join(path))?)
                .is_ok_and(|text| text.contains(installed_to) && !text.contains('\0'))
        {
            info.placeholder = Some(Placeholder { text: installed_to.into(), binary: false });
        }
    }
    Ok(())
}
