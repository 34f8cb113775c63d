//! What changed between two locks, in words.

use std::collections::BTreeSet;

use super::file::Lock;
use crate::common::commas;
use crate::resolve::plan::Package;

/// One line for each package that differs.
pub fn describe(old: &Lock, new: &Lock) -> Vec<String> {
    let places: BTreeSet<_> = [old, new]
        .into_iter()
        .flat_map(|lock| &lock.profiles)
        .flat_map(|(profile, locked)| locked.plans.keys().map(move |platform| (profile, *platform)))
        .collect();
    let several_platforms = places.iter().map(|(_, platform)| platform).collect::<BTreeSet<_>>().len() > 1;
    let mut lines = Vec::new();
    for (profile, platform) in places {
        let [before, after] =
            [old, new].map(|lock| lock.profiles.get(profile).and_then(|locked| locked.plans.get(&platform)));
        let names: BTreeSet<_> =
            before.iter().chain(&after).flat_map(|plan| &plan.packages).map(|package| &package.name).collect();
        let place = if several_platforms { format!("{profile} ({platform})") } else { profile.to_string() };
        let changes = names
            .into_iter()
            .filter_map(|name| change(before.and_then(|it| it.package(name)), after.and_then(|it| it.package(name))));
        lines.extend(changes.map(|change| format!("{place}: {change}")));
    }
    lines
}

fn change(old: Option<&Package>, new: Option<&Package>) -> Option<String> {
    Some(match (old, new) {
        _ if old == new => return None,
        (Some(old), Some(new)) if old.to_string() != new.to_string() => format!("{old} -> {new}"),
        (Some(old), Some(new)) => {
            let only_in = |a: &Package, b: &Package| -> Vec<String> {
                a.objects
                    .iter()
                    .filter(|object| !b.objects.contains(object))
                    .map(|object| object.name.to_string())
                    .collect()
            };
            let sources: BTreeSet<String> = only_in(old, new).into_iter().chain(only_in(new, old)).collect();
            if old.given != new.given {
                format!("{new} is to be built anew")
            } else if sources.is_empty() {
                format!("{new} has new rules")
            } else {
                format!("{new} changed in {}", commas(sources))
            }
        }
        (None, new) => format!("+ {}", new?),
        (old, None) => format!("- {}", old?),
    })
}
