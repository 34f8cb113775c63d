//! The spec term `auto`.

use anyhow::{Context as _, Result};

use super::context::Context;
use crate::common::error::Hint;
use crate::host::Platform;
use crate::host::torch::Torch;
use crate::resolve::Resolver;
use crate::spec::{AUTO, Spec};

/// The PyTorch of the user's Python environment.
pub fn torch(context: &Context) -> Result<Option<Torch>> {
    Torch::find(context.project.as_ref().map(|project| &*project.root))
}

/// `spec`, with what fits that PyTorch in place of `auto`.
pub fn expand(context: &Context, spec: &Spec) -> Result<Spec> {
    let (auto, others): (Vec<_>, Vec<_>) = spec.terms().iter().cloned().partition(|term| &*term.name == AUTO);
    if auto.is_empty() {
        return Ok(spec.clone());
    }
    let torch = torch(context)?.context("`auto` found no PyTorch in the active environment or in `.venv`");
    let torch = torch.hint("activate the environment that has it, or name a release, as in `torch-2.5`")?;
    Resolver::new(context.catalog()?, Platform::HOST).fit_with(&torch, &others)
}
