//! What users stored in format 1 must open in every later version, and the reference must match the binary.

use crate::support::site::Site;

const USE: &str = "gpustore --locked run -- sh -c 'kitcc; hello'; basename $(gpustore install); gpustore verify";

/// `tests/formats/1.tar.gz` holds a project, its store, a bundle and a cache. It must never be made anew.
fn format_1() -> (Site, String) {
    let site = Site::new();
    site.write("old.tar.gz", include_bytes!("../formats/1.tar.gz"));
    let profile = site.ok("tar -xpf old.tar.gz; cat profile-id");
    (site, format!("kit 1\nhello 1\n{profile}"))
}

#[test]
fn a_store_and_lock_of_format_1_open() {
    let (site, expected) = format_1();
    assert_eq!(site.ok(&format!("mv store ..; gpustore verify; gpustore lock; gpustore gc; {USE}")), expected);
}

#[test]
fn a_bundle_of_format_1_opens() {
    let (site, expected) = format_1();
    assert_eq!(site.ok(&format!("gpustore unbundle all.bundle >&2; {USE}")), expected);
}

#[test]
fn a_cache_of_format_1_opens() {
    let (site, expected) = format_1();
    site.use_cache(&site.path("cache").to_string_lossy(), site.read("key").trim());
    assert_eq!(site.ok(USE), expected);
}

#[test]
fn the_reference_is_up_to_date() {
    let options = clap_markdown::MarkdownOptions::new()
        .title("Command reference".into())
        .show_footer(false)
        .show_table_of_contents(false);
    // A command gets its arguments only when it is built. One that is built alone leaves out the global ones.
    let command = <gpustore::cli::Cli as clap::CommandFactory>::command().mut_subcommands(|command| {
        let mut command = command.disable_help_flag(true).disable_help_subcommand(true);
        command.build();
        command.mut_subcommands(|inner| {
            let name = inner.get_name().to_owned();
            inner.display_name(&name).bin_name(name)
        })
    });
    let text = clap_markdown::help_markdown_command_custom(&command, &options);
    let text = text.replace("\n\n  Default value: `false`", "").replace("export export", "export");
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        std::fs::write(path, &text).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == text, "run `UPDATE_REFERENCE=1 cargo test reference`");
}

#[test]
fn man_pages_and_completions_cover_the_commands() {
    let site = Site::new();
    site.ok("gpustore man pages; grep -q sealed pages/gpustore-shell.1; for it in bash zsh fish; do gpustore completions $it | grep unbundle; done");
}
