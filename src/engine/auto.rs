//! The spec term `auto`.

use anyhow::{Context as _, Result};

use super::Engine;
use crate::common::error::Hint;
use crate::host::torch::Torch;
use crate::spec::{AUTO, Spec};

impl Engine {
    /// The PyTorch of the user's Python environment.
    pub fn torch(&self) -> Result<Option<Torch>> {
        Torch::find(self.nearest_root.as_deref())
    }

    /// `spec`, with what fits that PyTorch in place of `auto`.
    pub(super) fn expand_auto(&self, spec: &Spec) -> Result<Spec> {
        let others: Vec<_> = spec.terms().iter().filter(|term| &*term.name != AUTO).cloned().collect();
        if others.len() == spec.terms().len() {
            return Ok(spec.clone());
        }
        let torch = self.torch()?.context("`auto` found no PyTorch in the active environment or in `.venv`");
        let torch = torch.hint("activate the environment that has it, or name a release, as in `torch-2.5`")?;
        self.resolver()?.fit_with(&torch, &others)
    }
}
