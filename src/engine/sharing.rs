//! Gets profiles and task outputs ready for other machines, and takes them in from there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::Engine;
use super::installed::{Installed, Reason};
use super::target::Target;
use super::task::last_run::LastRun;
use super::upkeep::keepers::Keeper;
use crate::activate::Settings;
use crate::common::error::Hint;
use crate::common::files::write_atomic;
use crate::common::names::Id;
use crate::common::{counted, dirs, report};
use crate::host::Platform;
use crate::profile::View;
use crate::profile::compose::Profile;
use crate::resolve::plan::Plan;
use crate::share::bundle;
use crate::share::cache::Cache;
use crate::share::image::Image;
use crate::share::keys::{PublicKey, SecretKey};
use crate::share::module::{self, Language};
use crate::store::Shelf;

/// The file that holds the user's signing key.
pub(super) fn key_path() -> Result<PathBuf> {
    Ok(dirs::config().context("there is no home folder to keep a key in")?.join("signing-key"))
}

/// The key that checks what this user pushes, which is made if there is none.
pub fn public_key() -> Result<PublicKey> {
    let path = key_path()?;
    if let Some(key) = SecretKey::read(&path)? {
        return Ok(key.public());
    }
    let key = SecretKey::create(&path)?;
    report::notice(format_args!("Wrote the secret key to `{}`", path.display()));
    Ok(key.public())
}

fn signing_key() -> Result<SecretKey> {
    if let Some(text) = dirs::from_env("GPUSTORE_SIGNING_KEY") {
        return text.to_string_lossy().parse().context("cannot read `GPUSTORE_SIGNING_KEY`");
    }
    let key = SecretKey::read(&key_path()?)?.context("there is no key to sign with");
    key.hint("make one with `gpustore key`, or set `GPUSTORE_SIGNING_KEY`")
}

impl Engine {
    /// Makes every object of `plans`, the base's included, and returns their names. The caller keeps `gc` out.
    fn all_objects(&self, plans: &[Plan]) -> Result<BTreeSet<Id>> {
        let mut ids = BTreeSet::new();
        for profile in plans.iter().map(Profile::new) {
            self.realise_objects(&profile, View::SEALED)?;
            ids.extend(profile.summary.objects(View::SEALED).cloned());
        }
        Ok(ids)
    }

    /// Sends profiles, and a project's task outputs, to the cache `to` or else the first that is listed.
    pub fn push(&self, target: &Target, to: Option<&str>, again: bool) -> Result<()> {
        let key = signing_key()?;
        let address = match to {
            Some(folder) if !folder.contains("://") => {
                fs_err::create_dir_all(folder)?;
                fs_err::canonicalize(folder)?.to_string_lossy().into_owned()
            }
            Some(address) => address.to_owned(),
            None => self
                .cache_addresses()
                .next()
                .context("no cache is named")
                .hint("use `--to`, or list one under `caches`")?
                .clone(),
        };
        let plans = self.plans(target)?;
        let store = self.store()?;
        let _no_gc = store.lock_shared()?;
        let mut ids = self.all_objects(&plans)?;
        if target.spec.is_none() {
            ids.extend(LastRun::objects(&self.history()?)?.into_iter().filter(|id| store.has(Shelf::Objects, id)));
        }
        let trusted = [self.trusted_keys()?, vec![key.public()]].concat();
        let cache = Cache::open(&address, &trusted, self.fetcher()?)?;
        let sent = cache.push(store, &ids, &key, again).with_context(|| format!("cannot push to {}", cache.name()))?;
        report::notice(format_args!(
            "Pushed {}; the cache had the other {}",
            counted(sent, "object"),
            ids.len() - sent
        ));
        Ok(())
    }

    /// Writes whole profiles to `file`, and returns its digest.
    pub fn bundle(&self, target: &Target, file: &Path) -> Result<String> {
        let plans = self.plans(target)?;
        let _no_gc = self.store()?.lock_shared()?;
        let ids = self.all_objects(&plans)?;
        bundle::write(self.store()?, plans, &ids, file)
    }

    /// Installs the profiles in `file` for good, and returns their folders.
    pub fn unbundle(&self, file: &Path, digest: Option<&str>) -> Result<Vec<PathBuf>> {
        let store = self.store()?;
        store.check_writable()?;
        let _no_gc = store.lock_shared()?;
        let plans = bundle::read(store, file, digest).with_context(|| format!("cannot use `{}`", file.display()))?;
        let mut folders = Vec::new();
        for profile in plans.iter().map(Profile::new) {
            let is_whole = profile.summary.objects(View::SEALED).all(|id| store.has(Shelf::Objects, id));
            ensure!(is_whole, "the bundle lacks a part of {}", profile.summary.id);
            ensure!(profile.plan.platform == Platform::HOST, "the bundle is for {}", profile.plan.platform);
            folders.push(self.build_profile(&profile, View::Host, &Settings::default())?.path());
            self.keep_solution_of(profile.plan)?;
            Installed::profile(Reason::Unbundled, &profile.summary, None)?.save(store)?;
        }
        Ok(folders)
    }

    /// Calls `send` with the image of a profile's sealed view.
    pub fn with_image<T>(&self, target: &Target, send: impl FnOnce(&Image) -> Result<T>) -> Result<T> {
        let plan = self.plan(target)?;
        let ready = self.build_profile(&Profile::new(&plan), View::SEALED, &self.settings(target)?)?;
        let scratch = ready.store.scratch()?;
        send(&Image::new(&ready.activation(), &plan, scratch.path())?)
    }

    /// Writes a profile as a modulefile, which keeps the profile for as long as it exists.
    pub fn export_module(&self, target: &Target, file: &Path) -> Result<()> {
        let ready = self.ready(target, View::Host)?;
        let language =
            if file.extension().is_some_and(|ending| ending == "lua") { Language::Lua } else { Language::Tcl };
        write_atomic(file, module::text(&ready.activation(), language)?)?;
        if !ready.store.is_writable() {
            return Ok(());
        }
        Keeper::save(ready.store, file, ready.summary.closure().cloned().collect())
    }
}
