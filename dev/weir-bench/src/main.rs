//! Measures Weir beside its peers and prints Markdown tables. All load goes to loopback.
//!
//! Like the rig that it is built on, it panics with the cause when a part misbehaves.

mod checks;
mod compare;
mod contender;
mod cores;
mod fleet_soak;
mod load;
mod nginx;
mod policies;
mod soak;
mod suites;
mod table;

use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};

/// About fifteen minutes in all.
const DEFAULT_SUITES: [&str; 8] = [
    "overhead", "features", "scanner", "crowd", "adaptive", "pacing", "memory", "core",
];

/// Measures Weir beside its peers. Needs Linux, two cores and a quiet machine.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// Suites to run
    #[arg(default_values = DEFAULT_SUITES)]
    suites: Vec<Suite>,
    /// Rounds for each contender [default: 25 for overhead, else 3]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=100))]
    rounds: Option<u16>,
    /// The length of a soak
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=1440))]
    minutes: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// Bare Envoy, local_ratelimit, the floor filter, and both of Weir's hosts with 1, 3 and 100 limits
    Overhead,
    /// Every kind and feature on both hosts
    Features,
    /// One key and a million, two workers, HTTP/2 and large bodies
    Traffic,
    /// Reading a cost from large replies
    Scanner,
    /// Reading large request bodies, and 1,000 slow uploads
    Bodies,
    /// 1,000 callers at once who obey Retry-After
    Crowd,
    /// An overloaded upstream that loses half its pool
    Adaptive,
    /// How fully a bulkhead and a leaky bucket are used under a backlog
    Pacing,
    /// Bytes for each key, at a million keys
    Memory,
    /// A native decision beside the governor crate, on one thread and on two
    Core,
    /// Simulated attempts a second, and the time for each preset
    Simulator,
    /// Presets played against real Envoy; fails if a simulation is off by over 3%
    Fidelity,
    /// Simulated fleets of 10 to 1,000 proxies: their error, and the ledger's load
    Leases,
    /// Three proxies that share limits, beside one ideal limiter; fails on a broken promise
    Sharing,
    /// A fleet's cost beside Envoy's rate-limit filter with Limitador, which it builds first
    Fleet,
    /// The same with 10,000 callers blocked, on each kind of store
    FleetBlocks,
    /// check, export, simulate, replay and suggest on small and ten-times inputs
    Cli,
    /// The ledger on a file and on Valkey, beside plain Valkey
    Ledger,
    /// Exports, grants and blocks with 5,000 and a million callers; fails on a wrong count
    Accounts,
    /// 1,000 deferred jobs, and jobs under `kill -9`, on each kind of store; fails on a broken promise
    Jobs,
    /// The ledger with 100,000 jobs waiting; fails if its memory grows or its leases slow
    JobsWaiting,
    /// Memory on the way to ten million keys (about 6 minutes)
    Flood,
    /// Every kind under hang-ups, odd bytes and reloads; fails on a broken promise
    Soak,
    /// 500 customers through restarts, changes of plan and outages; fails on a wrong count
    FleetSoak,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args = Args::parse();
    let mut terminated = signal(SignalKind::terminate()).expect("a signal handler");
    // Dropping the run ends every process that it started, and removes their files.
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => ExitCode::from(130),
        _ = terminated.recv() => ExitCode::from(143),
        code = run(&args) => code,
    }
}

async fn run(args: &Args) -> ExitCode {
    let rounds = |default| usize::from(args.rounds.unwrap_or(default));
    for suite in &args.suites {
        match suite {
            Suite::Overhead => suites::speed::overhead(rounds(25)).await,
            Suite::Features => suites::speed::features(rounds(3)).await,
            Suite::Traffic => suites::speed::traffic(rounds(3)).await,
            Suite::Bodies => suites::bodies::run(rounds(5)).await,
            Suite::Scanner => suites::scanner::run(rounds(3)).await,
            Suite::Crowd => suites::crowd::run().await,
            Suite::Adaptive => suites::adaptive::run().await,
            Suite::Pacing => suites::pacing::run().await,
            Suite::Memory => suites::memory::per_key_cost().await,
            Suite::Core => suites::core::run(rounds(3)),
            Suite::Simulator => suites::simulator::run(rounds(3)),
            Suite::Fidelity => {
                if !suites::fidelity::run().await {
                    return ExitCode::FAILURE;
                }
            }
            Suite::Leases => suites::leases::run(),
            Suite::Sharing => {
                if !suites::sharing::run().await {
                    return ExitCode::FAILURE;
                }
            }
            Suite::Fleet => suites::fleet::run(rounds(3)).await,
            Suite::FleetBlocks => suites::fleet::blocks(rounds(3)).await,
            Suite::Cli => suites::cli::run(rounds(3)).await,
            Suite::Ledger => suites::ledger::run(rounds(3)).await,
            Suite::Accounts => {
                if !suites::accounts::run().await {
                    return ExitCode::FAILURE;
                }
            }
            Suite::Jobs => {
                if !suites::jobs::run().await {
                    return ExitCode::FAILURE;
                }
            }
            Suite::JobsWaiting => {
                if !suites::jobs::waiting().await {
                    return ExitCode::FAILURE;
                }
            }
            Suite::Flood => suites::memory::flood().await,
            Suite::Soak => {
                if !soak::run(Duration::from_secs(args.minutes * 60)).await {
                    return ExitCode::FAILURE;
                }
            }
            Suite::FleetSoak => {
                if !fleet_soak::run(Duration::from_secs(args.minutes * 60)).await {
                    return ExitCode::FAILURE;
                }
            }
        }
    }
    ExitCode::SUCCESS
}
