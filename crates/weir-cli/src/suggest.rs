//! `weir suggest`.

use anyhow::Result;
use weir_policy::Span;
use weir_replay::{SuggestOptions, Suggester};

use crate::logs::{LogArgs, proxy_digest_key, random_key};
use crate::output;
use crate::progress::Progress;

#[derive(clap::Args)]
pub struct Args {
    /// The share of callers that the policy must never refuse
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "99%")]
    untouched: f64,
    /// The key that tells callers apart [default: the first --key, else ip]
    #[arg(long, value_name = "KEY")]
    per: Option<String>,
    /// The span that the limit covers
    #[arg(long, value_name = "DURATION", default_value_t = SuggestOptions::default().window)]
    window: Span,
    /// Print a scenario that sends traffic like the log's, in place of a policy
    #[arg(long, conflicts_with_all = ["untouched", "window"])]
    scenario: bool,
    #[command(flatten)]
    logs: LogArgs,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text
        .strip_suffix('%')
        .map_or((text, 1.0), |percent| (percent, 100.0));
    let share = number.parse::<f64>().ok().map(|number| number / whole);
    share
        .filter(|share| *share > 0.0 && *share <= 1.0)
        .ok_or("write a share such as 99% or 0.99")
}

pub fn run(args: Args) -> Result<()> {
    let options = SuggestOptions {
        untouched: args.untouched,
        per: args.per,
        window: args.window,
    };
    let suggester = Suggester::new(options, &args.logs.mapping())?;
    let log = args.logs.read(|spill| suggester.reader(spill))?;
    let task = match args.scenario {
        true => suggester.scenario(&log)?,
        false => suggester.policy(&log, &proxy_digest_key().map_or_else(random_key, Ok)?)?,
    };
    let progress = Progress::new();
    let suggestion = task.run(|done| progress.set(done, || "measured".to_owned()))?;
    drop(progress);
    for line in &suggestion.unreadable {
        output::note(format_args!("warning: {line}"));
    }
    output::print(suggestion.text)
}
