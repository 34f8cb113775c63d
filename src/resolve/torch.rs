//! The packages that fit an installed PyTorch.

use anyhow::Result;

use super::Resolver;
use crate::catalog::manifest::Role;
use crate::common::error::refuse;
use crate::host::torch::Torch;
use crate::spec::version::Version;
use crate::spec::{Spec, Term};

impl Resolver<'_> {
    /// The terms for building extensions of `torch`: its own toolkit, or else the nearest of that major version.
    pub fn fit(&self, torch: &Torch) -> Result<Spec> {
        let Some((name, wanted)) = torch.toolkit() else {
            refuse!("torch {} in `{}` has no GPU support", torch.version, torch.site_packages.display(); "install a CUDA or ROCm build of it");
        };
        let family = self.catalog.get(name)?;
        let wanted: Version = wanted.parse()?;
        let usable = family.releases_for(self.platform).filter(|it| it.version.fields(1) == wanted.fields(1));
        let usable =
            usable.filter(|it| family.fits(it, self.platform).prefers.keys().any(|name| self.is_compiler(name)));
        let series: Vec<Version> = usable.map(|release| release.version.series()).collect();
        // An older compiler's output runs on the newer libraries that the wheel brings, and not always the other way.
        let Some(nearest) = series.iter().filter(|it| **it <= wanted).max().or(series.iter().min()) else {
            refuse!(
                "torch {} was built for {name} {wanted}, and the catalog has no {name} {} with a compiler", torch.version, wanted.fields(1);
                "add one with `gpustore adopt` or `gpustore import`"
            );
        };
        let toolkit = format!("{name}-{nearest}");
        let release: Option<Version> = torch.version.split('+').next().and_then(|it| it.parse().ok());
        let by_table = release.map(|it| format!("torch-{}+{toolkit}", it.series()));
        let by_wheel =
            torch.cudnn.as_ref().and_then(|it| it.split('.').next()).map(|major| format!("{toolkit}+cudnn-{major}"));
        let specs = by_table.into_iter().chain(by_wheel).filter_map(|text| text.parse::<Spec>().ok());
        match specs.into_iter().find(|spec| self.resolve(&spec.clone().into()).is_ok()) {
            Some(spec) => Ok(spec),
            None => toolkit.parse(),
        }
    }

    fn is_compiler(&self, name: &str) -> bool {
        self.catalog.find(name).is_some_and(|family| family.role == Role::Compiler)
    }

    /// `others` with the terms that fit `torch`. They may narrow those, but not name another major version of a toolkit.
    pub fn fit_with(&self, torch: &Torch, others: &[Term]) -> Result<Spec> {
        let mut spec = self.fit(torch)?;
        let own = spec.clone();
        for term in others.iter().map(|term| self.split_version(term)) {
            let theirs = own.terms().iter().find(|it| it.name == term.name).and_then(|it| it.version.clone());
            let is_toolkit = self.catalog.find(&term.name).is_some_and(|family| family.role == Role::Toolkit);
            if is_toolkit
                && theirs
                    .as_ref()
                    .is_none_or(|it| term.version.as_ref().is_some_and(|ours| ours.fields(1) != it.fields(1)))
            {
                refuse!("`{term}` cannot build for torch {} in `{}`", torch.version, torch.site_packages.display(); "`{own}` fits it");
            }
            // The table knows only the toolkits that PyTorch itself was built with.
            if is_toolkit && term.version.is_some() && term.version != theirs {
                spec = Spec::new(spec.terms().iter().filter(|it| &*it.name != "torch").cloned())?;
            }
            spec = spec.with(Term { version: term.version.clone().or(theirs), ..term });
        }
        Ok(spec)
    }
}
