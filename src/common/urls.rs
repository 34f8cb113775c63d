//! The parts of an address that may be secret.

use url::Url;

/// Which part of `url`'s path is a conda token, as in `/t/TOKEN/channel/file`.
fn conda_token(url: &Url) -> Option<usize> {
    let parts: Vec<&str> = url.path().split('/').collect();
    parts.iter().position(|part| *part == "t").filter(|at| *at < 3 && at + 2 < parts.len()).map(|at| at + 1)
}

/// Whether `url` has a user, a password, a query or a conda token.
pub fn holds_secret(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some() || url.query().is_some() || conda_token(url).is_some()
}

/// `url` without any of those, fit for a log.
pub fn redacted(url: &Url) -> String {
    let mut parts: Vec<&str> = url.path().split('/').collect();
    if let Some(at) = conda_token(url) {
        parts[at] = "***";
    }
    format!("{}://{}{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPort], parts.join("/"))
}
