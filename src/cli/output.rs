//! Data, on standard output.

use std::io::{ErrorKind, Write};

use anyhow::Result;
use serde::Serialize;

/// Writes `text` as it is. A reader that has had enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes each item on a line.
pub fn lines(items: impl IntoIterator<Item = impl ToString>) -> Result<()> {
    print(&items.into_iter().map(|item| item.to_string() + "\n").collect::<String>())
}

/// Rows as lines, with their columns aligned.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect::<Vec<_>>().join("  ")
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

/// The `--json` flag.
#[derive(clap::Args)]
pub struct Json {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Json {
    /// Writes `data` as JSON if that was asked for, and otherwise the lines that `text` makes of it.
    pub fn or_lines<T: Serialize>(&self, data: &T, text: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
        if self.json { lines([serde_json::to_string_pretty(data)?]) } else { lines(text(data)) }
    }
}
