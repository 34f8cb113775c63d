//! Looks for what would make a build or a program fail, and says how to mend it.

pub mod crates;
pub mod driver;
pub mod file;
pub mod loading;
pub mod machine;
pub mod toolkits;

use serde::Serialize;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Nothing to do.
    Ok,
    /// Some uses will fail.
    Warning,
    /// It will not work.
    Problem,
}

/// One thing that was looked at.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// What it is about, in a word.
    pub topic: &'static str,
    /// How much it matters.
    pub status: Status,
    /// What was found.
    pub text: String,
    /// What to do; every warning and problem has this.
    pub fix: Option<String>,
}

impl Finding {
    /// A plain fact.
    pub fn ok(topic: &'static str, text: impl Into<String>) -> Self {
        Self { topic, status: Status::Ok, text: text.into(), fix: None }
    }

    fn warning(topic: &'static str, text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { topic, status: Status::Warning, text: text.into(), fix: Some(fix.into()) }
    }

    fn problem(topic: &'static str, text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Problem, ..Self::warning(topic, text, fix) }
    }
}
