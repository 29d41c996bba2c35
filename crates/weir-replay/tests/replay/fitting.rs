//! A scenario that is fitted to a log predicts what a replay of that log finds.

use weir_replay::{SuggestOptions, Suggester};
use weir_sim::{Detail, Rng, Scenario};

use crate::*;

/// Shoppers load a few pages, each with its images, while crawlers plod on.
fn shop(seconds: f64, seed: u64) -> String {
    let (mut rng, mut rows) = (Rng::new(seed), Vec::new());
    let mut send = |at: f64, caller: u32, rng: &mut Rng| {
        let address = std::net::Ipv4Addr::from_bits(0xc612_0000 + caller);
        rows.push((
            at,
            format!(
                "{address},{:.1},{}",
                200.0 * rng.exponential(),
                1 + rng.below(9)
            ),
        ));
    };
    for shopper in 0..(seconds / 2.0) as u32 {
        let mut at = rng.unit() * seconds;
        for _ in 0..=(rng.exponential() * 1.5) as u32 {
            for _ in 0..=(rng.exponential().powi(2) * 4.0) as u32 {
                at += rng.exponential() * 0.08;
                send(at, 10 + shopper, &mut rng);
            }
            at += 3.0 + rng.exponential() * 10.0;
        }
    }
    for crawler in 1..=3 {
        for _ in 0..(seconds * 0.4 * f64::from(crawler)) as u32 {
            send(rng.unit() * seconds, crawler, &mut rng);
        }
    }
    table("ip,duration_ms,size", rows)
}

fn fit(flags: &str, log: &str) -> Scenario {
    let suggester = Suggester::new(SuggestOptions::default(), &mapping(flags)).unwrap();
    let text = suggester
        .scenario(&read_for(&suggester, log))
        .unwrap()
        .run(|_| {})
        .unwrap()
        .text;
    Scenario::parse(&text).expect(&text)
}

#[track_caller]
fn assert_predicts(scenario: &Scenario, policy_text: &str, flags: &str, log: &str) {
    let report = replay(policy_text, flags, log).unwrap();
    let run = weir_sim::run(&policy(policy_text), scenario, Detail::default())
        .unwrap()
        .summary
        .limiter;
    let simulated = 100.0 * run.refused as f64 / (run.refused + run.admitted) as f64;
    let replayed = 100.0 * report.refused as f64 / report.requests as f64;
    assert!(
        replayed > 5.0 && (simulated - replayed).abs() < 5.0,
        "{policy_text}: {simulated:.1}% for {replayed:.1}%"
    );
}

#[test]
fn it_predicts_the_share_refused_within_five_points() {
    for (seconds, seed) in [(200.0, 1), (1_800.0, 2)] {
        let log = shop(seconds, seed);
        let scenario = fit("{}", &log);
        for terms in [
            "per: ip, token_bucket: { rate: 1/s, burst: 5 }",
            "per: ip, sliding_window: { limit: 30, window: 1m }",
            "per: ip, fixed_window: { limit: 10, window: 10s }",
            "token_bucket: { rate: 6/s, burst: 20 }",
            "concurrency: { limit: 4 }",
        ] {
            assert_predicts(
                &scenario,
                &format!("limits: [{{ name: a, {terms} }}]"),
                "{}",
                &log,
            );
        }
    }
}

#[test]
fn it_sends_the_key_and_the_cost_that_a_suggested_policy_reads() {
    let (flags, log) = (
        r#"{ "keys": ["user=ip"], "costs": ["size"] }"#,
        shop(400.0, 3),
    );
    let policy = "
keys: { user: { header: user } }
costs: { cost: { response_header: x-cost, learn: false } }
limits: [{ name: a, per: user, cost: cost, sliding_window: { limit: 150, window: 1m } }]";
    assert_predicts(&fit(flags, &log), policy, flags, &log);
}

#[test]
fn a_log_without_callers_keeps_its_busy_and_quiet_times() {
    let mut rng = Rng::new(4);
    let times = (0..6_000).map(|n| {
        if n % 2 == 0 {
            rng.unit() * 600.0
        } else {
            200.0 + rng.unit() * 60.0
        }
    });
    let log = table("n", times.map(|at| (at, "1".to_owned())));
    assert_predicts(
        &fit("{}", &log),
        "limits: [{ name: a, token_bucket: { rate: 20/s } }]",
        "{}",
        &log,
    );
}

#[test]
fn the_smallest_logs_give_a_scenario_with_all_their_requests() {
    for times in [&[0.0][..], &[0.0, 0.0, 0.0], &[0.5, 0.9], &[0.0, 86_400.0]] {
        let scenario = fit(
            "{}",
            &table("ip", times.iter().map(|at| (*at, "::1".to_owned()))),
        );
        let run = weir_sim::run(&policy("limits: []"), &scenario, Detail::default()).unwrap();
        assert_eq!(
            run.summary.limiter.admitted,
            times.len() as u64,
            "{times:?}"
        );
    }
}
