//! Errors that say what failed, why, and what to type next.

use std::fmt;

/// Carries a hint through an error chain.
#[derive(Debug)]
struct Hinted {
    hint: String,
    error: anyhow::Error,
}

impl fmt::Display for Hinted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.hint)
    }
}

impl std::error::Error for Hinted {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.error.as_ref())
    }
}

/// Adds what the user can do about an error.
pub trait Hint {
    /// Attaches `hint`, which is printed after the causes.
    #[must_use]
    fn hint(self, hint: impl Into<String>) -> Self;
}

impl Hint for anyhow::Error {
    fn hint(self, hint: impl Into<String>) -> Self {
        Self::new(Hinted { hint: hint.into(), error: self })
    }
}

impl<T> Hint for anyhow::Result<T> {
    fn hint(self, hint: impl Into<String>) -> Self {
        self.map_err(|error| error.hint(hint))
    }
}

/// Returns early with a message and a hint, both format strings.
macro_rules! refuse {
    ($($message:expr),+; $($hint:expr),+ $(,)?) => {
        return Err($crate::common::error::Hint::hint(anyhow::anyhow!($($message),+), format!($($hint),+)))
    };
}
pub(crate) use refuse;

fn causes_and_hints(error: &anyhow::Error) -> (Vec<String>, Vec<String>) {
    let (mut causes, mut hints) = (Vec::<String>::new(), Vec::new());
    for cause in error.chain() {
        let text = cause.to_string().trim_end().to_owned();
        if cause.is::<Hinted>() {
            hints.push(text);
        } else if causes.last().is_none_or(|last| !last.contains(&text)) {
            causes.push(text);
        }
    }
    (causes, hints)
}

/// The error as the command line prints it.
pub fn render(error: &anyhow::Error) -> String {
    let (causes, hints) = causes_and_hints(error);
    let hints: String = hints.iter().rev().flat_map(|hint| ["\n  hint: ", hint]).collect();
    format!("error: {}{hints}", causes.join("\n  cause: "))
}

/// The error in one line, for parsers that add their own position.
pub fn one_line(error: &anyhow::Error) -> String {
    let (causes, hints) = causes_and_hints(error);
    [causes.join(": ")].into_iter().chain(hints).collect::<Vec<_>>().join("; ")
}

/// The known word that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word.to_lowercase(), candidate), candidate))
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
