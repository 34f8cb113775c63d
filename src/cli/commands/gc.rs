use std::time::{Duration, SystemTime};

use anyhow::Result;
use indicatif::DecimalBytes;

use crate::cli::args::Flags;
use crate::cli::output::Json;
use crate::common::report;
use crate::engine::upkeep::gc;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// List what would go, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Keep whatever was used within this time, and drop generations older than it, as in `30d`
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    #[command(flatten)]
    json: Json,
}

pub fn run(args: &Args, flags: Flags) -> Result<()> {
    let cutoff = args.older_than.map(|age| SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH));
    let garbage = gc::collect(&Store::open()?, cutoff, args.dry_run)?;
    // The entries come last, so that they are what stays on a screen.
    let paths = [&garbage.pooled, &garbage.leftovers, &garbage.entries].into_iter().flatten();
    let listed = paths.filter(|_| args.dry_run || flags.verbose);
    args.json.or_lines(&garbage, |_| listed.map(|path| path.display().to_string()).collect())?;
    let verb = if args.dry_run { "Would remove" } else { "Removed" };
    report::notice(format_args!("{verb} {} entries, {}", garbage.entries.len(), DecimalBytes(garbage.bytes)));
    Ok(())
}
