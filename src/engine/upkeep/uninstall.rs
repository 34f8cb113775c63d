//! Gives up what was installed, adopted or unbundled, and removes what nothing else uses of it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::gc::Garbage;
use super::roots::{Original, Roots};
use crate::common::error::refuse;
use crate::common::files::file_name;
use crate::common::names::Id;
use crate::common::{commas, report};
use crate::engine::installed::{Installed, Reason};
use crate::profile;
use crate::spec::{Spec, Term};
use crate::store::Store;

/// The fewest digits of a hash that name an entry.
const SHORTEST_HASH: usize = 6;

/// Uninstalls what `names` stand for: each is a spec, or an entry's name, hash or path.
pub fn uninstall(store: &Store, names: &[String]) -> Result<Garbage> {
    let _alone = store.lock_alone()?;
    let profiles = profile::all(store)?;
    let mut known = Installed::all(store)?;
    let noted = known.len();
    for (_, summary) in
        profiles.iter().filter(|(_, it)| !known.iter().any(|other| other.id == it.id)).collect::<Vec<_>>()
    {
        known.push(Installed::profile(Reason::Installed, summary, None)?);
    }
    let mut chosen = BTreeSet::new();
    for name in names {
        chosen.extend(pick(&known, noted, name.trim())?);
    }
    for installed in known[..noted].iter().filter(|it| chosen.contains(&it.id)) {
        fs_err::remove_file(&installed.path)?;
    }

    let mut roots = Roots::find(store, None)?;
    roots.live.retain(|root| root.original != Original::Gone);
    let mut kept = roots.kept();
    let mut going: BTreeSet<&Id> = known.iter().filter(|it| chosen.contains(&it.id)).flat_map(|it| &it.keeps).collect();
    for (_, summary) in &profiles {
        if summary.closure().any(|id| chosen.contains(id)) && !kept.contains(&summary.id) {
            going.extend(summary.closure());
        } else {
            kept.extend(summary.closure().cloned());
        }
    }
    for id in &chosen {
        if let Some(root) = roots.live.iter().find(|root| root.keeps.contains(id)) {
            report::notice(format_args!("note: {} stays for as long as it is kept by {}", id.label(), root.reason));
        }
    }
    let garbage = Garbage::new(store, |id| going.contains(id) && !kept.contains(id), Vec::new())?;
    garbage.remove(store)?;
    Ok(garbage)
}

/// The entries that `name` stands for. Of `known`, the first `noted` were installed by name and the rest are only built.
fn pick(known: &[Installed], noted: usize, name: &str) -> Result<BTreeSet<Id>> {
    let last_part = file_name(name.as_ref()).to_lowercase();
    let spec = name.parse::<Spec>().ok();
    let split = spec.as_ref().and_then(|spec| {
        Spec::new(spec.terms().iter().map(|term| Term::with_version_split(term).unwrap_or_else(|| term.clone()))).ok()
    });
    let by_hash = |it: &Installed| last_part.len() >= SHORTEST_HASH && it.id.to_lowercase().starts_with(&last_part);
    let as_typed = |it: &Installed| spec.as_ref() == Some(&it.spec);
    let loosely = |it: &Installed| {
        it.id.label() == last_part || [&spec, &split].into_iter().flatten().any(|spec| it.answers_to(spec))
    };
    let ways: [&dyn Fn(&Installed) -> bool; 3] = [&by_hash, &as_typed, &loosely];
    for among in [&known[..noted], &known[noted..]] {
        for matches in ways {
            let found: Vec<&Installed> = among.iter().filter(|it| matches(it)).collect();
            let Some(first) = found.first() else { continue };
            // An adopted copy may be the only one, so it never goes along with something else.
            let is_alike = |it: &&Installed| {
                it.id == first.id
                    || (it.spec == first.spec && it.reason == Reason::Installed && first.reason == it.reason)
            };
            if !found.iter().all(is_alike) {
                let listed = found.iter().map(|it| format!("{} ({} as `{}`)", it.id, it.reason, it.spec));
                refuse!("`{name}` could mean {}", commas(listed); "name one by the start of its hash");
            }
            return Ok(found.iter().map(|it| it.id.clone()).collect());
        }
    }
    refuse!("nothing is installed as `{name}`"; "`gpustore list` shows what is");
}
