use anyhow::{Context as _, Result};

use crate::cli::context::{Context, Flags};
use crate::cli::ready_made;
use crate::cli::target::Target;
use crate::common::error::Hint;
use crate::common::{counted, dirs, report};
use crate::seal::task::LastRun;
use crate::share::cache::Cache;
use crate::share::keys::SecretKey;
use crate::store::Shelf;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// A folder or `s3://BUCKET/PREFIX` [default: the first of `caches`]
    #[arg(long, value_name = "CACHE")]
    to: Option<String>,
    /// Send everything, even what the cache has; this mends a damaged one
    #[arg(long)]
    again: bool,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let context = Context::here(flags)?;
    let key = match dirs::from_env("GPUSTORE_SIGNING_KEY") {
        Some(text) => Some(text.to_string_lossy().parse().context("cannot read `GPUSTORE_SIGNING_KEY`")?),
        None => SecretKey::read(&ready_made::key_path()?)?,
    };
    let key = key
        .context("there is no key to sign with")
        .hint("make one with `gpustore key`, or set `GPUSTORE_SIGNING_KEY`")?;
    let address = args.to.as_ref().or(ready_made::cache_addresses(&context).next());
    let mut address = address.context("no cache is named").hint("use `--to`, or list one under `caches`")?.clone();
    if args.to.is_some() && !address.contains("://") {
        address = std::path::absolute(address)?.to_string_lossy().into_owned();
    }
    let (plans, trusted) =
        (args.target.plans(&context)?, [ready_made::trusted_keys(&context)?, vec![key.public()]].concat());
    context.with_installer(|installer| {
        let mut ids = installer.closure(&plans)?;
        if args.target.spec.is_none() {
            ids.extend(
                LastRun::objects(&context.history()?)?.into_iter().filter(|id| installer.store.has(Shelf::Objects, id)),
            );
        }
        let cache = Cache::open(&address, &trusted, installer.fetcher)?;
        let sent = cache
            .push(installer.store, &ids, &key, args.again)
            .with_context(|| format!("cannot push to {}", cache.name()))?;
        report::notice(format_args!(
            "Pushed {}; the cache had the other {}",
            counted(sent, "object"),
            ids.len() - sent
        ));
        Ok(())
    })
}
