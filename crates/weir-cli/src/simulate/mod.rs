//! `weir simulate`.

mod sweep;
mod text;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use weir_sim::sweep::{DEFAULT_POINTS, MAX_POINTS};
use weir_sim::{Detail, Overrun, Scenario, Side, Simulation};

use crate::input::Source;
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
    /// The side of a comparison to run, if the scenario has `side_a` or `side_b`
    #[arg(long, value_parser = ["a", "b"], default_value = "a")]
    side: String,
    /// Run once for each value of a number in either file, such as rate=100..500, and mark the knee
    #[arg(long, value_name = "NAME[=FROM..TO]", conflicts_with = "journeys")]
    sweep: Option<String>,
    /// How many values to sweep [default: 20]
    #[arg(long, value_name = "COUNT", requires = "sweep")]
    #[arg(value_parser = clap::value_parser!(u32).range(2..=i64::from(MAX_POINTS)))]
    points: Option<u32>,
}

impl Args {
    fn adjust(&self, scenario: Scenario) -> Result<Scenario> {
        let mut scenario = scenario.on_side(if self.side == "b" { Side::B } else { Side::A });
        if let Some(name) = &self.retry {
            scenario = scenario.with_retry(name)?;
        }
        scenario.seed = self.seed.map_or(scenario.seed, u64::from);
        Ok(scenario)
    }
}

pub fn run(args: Args) -> Result<()> {
    let both_piped = args.policy.as_os_str() == "-" && args.policy == args.scenario;
    ensure!(
        !both_piped,
        "only one of the two files can come from standard input"
    );
    let policy_source = Source::read(&args.policy)?;
    let policy = policy_source.parse(weir_policy::parse_to_rehearse)?;
    let scenario_source = Source::read(&args.scenario)?;
    let scenario = args.adjust(scenario_source.parse(Scenario::parse)?)?;
    if let Some(target) = &args.sweep {
        let request = sweep::Request {
            policy: &policy_source.text,
            scenario: &scenario_source.text,
            target,
            points: args.points.unwrap_or(DEFAULT_POINTS),
        };
        let report = sweep::run(&request, |scenario| args.adjust(scenario))?;
        return match args.json {
            true => output::print_json(&report),
            false => report.print(),
        };
    }

    let detail = Detail {
        journeys: args.journeys.unwrap_or(0),
        ..Detail::default()
    };
    let mut simulation = Simulation::new(&policy, &scenario, detail);
    run_with_progress(&mut simulation)?;
    let outcome = simulation.finish();
    text::warn(&outcome);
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
