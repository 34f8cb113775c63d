//! A profile's Python requirements. Their text goes into the lock, so nothing else may get into it.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::common::error::refuse;
use crate::common::files::read_text;
use crate::common::urls::holds_secret;

/// A file that is read at most once, and only when needed: a command may be about to write it.
#[derive(Debug)]
pub struct Requirements {
    path: PathBuf,
    text: OnceCell<String>,
}

impl Requirements {
    pub fn at(path: PathBuf) -> Self {
        Self { path, text: OnceCell::new() }
    }

    /// The file without its comments and blank lines, which would only change the hash.
    pub fn text(&self) -> Result<&str> {
        if let Some(text) = self.text.get() {
            return Ok(text);
        }
        let saved = read_text(&self.path)?.with_context(|| format!("`{}` does not exist", self.path.display()))?;
        let text = essentials(&saved).with_context(|| format!("cannot use `{}`", self.path.display()))?;
        Ok(self.text.get_or_init(|| text))
    }
}

/// Errors give the line's number and never its text, which may be a secret.
fn essentials(saved: &str) -> Result<String> {
    let unix = saved.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut text = String::new();
    let mut statement = String::new();
    let mut lines = (1..)
        .zip(unix.split(['\r', '\n']).map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .peekable();
    while let Some((number, line)) = lines.next() {
        text.extend([line, "\n"]);
        statement.push_str(line.trim_end_matches('\\'));
        if !line.ends_with('\\') || lines.peek().is_none() {
            check(&std::mem::take(&mut statement), number)?;
        }
    }
    Ok(text)
}

fn check(statement: &str, line: usize) -> Result<()> {
    for word in statement.split([' ', '\t', '"', '\'']) {
        let Some(scheme_end) = word.find("://") else { continue };
        let start = word[..scheme_end]
            .rfind(|c: char| !c.is_ascii_alphabetic())
            .map_or(0, |at| word.ceil_char_boundary(at + 1));
        if word[start..].parse().map_or(word.contains('@'), |url| holds_secret(&url)) {
            refuse!(
                "an address on line {line} holds a credential, which would be copied into the lock";
                "name that index in `UV_DEFAULT_INDEX`, or as `pypi` under `[mirrors]` in `config.toml`"
            );
        }
    }
    let has_hash = statement.contains("--hash") || statement.contains("#sha256=");
    let is_option = statement.strip_prefix('-').is_some_and(|rest| !rest.starts_with("--"));
    if !has_hash && !is_option {
        refuse!("line {line} is not a requirement with a hash"; "write the file with `uv pip compile --generate-hashes`");
    }
    Ok(())
}
