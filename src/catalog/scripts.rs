//! The programs under `manifests/scripts`, which rules name as `{{script:PATH}}` so that linters can see them.

use super::manifest::Rule;
use crate::common::fill;

/// The path and text of each.
const SCRIPTS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/scripts.rs"));

fn with_scripts(text: &str) -> String {
    fill(text, |name| {
        let wanted = name.strip_prefix("script:")?;
        SCRIPTS.iter().find(|(path, _)| *path == wanted).map(|(_, script)| (*script).to_owned())
    })
}

/// `rule`, with the text of each script that its files and its recipe name.
pub fn fill_in(mut rule: Rule) -> Rule {
    for text in rule.setup.files.values_mut().chain(&mut rule.setup.build) {
        *text = with_scripts(text);
    }
    rule
}
