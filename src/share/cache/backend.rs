//! Where a cache is: a folder, a static web server or an S3 bucket.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use url::Url;

use crate::common::error::refuse;
use crate::common::urls::redacted;
use crate::fetch::Fetcher;
use crate::fetch::bases::{join, parse_base};

pub struct Backend<'a> {
    url: Url,
    fetcher: &'a Fetcher,
    /// `None` for a web server, which the fetcher reads with the user's credentials.
    objects: Option<Arc<dyn ObjectStore>>,
}

impl<'a> Backend<'a> {
    pub fn open(address: &str, fetcher: &'a Fetcher) -> Result<Self> {
        let url = if address.trim().starts_with("s3://") { address.trim().parse()? } else { parse_base(address)? };
        let objects: Option<Arc<dyn ObjectStore>> = match url.scheme() {
            "s3" => {
                // Starting the network also chooses the TLS provider.
                fetcher.runtime()?;
                let retry =
                    RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
                let bucket = AmazonS3Builder::from_env().with_url(url.as_str()).with_retry(retry).build()?;
                Some(Arc::new(PrefixStore::new(bucket, object_store::path::Path::from_url_path(url.path())?)))
            }
            "file" => {
                let folder = object_store::path::Path::from_url_path(url.path())?;
                Some(Arc::new(PrefixStore::new(LocalFileSystem::new(), folder)))
            }
            _ => None,
        };
        Ok(Self { url, fetcher, objects })
    }

    /// Its address, fit for a log.
    pub fn name(&self) -> String {
        redacted(&self.url)
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        if self.url.scheme() == "file" {
            return Ok(tokio::runtime::Builder::new_current_thread().build()?.block_on(work));
        }
        Ok(self.fetcher.runtime()?.block_on(work))
    }

    /// The file at `path`, if there is one, in the memory of `bytes`. It may have at most `limit` bytes.
    pub fn get(&self, path: &str, limit: u64, mut bytes: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let Some(objects) = self.objects.as_ref().filter(|_| self.url.scheme() == "s3") else {
            return self.fetcher.read_url(&join(&self.url, path), limit, bytes);
        };
        self.wait(async {
            let found = match objects.get(&path.into()).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                other => other?,
            };
            ensure!(found.meta.size <= limit, "`{path}` is larger than the limit of {limit} bytes");
            bytes.clear();
            let mut chunks = found.into_stream();
            while let Some(chunk) = chunks.try_next().await? {
                bytes.extend_from_slice(&chunk);
            }
            Ok(Some(bytes))
        })?
    }

    fn writable(&self) -> Result<&dyn ObjectStore> {
        match &self.objects {
            Some(objects) => Ok(objects),
            None => refuse!("a web server cannot be pushed to"; "push to the folder or bucket that it serves"),
        }
    }

    /// Writes a file in one step.
    pub fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.wait(self.writable()?.put(&path.into(), bytes.into()))?
            .map(drop)
            .with_context(|| format!("cannot write `{path}`"))
    }

    /// The names of the files in `folder`.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let found: Vec<_> = self.wait(self.writable()?.list(Some(&folder.into())).try_collect())??;
        Ok(found.iter().filter_map(|file| file.location.filename()).map(str::to_owned).collect())
    }
}
