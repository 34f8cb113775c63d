//! Notices and progress, on standard error.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::OnceLock;

use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};

/// How much is printed besides errors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    /// Warnings only.
    Quiet,
    /// Notices and progress too.
    Normal,
    /// Every request and object too.
    Verbose,
}

static VERBOSITY: OnceLock<Verbosity> = OnceLock::new();

/// Sets the verbosity for the rest of the process.
pub fn set_verbosity(verbosity: Verbosity) {
    VERBOSITY.get_or_init(|| verbosity);
}

fn shows(level: Verbosity) -> bool {
    VERBOSITY.get().copied().unwrap_or(Verbosity::Normal) >= level
}

/// Prints a line at every verbosity.
pub fn always(line: impl Display) {
    // A closed standard error is no reason to stop working.
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Prints something the user should act on, even under `-q`.
pub fn warn(line: impl Display) {
    always(format_args!("warning: {line}"));
}

/// Prints a line unless `-q` was given.
pub fn notice(line: impl Display) {
    if shows(Verbosity::Normal) {
        always(line);
    }
}

/// Prints a line under `-v`.
pub fn detail(line: impl Display) {
    if shows(Verbosity::Verbose) {
        always(line);
    }
}

/// Download progress: a bar on a terminal, plain lines elsewhere.
pub struct Progress(ProgressBar);

impl Progress {
    /// Starts showing `bytes` to fetch in `count` things.
    pub fn start(count: usize, thing: &str, bytes: u64) -> Self {
        notice(format_args!("Fetching {}, {}", super::counted(count, thing), DecimalBytes(bytes)));
        if !(shows(Verbosity::Normal) && std::io::stderr().is_terminal()) || shows(Verbosity::Verbose) {
            return Self(ProgressBar::hidden());
        }
        let template = "{bar:30} {decimal_bytes}/{decimal_total_bytes} {decimal_bytes_per_sec} {wide_msg}";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        Self(ProgressBar::new(bytes).with_style(style))
    }

    /// Counts bytes that have arrived.
    pub fn advance(&self, bytes: usize) {
        self.0.inc(bytes as u64);
    }

    /// Reports a finished archive. Logs list only the large ones.
    pub fn finished(&self, name: &str, bytes: u64) {
        if self.0.is_hidden() {
            let line = format!("  {name} ({})", DecimalBytes(bytes));
            if bytes > 50_000_000 { notice(line) } else { detail(line) }
        } else {
            self.0.set_message(name.to_owned());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
