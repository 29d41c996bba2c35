//! `weir simulate`.

mod text;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use weir_sim::{Detail, Overrun, Scenario, Simulation};

use crate::input::{self, Source};
use crate::progress::Progress;
use crate::{output, table};

/// Events between updates of the progress bar.
const SLICE: u32 = 100_000;

#[derive(clap::Args)]
pub struct Args {
    /// The policy, or - for standard input
    policy: PathBuf,
    /// The scenario, or - for standard input
    scenario: PathBuf,
    /// Print the summary and the time series as JSON
    #[arg(long)]
    json: bool,
    /// Make every group retry as this client, or this entry of the scenario's `retries`
    #[arg(long, value_name = "NAME")]
    retry: Option<String>,
    /// Use this seed instead of the scenario's
    #[arg(long)]
    seed: Option<u32>,
    /// Add the stories of this many requests, chosen at random, to the JSON
    #[arg(long, value_name = "COUNT", requires = "json")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=100_000))]
    journeys: Option<u32>,
}

pub fn run(args: Args) -> Result<()> {
    let both_piped = args.policy.as_os_str() == "-" && args.policy == args.scenario;
    ensure!(
        !both_piped,
        "only one of the two files can come from standard input"
    );
    let policy = input::policy(&args.policy)?;
    let mut scenario = Source::read(&args.scenario)?.parse(Scenario::parse)?;
    if let Some(name) = &args.retry {
        scenario = scenario.with_retry(name)?;
    }
    scenario.seed = args.seed.map_or(scenario.seed, u64::from);

    let detail = Detail {
        journeys: args.journeys.unwrap_or(0),
        ..Detail::default()
    };
    let mut simulation = Simulation::new(&policy, &scenario, detail);
    run_with_progress(&mut simulation)?;
    let outcome = simulation.finish();
    for warning in &outcome.warnings {
        output::note(format_args!("warning: {warning}"));
    }
    if args.json {
        output::print_json(&outcome)
    } else {
        output::print(text::summary(&outcome))
    }
}

fn run_with_progress(simulation: &mut Simulation) -> Result<(), Overrun> {
    let bar = Progress::new();
    loop {
        let progress = simulation.advance(SLICE)?;
        if progress.done {
            return Ok(());
        }
        bar.set(progress.fraction, || {
            format!("{} attempts", table::count(progress.attempts))
        });
    }
}
