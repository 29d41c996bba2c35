//! A simulated fleet beside one ideal limiter that sees all the same requests.

use weir_policy::Policy;
use weir_sim::outcome::Summary;
use weir_sim::{Detail, Scenario};

use crate::table::{Table, percent};

const SECONDS: u64 = 30;
const LIMITS: [(&str, &str); 3] = [
    ("token bucket", "token_bucket: { rate: 1000/s }"),
    (
        "fixed window",
        "fixed_window: { limit: 10000, window: 10s }",
    ),
    (
        "sliding window",
        "sliding_window: { limit: 10000, window: 10s }",
    ),
];

/// Results depend only on the seed, so one run of each is enough.
pub fn run() {
    for (title, demand) in [("half", 500), ("twice", 2000)] {
        let title = format!("A simulated fleet on one key, at {title} its limit of 1,000/s");
        let columns = [
            "",
            "Admitted ÷ ideal",
            "With 90% on one",
            "Waited",
            "Ledger calls/s",
        ];
        let mut table = Table::new(&title, &columns);
        for (name, limit) in LIMITS {
            let text =
                format!("name: bench\nfleet: {{ cluster: c }}\nlimits: [{{ name: l, {limit} }}]");
            let policy = weir_policy::parse(&text).expect("a valid policy");
            let ideal = simulate(&policy.clone().on_one_proxy(), demand, 1, "")
                .limiter
                .admitted;
            for proxies in [10, 100, 1000] {
                let even = simulate(&policy, demand, proxies, "");
                let uneven = simulate(&policy, demand, proxies, "balance: 0.9");
                table.row([
                    format!("{proxies} proxies, {name}"),
                    percent(even.limiter.admitted as usize, ideal as usize),
                    percent(uneven.limiter.admitted as usize, ideal as usize),
                    percent(even.limiter.held as usize, even.callers.attempts as usize),
                    (even.ledger.expect("a fleet").calls / SECONDS).to_string(),
                ]);
            }
        }
        table.print();
    }
}

fn simulate(policy: &Policy, demand: u32, proxies: u32, balance: &str) -> Summary {
    let scenario = Scenario::parse(&format!(
        "duration: {SECONDS}s
callers: [{{ name: a, arrivals: {{ poisson: {demand}/s }}, {balance} }}]
proxies: {{ count: {proxies}}}"
    ));
    let outcome = weir_sim::run(
        policy,
        &scenario.expect("a valid scenario"),
        Detail::default(),
    );
    outcome.expect("a bounded run").summary
}
