//! From a plan to a profile that is built, and held in use.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::Engine;
use super::target::Target;
use crate::activate::{Activation, Settings, embedded};
use crate::common::error::Hint;
use crate::common::names::Id;
use crate::common::report;
use crate::profile::compose::Profile;
use crate::profile::summary::Summary;
use crate::profile::{self, View};
use crate::store::Store;
use crate::store::locks::FileLock;

/// A built profile, held in use.
pub struct Ready<'a> {
    /// The user's store.
    pub store: &'a Store,
    /// The store that has the profile: the user's, or the site's.
    pub profile_store: &'a Store,
    /// The profile.
    pub summary: Summary,
    /// The view that it is built for.
    pub view: View,
    /// What the user adds to it.
    pub settings: Settings,
    /// Its lease in the store that has it.
    pub lease: FileLock,
    /// For a site's profile, its lease in the user's store, which has its shims and caches.
    pub own_lease: Option<FileLock>,
}

impl Ready<'_> {
    /// The profile, for the stages that activate it.
    pub fn activation(&self) -> Activation<'_> {
        Activation {
            store: self.store,
            profile_store: self.profile_store,
            summary: &self.summary,
            settings: &self.settings,
        }
    }

    /// Its leases, for the program that this process is about to become. Where there are no locks, the session keeps it.
    pub fn hand_over(&self) -> Result<Vec<OwnedFd>> {
        if !self.lease.is_held() {
            self.keep_for_session()?;
        }
        let mut copies = Vec::new();
        for lease in [&self.lease].into_iter().chain(&self.own_lease) {
            copies.extend(lease.keep_across_exec()?);
        }
        Ok(copies)
    }

    /// The profile's own folder.
    pub fn path(&self) -> PathBuf {
        self.profile_store.path(self.view.shelf(), &self.summary.id)
    }
}

impl Engine {
    /// The profile, built for `view` if it is not yet.
    pub fn ready(&self, target: &Target, view: View) -> Result<Ready<'_>> {
        if let Some(ready) = self.remembered(target, view)? {
            return Ok(ready);
        }
        let plan = self.plan(target)?;
        let profile = Profile::new(&plan);
        let settings = self.settings(target)?;
        let error = match self.build_profile(&profile, view, &settings) {
            Ok(ready) => return self.memorise(target, &profile).map(|()| ready),
            Err(error) => error,
        };
        let Ok(Some(earlier)) = self.earlier_plan(target, &profile, view) else { return Err(error) };
        report::notice(
            "note: using this profile as an earlier release installed it, since its newer parts cannot be had",
        );
        self.build_profile(&Profile::new(&earlier), view, &settings)
    }

    /// The profile, if it is built for `view` and can be found without resolving.
    pub(super) fn remembered(&self, target: &Target, view: View) -> Result<Option<Ready<'_>>> {
        match self.recall(target)? {
            Some(id) => self.lease_profile(&id, view, &self.settings(target)?),
            None => Ok(None),
        }
    }

    /// The profile's name in the store, without installing it.
    pub(super) fn profile_id(&self, target: &Target) -> Result<Id> {
        if let Some(id) = self.recall(target)? {
            return Ok(id);
        }
        let plan = self.plan(target)?;
        let profile = Profile::new(&plan);
        self.memorise(target, &profile)?;
        Ok(profile.summary.id)
    }

    /// Makes whatever `view` of `profile` lacks.
    pub(super) fn build_profile(&self, profile: &Profile, view: View, settings: &Settings) -> Result<Ready<'_>> {
        let id = &profile.summary.id;
        let store = self.store()?;
        let _no_gc = store.lock_shared()?;
        if let Some(fetcher) = self.fetcher.get() {
            fetcher.disconnect();
        }
        if let Some(ready) = self.lease_profile(id, view, settings)? {
            return Ok(ready);
        }
        store.check_executable()?;
        self.realise_objects(profile, view)?;
        profile.compose(store, view, &BTreeSet::new())?;
        // The store may be read-only by the time that they are needed.
        embedded::folder(store)?;
        let ready = self.lease_profile(id, view, settings)?;
        ready.with_context(|| format!("the profile {id} is damaged")).hint("run `gpustore verify --repair`")
    }

    /// The profile `id`, if a store has it built for `view`.
    pub(super) fn lease_profile(&self, id: &Id, view: View, settings: &Settings) -> Result<Option<Ready<'_>>> {
        let store = self.store()?;
        for profile_store in self.stores()? {
            let _no_gc = profile_store.lock_shared()?;
            let Some(summary) = profile::find(profile_store, id, view) else { continue };
            profile_store.check_executable()?;
            let lease = profile_store.lease(id)?;
            let mut own_lease = None;
            if profile_store.home() != store.home() {
                let _no_gc = store.lock_shared()?;
                own_lease = Some(store.lease(id)?);
            }
            return Ok(Some(Ready {
                store,
                profile_store,
                summary,
                view,
                settings: settings.clone(),
                lease,
                own_lease,
            }));
        }
        Ok(None)
    }
}
