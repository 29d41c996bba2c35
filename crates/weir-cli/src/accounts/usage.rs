//! `weir usage`.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use ureq::Body;
use ureq::http::Response;
use weir_ledger::admin::api::{Call, EXPECTED_ROWS, Row};
use weir_policy::Policy;

use super::caller::CallerArgs;
use super::{jobs, text};
use crate::progress::Progress;
use crate::{output, table};

/// A table is laid out in memory.
const MAX_TABLE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    caller: CallerArgs,
    /// Only this limit
    #[arg(long, value_name = "NAME")]
    limit: Option<String>,
    /// Every caller's usage in the windows that start in this month or day, such as 2027-01
    #[arg(long, value_name = "MONTH|DAY", conflicts_with = "caller")]
    period: Option<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Only the jobs of limits with `defer`
    #[arg(long, conflicts_with_all = ["csv", "period"])]
    jobs: bool,
}

pub fn run(args: Args) -> Result<()> {
    let policy = args.caller.policy()?;
    let is_table = !args.csv && !args.caller.json;
    if !args.jobs {
        print_usage(&args, &policy)?;
    }
    if args.jobs || (is_table && policy.defers() && args.period.is_none()) {
        let call = Call {
            limit: args.limit,
            ..args.caller.call(&policy)?
        };
        let body = args.caller.client(&policy)?.post("jobs", &call, None)?;
        let gap = if args.jobs { "" } else { "\n" };
        output::print(if is_table {
            gap.to_owned() + &jobs::table(&body)?
        } else {
            body
        })?;
    }
    Ok(())
}

fn print_usage(args: &Args, policy: &Policy) -> Result<()> {
    let call = args.caller.call(policy)?;
    let client = args.caller.client(policy)?;
    let format = if args.csv { "csv" } else { "json" };
    let is_table = !args.csv && !args.caller.json;
    if !args.caller.caller.is_empty() {
        let call = Call {
            limit: args.limit.clone(),
            ..call
        };
        let body = client.post(&format!("usage?format={format}"), &call, None)?;
        return print_rows(&body, is_table);
    }
    let query = [
        ("limit", args.limit.as_deref()),
        ("period", args.period.as_deref()),
        ("format", Some(format)),
    ];
    let query = Vec::from_iter(
        query
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let response = client.get("usage", &query)?;
    if !is_table {
        return copy(response);
    }
    let mut body = String::new();
    response
        .into_body()
        .into_reader()
        .take(MAX_TABLE_BYTES)
        .read_to_string(&mut body)?;
    ensure!(
        (body.len() as u64) < MAX_TABLE_BYTES,
        "there are too many callers for a table; pass --csv or --json"
    );
    print_rows(&body, true)
}

pub fn print_rows(body: &str, is_table: bool) -> Result<()> {
    if !is_table {
        return output::print(body);
    }
    let mut rows: Vec<Row> = serde_json::from_str(body)?;
    rows.sort_by(|a, b| a.caller.cmp(&b.caller));
    output::print(text::usage(&rows))
}

fn copy(response: Response<Body>) -> Result<()> {
    let expected = response.headers().get(EXPECTED_ROWS);
    let expected = expected
        .and_then(|it| it.to_str().ok()?.parse::<f64>().ok())
        .unwrap_or(1.0);
    let (mut body, progress) = (response.into_body().into_reader(), Progress::new());
    let (mut buffer, mut rows) = (vec![0; 256 << 10], 0);
    loop {
        let length = body
            .read(&mut buffer)
            .context("the export broke off, and is not complete")?;
        if length == 0 || !output::print_more(&buffer[..length])? {
            return Ok(());
        }
        rows += buffer[..length]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count() as u64;
        progress.set((rows as f64 / expected).min(0.99), || {
            format!("{} callers", table::count(rows))
        });
    }
}
