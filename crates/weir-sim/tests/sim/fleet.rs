//! Many proxies that share limits through the ledger, over a bad network.

use weir_sim::outcome::Outcome;
use weir_sim::{Detail, Rng, Scenario};

use crate::{assert_near, mean, simulate};

/// The step of the time series, in seconds.
const STEP: f64 = 0.01;
const SECONDS: u32 = 24;

/// It fails closed, since the other choices give up the promise while the ledger is out of reach.
fn policy(limit: &str) -> String {
    format!(
        "name: t\nfleet: {{ cluster: c, on_failure: closed }}\nlimits: [{{ name: l, {limit} }}]"
    )
}

/// Up to 100 proxies under overload, with every kind of fault.
fn turmoil(seed: u32) -> Scenario {
    let mut rng = Rng::new(seed.into());
    let proxies = [100, 2, 30, 7][seed as usize % 4];
    let mut faults = String::new();
    for _ in 0..10 {
        let (at, length) = (rng.below(SECONDS * 1000), 1 + rng.below(4000));
        let effect = match rng.below(6) {
            0..3 => format!("crash: {}", 1 + rng.below(proxies)),
            3 => format!("cut_off: {}", 1 + rng.below(proxies)),
            4 => "ledger: { delay: { median: 50ms, p99: 2s } }".to_owned(),
            _ => "ledger: { loss: 0.5, repeat: 0.5 }".to_owned(),
        };
        faults += &format!("\n  - {{ at: {at}ms, until: {}ms, {effect} }}", at + length);
    }
    let (balance, workers) = (0.9 * rng.unit(), 1 + rng.below(3));
    let text = format!(
        "seed: {seed}
duration: {SECONDS}s
callers:
  - {{ name: steady, arrivals: {{ poisson: 120/s }}, balance: {balance:.2} }}
  - {{ name: crowd, start: 2.9s, arrivals: {{ burst: {{ size: 400, over: 200ms, every: 7s }} }} }}
proxies: {{ count: {proxies}, workers: {workers}, clock_skew: 1m }}
ledger: {{ delay: {{ median: 1ms, p99: 60ms }}, loss: 0.02, repeat: 0.1 }}
upstream: {{ service: {{ exponential: 300ms }}, cancels: true }}
faults:{faults}"
    );
    Scenario::parse(&text).unwrap()
}

/// Checks a promise against the attempts admitted in each step. `WEIR_SEEDS` runs more seeds.
fn holds_in_turmoil(limit: &str, promise: impl Fn(&[f64], &Outcome) -> bool) {
    let policy = weir_policy::parse(&policy(limit)).unwrap();
    let seeds = std::env::var("WEIR_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let detail = Detail {
            points: SECONDS * 100,
            journeys: 0,
        };
        let outcome = weir_sim::run(&policy, &turmoil(seed), detail).unwrap();
        assert_eq!(outcome.series.step, STEP);
        let admitted: Vec<_> = outcome
            .series
            .admitted
            .iter()
            .map(|rate| (rate * STEP).round())
            .collect();
        assert!(promise(&admitted, &outcome), "seed {seed}");
        let limiter = &outcome.summary.limiter;
        assert!(
            limiter.admitted > 100 && limiter.refused > 100,
            "seed {seed}: {limiter:?}"
        );
        assert!(
            limiter.wait.as_ref().unwrap().max < 1600.0,
            "seed {seed}: {limiter:?}"
        );
    }
}

/// The most by which any span's admissions exceed `rate` times its length.
fn largest_burst(admitted: &[f64], rate: f64) -> f64 {
    let levels = admitted.iter().scan(0.0, |level: &mut f64, count| {
        *level = (*level + count - rate * STEP).max(0.0);
        Some(*level)
    });
    levels.fold(0.0, f64::max)
}

