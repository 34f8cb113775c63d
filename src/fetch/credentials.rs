//! Which credential, if any, a request carries.
//!
//! A credential that names only a host goes to that host over HTTPS on the usual port, and to the addresses on it that
//! the user's own settings name. An address that a project names never widens that.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use reqwest::RequestBuilder;
use url::Url;

use crate::common::names::Variable;
use crate::common::report;

/// A bearer token's server, and the variable that holds it.
#[derive(Clone)]
struct Token {
    server: Url,
    /// Whether the user gave neither a scheme nor a port.
    is_for_host: bool,
    variable: Variable,
}

/// The user's tokens and passwords.
#[derive(Clone)]
pub struct Credentials {
    tokens: Vec<Token>,
    netrc: BTreeMap<String, netrc::Authenticator>,
    own_addresses: Vec<Url>,
}

impl Credentials {
    /// Reads `[tokens]` and the netrc file. `own_addresses` gives those in the user's own settings.
    pub fn new(tokens: &BTreeMap<String, Variable>, own_addresses: impl FnOnce() -> Result<Vec<Url>>) -> Result<Self> {
        let mut parsed = Vec::new();
        for (server, variable) in tokens {
            let address = if server.contains("://") { server.clone() } else { format!("https://{server}") };
            let url: Url = address.trim().parse().context("a key of `[tokens]` is neither a host nor an address")?;
            let is_for_host = url.host_str().is_some_and(|host| host.eq_ignore_ascii_case(server.trim()));
            parsed.push(Token { server: url, is_for_host, variable: variable.clone() });
        }
        let netrc = read_netrc();
        let own_addresses = if parsed.is_empty() && netrc.is_empty() { Vec::new() } else { own_addresses()? };
        Ok(Self { tokens: parsed, netrc, own_addresses })
    }

    /// `request`, which is for `url`, with its credential. reqwest drops that when a redirect leaves the server.
    pub fn authorise(&self, request: RequestBuilder, url: &Url) -> RequestBuilder {
        if !url.username().is_empty() {
            return request;
        }
        let is_usual = url.scheme() == "https" && url.port().is_none();
        let counts_as_host = is_usual || self.own_addresses.iter().any(|own| own.origin() == url.origin());
        let is_for_url = |token: &&Token| {
            token.server.origin() == url.origin()
                || (token.is_for_host && counts_as_host && token.server.host() == url.host())
        };
        if let Some(token) = self.tokens.iter().filter(is_for_url).find_map(|it| std::env::var(&*it.variable).ok()) {
            return request.bearer_auth(token);
        }
        match url.host_str().and_then(|host| self.netrc.get(host)) {
            Some(account) if counts_as_host => request.basic_auth(&account.login, Some(&account.password)),
            _ => request,
        }
    }
}

/// Each machine is parsed alone, so that a mistake in one does not hide the others.
fn read_netrc() -> BTreeMap<String, netrc::Authenticator> {
    let mut accounts = BTreeMap::new();
    let Some(path) = netrc::Netrc::get_file() else { return accounts };
    let bytes = fs_err::read(&path).inspect_err(|error| report::warn(error)).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().collect();
    let starts_machine = |line: &str| matches!(line.split_whitespace().next(), Some("machine" | "default"));
    let mut number = 1;
    for machine in lines.chunk_by(|_, next| !starts_machine(next)) {
        match machine.join("\n").parse::<netrc::Netrc>() {
            Ok(netrc) => accounts.extend(netrc.hosts.into_iter().map(|(host, it)| (host.to_lowercase(), it))),
            // The parser's own message would quote the file.
            Err(_) => report::warn(format_args!(
                "left out the machine at line {number} of `{}`, which cannot be read",
                path.display()
            )),
        }
        number += machine.len();
    }
    accounts
}
