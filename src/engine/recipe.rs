//! Builds, in a sandbox, the packages that come as recipes.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Engine;
use super::installed::{Installed, Reason};
use super::realise::Derivation;
use super::task::inputs::Inputs;
use super::task::outputs;
use crate::activate::Settings;
use crate::common::error::refuse;
use crate::common::urls::holds_secret;
use crate::common::{commas, report};
use crate::fetch::bases::Wheels;
use crate::profile::View;
use crate::profile::compose::{Profile, Recipe};
use crate::resolve::key::Isolation;
use crate::resolve::plan::{Plan, REQUIREMENTS};
use crate::seal::{self, Bind, Openings, Purpose, Sandbox};
use crate::store::Shelf;
use crate::unpack::listing::{Listing, Node, Placeholder};

/// Where a recipe installs to, in its build folder.
const OUT: &str = ".out";
/// The largest file that is searched for the path it was installed to.
const MAX_TEXT: u64 = 1 << 20;

impl Engine {
    /// `plan`, with its recipes marked as confined where their sealed results can be neither had nor built.
    pub(super) fn choose_recipes_sandbox(&self, plan: Plan) -> Result<Plan> {
        if plan.packages.iter().all(|package| package.setup.build.is_none()) {
            return Ok(plan);
        }
        let stores = self.stores()?;
        let mut can_be_had = true;
        for id in Profile::new(&plan).recipes.iter().map(Recipe::id) {
            can_be_had &= stores.iter().any(|store| store.has(Shelf::Objects, &id)) || self.is_cached(&id)?;
        }
        self.fetcher()?.disconnect();
        if can_be_had {
            return Ok(plan);
        }
        let confined = plan.confined();
        let id = Profile::new(&confined).summary.id;
        // A bundle does not hold what its recipes were built from.
        let came_in_bundle =
            Installed::all(self.store()?)?.iter().any(|it| it.reason == Reason::Unbundled && it.id == id);
        Ok(if came_in_bundle || !seal::would_seal()? { confined } else { plan })
    }

    /// Runs `recipe` in the empty folder `work`, and copies what it installs to `into`.
    pub(super) fn run_recipe(&self, recipe: &Recipe, work: &Path, into: &Path) -> Result<Listing> {
        let package = recipe.package;
        let isolation = seal::choose()?;
        ensure!(
            package.given.confined == (isolation == Isolation::Confined),
            "it is not to be built {isolation}, as builds are here"
        );
        // Standard output belongs to the command that wanted the profile.
        let mut command = seal::bash(&format!("exec >&2; export out=$PWD/{OUT}\n{}", recipe.script()));
        let mut openings = Openings::default();
        if let Some(requirements) = &package.given.requirements {
            command.extend(self.open_to_wheels(recipe, &mut openings)?);
            fs_err::write(work.join("requirements.txt"), requirements)?;
        }
        self.realise(&package.objects.iter().map(Derivation::Archive).collect::<Vec<_>>())?;
        for source in &package.objects {
            Inputs::of_object(&self.store()?.path(Shelf::Objects, &source.id()))?.copy_to(work)?;
        }
        let settings = Settings { arch: package.given.arch.clone(), ..Settings::default() };
        let tools = self.build_profile(&Profile::new(&recipe.tools), View::Inside(isolation), &settings)?;

        report::notice(format_args!("Building {package}"));
        let out = work.join(OUT);
        fs_err::create_dir_all(&out)?;
        let sandbox = Sandbox { isolation, activation: tools.activation(), openings: &openings };
        let status = sandbox.run(work, &command, Purpose::Declared)?;
        ensure!(status == 0, "its recipe ended with status {status}");

        ensure!(fs_err::symlink_metadata(&out)?.is_dir(), "its recipe replaced `$out`");
        let mut files = outputs::collect(&["".parse()?], &out, into)?;
        ensure!(!files.is_empty(), "its recipe put nothing in `$out`");
        mark_placeholders(&mut files, into, &seal::folder_inside(isolation, work).join(OUT).to_string_lossy())?;
        Ok(files)
    }

    /// Opens the sandbox of `recipe` to a source of wheels, and returns the options that send uv there.
    fn open_to_wheels(&self, recipe: &Recipe, openings: &mut Openings) -> Result<Vec<OsString>> {
        let is_catalogs = |plan: &Plan| -> Result<()> {
            let strangers = self.unvouched(plan)?;
            if !strangers.is_empty() {
                refuse!(
                    "the lock's {} is not the catalog's, so it gets neither the network nor your Python index", commas(strangers);
                    "run `gpustore update`, or read the lock and run `gpustore allow`"
                );
            }
            Ok(())
        };
        ensure!(&*recipe.package.name == REQUIREMENTS, "only `{REQUIREMENTS}` can be given Python requirements");
        is_catalogs(&Plan { platform: recipe.tools.platform, packages: vec![recipe.package.clone()] })?;
        let (options, url): (&[&str], _) = match self.fetcher()?.wheels()? {
            Wheels::Folder(url) => (&["--no-index", "--find-links"], url),
            Wheels::Index(Some(url)) => (&["--default-index"], url),
            Wheels::Index(None) => {
                openings.network = true;
                return Ok(Vec::new());
            }
        };
        // The programs that the script runs see the address too.
        if holds_secret(&url) {
            is_catalogs(&recipe.tools)?;
        }
        match url.to_file_path() {
            Ok(folder) if url.scheme() == "file" => {
                openings.bind.push(folder.to_string_lossy().parse::<Bind>().context("the mirror has no wheels")?);
            }
            _ => openings.network = true,
        }
        Ok(options.iter().copied().chain([url.as_str()]).map(OsString::from).collect())
    }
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
