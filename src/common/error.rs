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

/// Errors quote their input, which may be megabytes on one line. Each line keeps its two ends.
fn shortened(text: &str) -> String {
    const END: usize = 400;
    const MAX_LINES: usize = 40;
    let shorten = |line: &str| {
        if line.len() <= 3 * END {
            return line.to_owned();
        }
        let start = &line[..line.floor_char_boundary(END)];
        let end = &line[line.ceil_char_boundary(line.len() - END)..];
        format!("{start} [...] {end}")
    };
    text.trim_end().lines().take(MAX_LINES).map(shorten).collect::<Vec<_>>().join("\n")
}

/// What an error says.
#[derive(Default)]
struct Parts {
    causes: Vec<String>,
    hints: Vec<String>,
}

impl Parts {
    fn of(error: &anyhow::Error) -> Self {
        let mut parts = Self::default();
        for cause in error.chain() {
            let text = shortened(&cause.to_string());
            if cause.is::<Hinted>() {
                parts.hints.push(text);
            } else if parts.causes.last().is_none_or(|last| !last.contains(&text)) {
                parts.causes.push(text);
            }
        }
        parts
    }
}

/// The error as the command line prints it.
pub fn render(error: &anyhow::Error) -> String {
    let Parts { causes, hints } = Parts::of(error);
    let hints: String = hints.iter().rev().flat_map(|hint| ["\n  hint: ", hint]).collect();
    format!("error: {}{hints}", causes.join("\n  cause: "))
}

/// The error in one line, for parsers that add their own position.
pub fn one_line(error: &anyhow::Error) -> String {
    let Parts { causes, hints } = Parts::of(error);
    [causes.join(": ")].into_iter().chain(hints).collect::<Vec<_>>().join("; ")
}

/// The known word that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word[..word.floor_char_boundary(100)].to_lowercase();
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate))
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