#[test]
fn a_fixed_window_never_exceeds_its_limit() {
    holds_in_turmoil("fixed_window: { limit: 300, window: 3s }", |admitted, _| {
        admitted
            .chunks(300)
            .all(|window| window.iter().sum::<f64>() <= 300.0)
    });
}

#[test]
fn a_sliding_window_never_exceeds_its_limit() {
    holds_in_turmoil(
        "sliding_window: { limit: 300, window: 3s }",
        |admitted, _| {
            admitted
                .windows(300)
                .all(|span| span.iter().sum::<f64>() <= 300.0)
        },
    );
}

#[test]
fn a_token_bucket_stays_within_its_burst() {
    holds_in_turmoil(
        "token_bucket: { rate: 100/s, burst: 200 }",
        |admitted, _| largest_burst(admitted, 100.0) <= 200.0,
    );
}

#[test]
fn a_leaky_bucket_stays_within_its_slack() {
    holds_in_turmoil("leaky_bucket: { rate: 100/s }", |admitted, _| {
        largest_burst(admitted, 100.0) <= 11.0
    });
}

#[test]
fn a_bulkhead_never_passes_its_limit_at_the_upstream() {
    for queue in ["", ", queue: { wait: 1s }"] {
        holds_in_turmoil(
            &format!("concurrency: {{ limit: 30 }}{queue}"),
            |_, outcome| outcome.summary.service.peak_in_flight <= 30,
        );
    }
}

#[test]
fn the_total_stays_at_the_limit_when_it_is_thin_or_traffic_is_uneven() {
    for (rate, balance) in [(5, 0.1), (100, 0.9)] {
        for ledger in ["{}", "{ loss: 0.01, repeat: 0.2 }"] {
            let policy = policy(&format!("token_bucket: {{ rate: {rate}/s }}"));
            let scenario = format!(
                "duration: 60s
callers: [{{ name: a, arrivals: {{ poisson: {}/s }}, balance: {balance} }}]
proxies: {{ count: 10 }}
ledger: {ledger}",
                3 * rate
            );
            let admitted = simulate(&policy, &scenario).summary.limiter.admitted as f64;
            let promise = f64::from(61 * rate);
            assert!(
                (0.95 * promise..=promise).contains(&admitted),
                "{rate} {ledger}: {admitted}"
            );
        }
    }
}

#[test]
fn a_proxy_that_is_cut_off_does_not_hold_up_the_others() {
    let scenario = "duration: 40s
callers: [{ name: a, arrivals: { poisson: 600/s } }]
proxies: { count: 3 }
faults: [{ at: 5s, cut_off: 1 }]";
    let outcome = simulate(&policy("token_bucket: { rate: 100/s }"), scenario);
    assert_near(
        mean(&outcome, &outcome.series.admitted, 6.0, 40.0),
        100.0,
        0.03,
    );
    let late = outcome
        .journeys
        .iter()
        .map(|it| &it.attempts[0])
        .filter(|it| it.sent_at > 25.0);
    assert!(
        late.filter(|it| it.proxy == 0)
            .all(|it| it.started_at.is_none())
    );
    assert!(outcome.summary.ledger.unwrap().lost > 0);
}

#[test]
fn a_guesser_gets_as_far_in_a_fleet_as_in_one_proxy() {
    let limit = "per: [ip], lockout: { after: 5, window: 15m, for: [10s, 1m, 1h], success: 2xx }";
    for proxies in [1, 7] {
        let scenario = format!(
            "duration: 2m
proxies: {{ count: {proxies} }}
callers:
  - {{ name: guesser, arrivals: {{ burst: {{ size: 20, every: 3s }} }}, response: {{ status: 401 }} }}
  - {{ name: people, count: 10, arrivals: {{ steady: 2/s }} }}"
        );
        let groups = simulate(&policy(limit), &scenario).summary.groups;
        assert_eq!(
            [groups[0].callers.served, groups[1].callers.served],
            [15, 240]
        );
    }
}
