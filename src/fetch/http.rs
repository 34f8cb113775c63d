//! HTTP requests for byte ranges, with credentials, retries and resumption.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::{Buf, Bytes};
use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, HeaderName, RANGE, RETRY_AFTER};
use reqwest::{Response, StatusCode};
use url::Url;

use super::Credentials;
use crate::common::error::Hint;
use crate::common::urls::redacted;

use crate::common::{dirs, report};

/// How often a request is repeated after a failure that may pass.
pub const RETRIES: usize = 3;
/// The longest `Retry-After` that is waited for.
const MAX_WAIT: Duration = Duration::from_mins(1);

/// A connection pool and the user's credentials.
#[derive(Clone)]
pub struct Client {
    pool: reqwest::Client,
    credentials: Arc<Credentials>,
}

impl Client {
    pub fn new(credentials: Arc<Credentials>) -> Result<Self> {
        let patience = match dirs::from_env("GPUSTORE_TIMEOUT") {
            Some(text) => {
                text.to_string_lossy().parse().context("`GPUSTORE_TIMEOUT` must be a whole number of seconds")?
            }
            None => 30,
        };
        // Fails only if a provider is installed already.
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange; pinned digests, not TLS, vouch for the bytes"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let pool = reqwest::Client::builder()
            .user_agent(concat!("gpustore/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(patience.min(10)))
            .read_timeout(Duration::from_secs(patience))
            // A mirror's address may hold a token.
            .referer(false)
            .build()
            .context("cannot set up HTTP")
            .hint("install the system's CA certificates, or point `SSL_CERT_FILE` at a bundle")?;
        Ok(Self { pool, credentials })
    }

    fn get(&self, url: &Url) -> reqwest::RequestBuilder {
        self.credentials.authorise(self.pool.get(url.clone()), url)
    }
}

/// Why one attempt failed.
struct Failure {
    error: anyhow::Error,
    /// Whether another attempt might do better.
    passing: bool,
    wait: Option<Duration>,
}

impl Failure {
    fn lasting(error: anyhow::Error) -> Self {
        Self { error, passing: false, wait: None }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let passing = !error.is_redirect() && !error.is_builder();
        let reason = if error.is_timeout() { "the server did not answer in time" } else { "the connection failed" };
        let root = anyhow::Error::new(error.without_url()).root_cause().to_string();
        Self { error: anyhow!("{reason}: {root}"), passing, wait: None }
    }
}

fn header(response: &Response, name: HeaderName) -> &str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn check_status(response: &Response) -> Result<(), Failure> {
    let status = response.status();
    if status.is_success() && header(response, CONTENT_TYPE).starts_with("text/html") {
        let error = anyhow!("the server sent a web page instead of the file");
        return Err(Failure::lasting(error.hint("a proxy or the mirror may want you to log in")));
    }
    if status.is_success() {
        return Ok(());
    }
    let mut error = anyhow!("the server answered {status}");
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        error = error.hint("credentials go in `~/.netrc`, or under `[tokens]` in `config.toml`, whose key must be the whole `http://HOST:PORT` for a project's server that is not plain HTTPS");
    }
    let wait = header(response, RETRY_AFTER).parse().ok().map(Duration::from_secs);
    let busy =
        status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
    Err(Failure { error, passing: busy && wait.is_none_or(|wait| wait <= MAX_WAIT), wait })
}

/// Reads one range of a remote file, asking again from where it stopped if the connection breaks.
pub struct Cursor {
    client: Client,
    url: Url,
    /// The bytes still wanted. An end of `u64::MAX` means the rest of the file.
    pub wanted: Range<u64>,
    /// Whether the server ignored `Range` and is sending the whole file.
    pub is_whole: bool,
    /// Whether the server said that it has no such file.
    pub is_absent: bool,
    response: Option<Response>,
    /// Received and not yet returned, and its offset in the file.
    held: Bytes,
    offset: u64,
}

impl Cursor {
    /// Makes no request yet.
    pub fn new(client: Client, url: Url, wanted: Range<u64>) -> Self {
        Self { client, url, wanted, is_whole: false, is_absent: false, response: None, held: Bytes::new(), offset: 0 }
    }

    /// The next bytes, or `None` at the end of the range. Each step forward starts the count of retries anew.
    pub async fn next(&mut self, retries: usize) -> Result<Option<Bytes>> {
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_jitter();
        let mut delays = backoff.with_max_times(retries).build();
        loop {
            let failure = match self.attempt().await {
                Ok(bytes) => return Ok(bytes),
                Err(failure) => failure,
            };
            let Some(delay) = delays.next().filter(|_| failure.passing) else { return Err(failure.error) };
            report::detail(format_args!("retrying: {}", failure.error));
            tokio::time::sleep(failure.wait.unwrap_or(delay)).await;
        }
    }

    async fn attempt(&mut self) -> Result<Option<Bytes>, Failure> {
        while !self.wanted.is_empty() {
            let held = self.held.len() as u64;
            let unwanted = self.wanted.start.saturating_sub(self.offset).min(held);
            self.held.advance(unwanted as usize);
            self.offset += unwanted;
            if !self.held.is_empty() {
                let count = (held - unwanted).min(self.wanted.end - self.wanted.start);
                self.offset += count;
                self.wanted.start += count;
                return Ok(Some(self.held.split_to(count as usize)));
            }
            // Taken, so that a failure drops the broken response.
            let mut response = match self.response.take() {
                Some(response) => response,
                None => self.request().await?,
            };
            match response.chunk().await? {
                Some(chunk) => (self.held, self.response) = (chunk, Some(response)),
                None if self.wanted.end == u64::MAX => self.wanted.start = u64::MAX,
                None => return Err(Failure { error: anyhow!("the file ended early"), passing: true, wait: None }),
            }
        }
        Ok(None)
    }

    async fn request(&mut self) -> Result<Response, Failure> {
        let last = if self.wanted.end == u64::MAX { String::new() } else { (self.wanted.end - 1).to_string() };
        let range = format!("bytes={}-{last}", self.wanted.start);
        report::detail(format_args!("GET {} {range}", redacted(&self.url)));
        let response = self.client.get(&self.url).header(RANGE, range).send().await?;
        self.is_absent = response.status() == StatusCode::NOT_FOUND;
        check_status(&response)?;
        self.is_whole = response.status() != StatusCode::PARTIAL_CONTENT;
        let start = header(&response, CONTENT_RANGE)
            .strip_prefix("bytes ")
            .and_then(|range| range.split('-').next()?.parse().ok());
        self.offset = if self.is_whole { Some(0) } else { start }
            .filter(|start| *start <= self.wanted.start)
            .ok_or_else(|| Failure::lasting(anyhow!("the server sent another part of the file than was asked for")))?;
        Ok(response)
    }
}
