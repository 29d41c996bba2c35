//! How fast the simulator runs, natively on one thread.

use std::time::Instant;

use weir_policy::Policy;
use weir_sim::{Detail, Scenario, presets};

use crate::table::{Table, median};

const STEADY: &str = "
callers: [{ name: a, count: 1000, arrivals: { steady: 10000/s } }]";

const BUSY: &str = "
callers:
  - name: a
    count: 1000
    arrivals: { poisson: 10000/s }
    retry: { attempts: 2, backoff: 100ms, jitter: 1 }
upstream: { pool: 120, service: { exponential: 10ms } }";

const POLICIES: [(&str, &str); 3] = [
    ("no limit", ""),
    ("one bucket", "{ name: a, token_bucket: { rate: 8000/s } }"),
    (
        "a bucket for each caller",
        "{ name: a, per: [ip], token_bucket: { rate: 8/s } }",
    ),
];

pub fn run(rounds: usize) {
    let columns = [
        "Millions of attempts a second",
        "100,000 requests",
        "1,000,000 requests",
    ];
    let mut table = Table::new("The simulator", &columns);
    for (traffic, callers) in [
        ("Steady", STEADY),
        ("Random, with retries and a pool", BUSY),
    ] {
        for (name, limit) in POLICIES {
            let policy = weir_policy::parse(&format!("limits: [{limit}]")).expect("a valid policy");
            let speeds = ["10s", "100s"].map(|duration| {
                let scenario = Scenario::parse(&format!("duration: {duration}{callers}"));
                let (attempts, seconds) =
                    time(&policy, &scenario.expect("a valid scenario"), rounds);
                format!("{:.1}", attempts / seconds / 1e6)
            });
            table.row([format!("{traffic}; {name}")].into_iter().chain(speeds));
        }
    }
    table.print();

    let mut table = Table::new(
        "Each preset's trap and cure",
        &["Preset", "Attempts", "Time"],
    );
    for preset in presets() {
        let [trap, cure] = [0, 1].map(|index| {
            let (policy, scenario) = preset.load(&preset.variants[index]);
            time(&policy, &scenario, rounds)
        });
        let millis = format!("{:.0} ms", 1e3 * (trap.1 + cure.1));
        table.row([
            format!("`{}`", preset.slug),
            (trap.0 + cure.0).to_string(),
            millis,
        ]);
    }
    table.print();
}

/// Attempts, and the median seconds.
fn time(policy: &Policy, scenario: &Scenario, rounds: usize) -> (f64, f64) {
    let mut attempts = 0;
    let seconds = median((0..rounds).map(|_| {
        let started = Instant::now();
        let outcome = weir_sim::run(policy, scenario, Detail::default());
        attempts = outcome.expect("a bounded run").summary.callers.attempts;
        started.elapsed().as_secs_f64()
    }));
    (attempts as f64, seconds)
}
