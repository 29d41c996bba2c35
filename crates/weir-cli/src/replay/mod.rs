//! `weir replay`.

mod text;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use weir_replay::{LogReader, Options, Replay};

use crate::logs::{LogArgs, proxy_digest_key, random_key};
use crate::progress::Progress;
use crate::{input, output};

/// Requests between updates of the progress bar.
const SLICE: u32 = 50_000;

#[derive(clap::Args)]
pub struct Args {
    /// A policy in YAML or JSON
    policy: PathBuf,
    /// A second policy; show whose outcome it changes
    #[arg(long, value_name = "POLICY")]
    against: Option<PathBuf>,
    /// Have refused callers retry as this client does
    #[arg(long, value_name = "CLIENT", value_parser = PossibleValuesParser::new(Options::retry_names()))]
    retry: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Print every refused caller as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    logs: LogArgs,
}

pub fn run(args: Args) -> Result<()> {
    let policy = input::policy(&args.policy)?;
    let against = args.against.as_deref().map(input::policy).transpose()?;
    let policies = Vec::from_iter([&policy].into_iter().chain(&against));
    let log = args
        .logs
        .read(|spill| LogReader::new(&args.logs.mapping(), &policies, spill))?;

    let digest_key = proxy_digest_key();
    let options = Options {
        against: against.as_ref(),
        retry: args.retry.as_deref(),
        digest_key: digest_key.as_deref(),
        random_key: &random_key()?,
    };
    let mut replay = Replay::new(&log, &policy, options)?;
    let progress = Progress::new();
    while let done @ ..1.0 = replay.advance(SLICE)? {
        progress.set(done, || "replayed".to_owned());
    }
    let report = replay.finish();
    drop(progress);

    if args.json || args.csv {
        match args.csv {
            true => output::print(report.csv())?,
            false => output::print_json(&report)?,
        }
        // A script that reads only the totals would miss these.
        for warning in report
            .caveat
            .clone()
            .into_iter()
            .chain(text::warnings(&report))
        {
            output::note(format_args!("warning: {warning}"));
        }
    } else {
        output::print(text::report(&report))?;
    }
    ensure!(
        text::is_replayed(&report.limits),
        "no limit could be replayed. The log's fields are {:?}",
        log.fields()
    );
    Ok(())
}
