//! Writes an environment for another program to read. Values stay text in every format.

use std::io::Write;

use anyhow::{Context, Result};

use super::changes::{Env, differences};
use crate::common::dirs;
use crate::common::error::Hint;

/// A way of writing variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Syntax {
    /// For `eval` in bash, zsh or any POSIX shell.
    #[value(alias = "bash", alias = "zsh")]
    Sh,
    /// For `source` in fish.
    Fish,
    /// An object, in which `null` means unset.
    Json,
    /// Appended to `$GITHUB_ENV` and `$GITHUB_PATH`.
    Github,
    /// `NAME="value"` lines.
    Dotenv,
}

/// `text` as one word of a POSIX shell.
pub fn sh_word(text: &str) -> Result<String> {
    Ok(shlex::try_quote(text).context("a value holds a NUL")?.into_owned())
}

/// `text` as one word of fish.
pub fn fish_word(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}

impl Syntax {
    /// What turns the environment `old` into `new`, and also sets the variables `always` where they do not differ.
    pub fn render(self, old: &Env, new: &Env, always: &[&str]) -> Result<String> {
        let unchanged = always
            .iter()
            .filter_map(|name| new.get_key_value(*name))
            .filter(|(name, value)| old.get(*name) == Some(value));
        let mut changes: std::collections::BTreeMap<&str, Option<&str>> = differences(old, new).collect();
        changes.extend(unchanged.map(|(name, value)| (name.as_str(), Some(value.as_str()))));
        if self == Self::Json {
            return Ok(serde_json::to_string_pretty(&changes)? + "\n");
        }
        changes.into_iter().map(|(name, value)| self.line(name, value)).collect()
    }

    fn line(self, name: &str, value: Option<&str>) -> Result<String> {
        // The names to unset come from the environment, where anything is allowed.
        name.parse::<crate::common::names::Variable>()?;
        Ok(match (self, value) {
            (Self::Sh, Some(value)) => format!("export {name}={}\n", sh_word(value)?),
            (Self::Sh, None) => format!("unset {name}\n"),
            (Self::Fish, Some(value)) => format!("set --global --export {name} {}\n", fish_word(value)),
            (Self::Fish, None) => format!("set --erase --global {name}\n"),
            // Neither of these formats can unset, so they set to nothing.
            (Self::Github, value) => {
                let value = value.unwrap_or_default();
                // No value can hold its own digest, so none can end its own block.
                let end = blake3::hash(value.as_bytes()).to_hex();
                format!("{name}<<{end}\n{value}\n{end}\n")
            }
            (_, value) => format!("{name}={}\n", dotenv_word(value.unwrap_or_default())),
        })
    }
}

/// Readers of dotenv files agree on single quotes, as long as the text has no quote or backslash.
fn dotenv_word(text: &str) -> String {
    if !text.contains(['\'', '\\']) {
        return format!("'{text}'");
    }
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('\n', r"\n"))
}

/// Hands the environment `new` to the later steps of a GitHub Actions job.
pub fn write_github(old: &Env, new: &Env, always: &[&str]) -> Result<()> {
    let append = |variable: &str, text: String| -> Result<()> {
        let path = dirs::from_env(variable)
            .with_context(|| format!("`{variable}` is not set"))
            .hint("this format is for GitHub Actions")?;
        Ok(fs_err::OpenOptions::new().append(true).create(true).open(path)?.write_all(text.as_bytes())?)
    };
    let entries = |env: &Env| -> Vec<String> {
        env.get("PATH").into_iter().flat_map(|list| list.split(':')).map(str::to_owned).collect()
    };
    let old_path = entries(old);
    let new_path = entries(new);
    let (leading, kept) = new_path.split_at(new_path.iter().take_while(|entry| !old_path.contains(entry)).count());
    // The runner puts each line first, so the last line wins. `PATH` itself is set only if the rest of it has changed.
    let added: String = leading.iter().rev().flat_map(|entry| [entry, "\n"]).collect();
    let mut rest = new.clone();
    rest.insert("PATH".into(), kept.join(":"));
    let always: Vec<&str> = always.iter().copied().filter(|name| *name != "PATH").collect();
    append("GITHUB_ENV", Syntax::Github.render(old, &rest, &always)?)?;
    append("GITHUB_PATH", added)
}
