//! Runs a command in a sandbox, in the current folder.

use std::ffi::OsString;

use anyhow::Result;

use super::Engine;
use super::target::Target;
use crate::profile::View;
use crate::resolve::key::Isolation;
use crate::seal::{self, Openings, Purpose, Sandbox};

impl Engine {
    /// Runs `command` where nothing but the profile and the current folder exists, and returns its exit status.
    pub fn build(&self, target: &Target, openings: &Openings, command: &[OsString], purpose: Purpose) -> Result<u8> {
        let folder = std::env::current_dir()?;
        // Probing costs a large part of what entering does, so a profile that is ready to be sealed is simply tried.
        if seal::demanded()? != Some(Isolation::Confined)
            && let Some(ready) = self.remembered(target, View::SEALED)?
        {
            let sandbox = Sandbox { isolation: Isolation::Sealed, activation: ready.activation(), openings };
            if let Some(status) = sandbox.try_run(&folder, command, purpose)? {
                return Ok(status);
            }
        }
        let isolation = seal::choose()?;
        let ready = self.ready(target, View::Inside(isolation))?;
        Sandbox { isolation, activation: ready.activation(), openings }.run(&folder, command, purpose)
    }
}
