//! The Debian archives that this machine's apt uses.

use std::path::Path;

use anyhow::Result;
use deb822_fast::Deb822;
use url::Url;

use super::bases::parse_base;
use crate::common::files::{children, read_text};

/// The addresses in the apt sources under `apt` that look like Debian's own archive.
pub fn debian_archives(apt: &Path) -> Result<Vec<Url>> {
    let mut archives = Vec::new();
    for path in [apt.join("sources.list")].into_iter().chain(children(&apt.join("sources.list.d"))?) {
        // A file that cannot be read is apt's to report.
        let text = read_text(&path).ok().flatten().unwrap_or_default();
        let addresses = match path.extension().and_then(|ending| ending.to_str()) {
            Some("list") => in_lines(&text),
            Some("sources") => in_stanzas(&text),
            _ => continue,
        };
        let debian = addresses.iter().filter(|address| address.trim_end_matches('/').ends_with("/debian"));
        for url in debian.filter_map(|address| parse_base(address).ok()) {
            if !archives.contains(&url) {
                archives.push(url);
            }
        }
    }
    Ok(archives)
}

fn has_main(components: &str) -> bool {
    components.split_whitespace().any(|word| word == "main")
}

fn in_lines(text: &str) -> Vec<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#') && has_main(line));
    lines.flat_map(str::split_whitespace).map(str::to_owned).collect()
}

fn in_stanzas(text: &str) -> Vec<String> {
    let mut addresses = Vec::new();
    for stanza in text.parse::<Deb822>().into_iter().flatten() {
        if stanza.get("Enabled") != Some("no") && stanza.get("Components").is_some_and(has_main) {
            addresses.extend(stanza.get("URIs").unwrap_or_default().split_whitespace().map(str::to_owned));
        }
    }
    addresses
}
