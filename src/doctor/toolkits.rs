//! Other toolkits that a build might pick up, and the PyTorch that it must fit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Finding;
use crate::activate::changes;
use crate::catalog::Catalog;
use crate::catalog::manifest::Role;
use crate::common::error::one_line;
use crate::common::files::{children, read_text};
use crate::common::vendors::VENDORS;
use crate::host::torch::Torch;
use crate::resolve::Resolver;
use crate::resolve::plan::Plan;

/// Says which ROCm releases have a HIP build number.
fn hip_note(build: &str) -> Option<String> {
    let table: BTreeMap<String, String> =
        toml::from_str(include_str!("../../manifests/data/hip.toml")).expect("hip.toml is valid");
    Some(format!(" (HIP build {build} is ROCm {})", table.get(build)?))
}

/// The same, for the toolkit at `root`.
pub fn hip_note_at(root: &Path) -> String {
    let header = read_text(&root.join("include/hip/hip_version.h")).ok().flatten().unwrap_or_default();
    header.lines().find_map(|line| hip_note(line.strip_prefix("#define HIP_VERSION_PATCH")?.trim())).unwrap_or_default()
}

/// Toolkits outside `store`: those that the environment names, and those in the usual places.
pub fn strays(catalog: &Catalog, store: &Path) -> Result<Vec<Finding>> {
    let env = changes::undo(&changes::current());
    let on_path =
        env.get("PATH").into_iter().flat_map(std::env::split_paths).filter_map(|bin| Some(bin.parent()?.to_owned()));
    let named = VENDORS.root_variables.iter().filter_map(|name| env.get(name)).map(PathBuf::from).chain(on_path);
    let real = |roots: &mut dyn Iterator<Item = PathBuf>| -> BTreeSet<PathBuf> {
        roots.filter_map(|root| root.canonicalize().ok()).collect()
    };
    let named = real(&mut named.into_iter());
    let usual =
        real(&mut ["/usr/local", "/opt"].into_iter().flat_map(|folder| children(folder.as_ref()).unwrap_or_default()));
    let mut findings = Vec::new();
    for root in named.union(&usual).filter(|root| !root.starts_with(store)) {
        let Some((family, version)) = catalog.identify(root)?.filter(|(family, _)| family.role == Role::Toolkit) else {
            continue;
        };
        let text = format!("{} {version}{} is at {}", family.name, hip_note_at(root), root.display());
        let fix = "a profile outranks it, but a script that names its path still finds it; `gpustore build` hides it";
        findings.push(if named.contains(root) {
            Finding::warning("toolkits", text + ", and in the environment", fix)
        } else {
            Finding::ok("toolkits", text)
        });
    }
    if findings.is_empty() {
        findings.push(Finding::ok("toolkits", "no other is installed"));
    }
    Ok(findings)
}

/// Whether `plan` can build extensions for `torch`.
pub fn torch(torch: Option<&Torch>, plan: Option<&Plan>, resolver: &Resolver) -> Finding {
    let Some(torch) = torch else { return Finding::ok("torch", "none in the active environment or `.venv`") };
    let Some((name, version)) = torch.toolkit() else {
        return Finding::warning(
            "torch",
            format!("{} has no GPU support", torch.version),
            "install a CUDA or ROCm build of it",
        );
    };
    let note = torch.hip.as_ref().and_then(|hip| hip_note(hip.split(['.', '-']).nth(2)?)).unwrap_or_default();
    let built = format!("{} was built for {name} {version}{note}", torch.version);
    let fit = resolver.fit(torch);
    let fix = fit.as_ref().map_or_else(one_line, |spec| format!("`auto` gives `{spec}`"));
    let Some(ours) = plan.and_then(|plan| plan.in_role(Role::Toolkit).next()) else {
        return Finding::ok("torch", format!("{built}; {fix}"));
    };
    let both = format!("{built}, and the profile has {} {}", ours.name, ours.version.series());
    if &*ours.name != name || version.split('.').next() != Some(ours.version.fields(1)) {
        Finding::problem("torch", both + ", so it will refuse to build extensions", fix)
    } else if version != ours.version.fields(2) {
        Finding::warning("torch", both + "; that builds, with a warning", fix)
    } else {
        Finding::ok("torch", both)
    }
}
