//! What must not change an outcome, and what must always hold of one.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weir_sim::outcome::Outcome;
use weir_sim::{Detail, Scenario, Simulation, golden};

use crate::{NO_LIMITS, run, simulate};

const POLICY: &str = include_str!("../../golden/policy.yaml");
const SCENARIO: &str = include_str!("../../golden/scenario.yaml");

#[test]
fn one_seed_gives_the_recorded_outcome() {
    let outcome = golden::run();
    if std::env::var_os("WEIR_BLESS").is_some() {
        std::fs::write(
            concat!(env!("CARGO_MANIFEST_DIR"), "/golden/outcome.json"),
            &outcome,
        )
        .unwrap();
        return;
    }
    let mut lines = outcome.lines().zip(golden::EXPECTED.lines()).zip(1..);
    let first_difference = lines.find(|((found, recorded), _)| found != recorded);
    assert!(
        outcome == golden::EXPECTED,
        "{first_difference:?}; if the change is meant, run this test with WEIR_BLESS=1"
    );
}

#[test]
fn neither_slices_nor_detail_change_a_run_but_a_seed_does() {
    let (policy, scenario) = (
        weir_policy::parse(POLICY).unwrap(),
        Scenario::parse(SCENARIO).unwrap(),
    );
    let whole = run(POLICY, &scenario);
    let mut sliced = Simulation::new(&policy, &scenario, Detail::default());
    while !sliced.advance(7).unwrap().done {}
    assert_eq!(sliced.finish(), whole);

    let bare = weir_sim::run(
        &policy,
        &scenario,
        Detail {
            points: 1,
            journeys: 0,
        },
    )
    .unwrap();
    assert_eq!(
        (&bare.summary, bare.series.demand.len(), bare.journeys.len()),
        (&whole.summary, 1, 0)
    );
    assert_ne!(
        run(
            POLICY,
            &Scenario {
                seed: 8,
                ..scenario
            }
        )
        .summary,
        whole.summary
    );
}

#[test]
fn neither_a_policy_nor_retries_nor_another_group_changes_demand() {
    let mut scenario = Scenario::parse(SCENARIO).unwrap();
    // A closed loop's demand depends on its replies.
    scenario.groups.pop();
    let requests = |outcome: &Outcome| -> Vec<_> {
        let journeys = outcome.journeys.iter();
        journeys
            .map(|it| (it.group, it.caller, it.cost, it.attempts[0].sent_at))
            .collect()
    };
    let limited = run(POLICY, &scenario);
    let free = run(NO_LIMITS, &scenario.with_retry("none").unwrap());
    assert_eq!(
        (requests(&limited), limited.journeys.len()),
        (requests(&free), 600)
    );

    scenario.groups.remove(0);
    assert_eq!(
        run(POLICY, &scenario).series.groups[0].demand,
        limited.series.groups[1].demand
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", SCENARIO.replace('\n', "\r\n"));
    assert_eq!(
        simulate(NO_LIMITS, &saved).summary,
        simulate(NO_LIMITS, SCENARIO).summary
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_attempt_is_accounted_for(seed: u32, cancels: bool, workers in 1..5u32) {
        let mut scenario = Scenario::parse(SCENARIO).unwrap();
        scenario.seed = seed.into();
        scenario.upstream.cancels = cancels;
        scenario.proxies.workers = workers;
        scenario.duration = weir_policy::Span::secs(600);
        let outcome = run(POLICY, &scenario);
        let (summary, series) = (&outcome.summary, &outcome.series);
        prop_assert_eq!(summary.callers.unfinished, 0);
        prop_assert_eq!(summary.limiter.admitted, summary.service.received);
        prop_assert_eq!(summary.service.succeeded, summary.callers.served + summary.service.wasted);
        let total = |column: &[f64]| (column.iter().sum::<f64>() * series.step).round() as u64;
        prop_assert_eq!(total(&series.offered), summary.callers.attempts);
        prop_assert_eq!(
            total(&series.goodput) + total(&series.refused) + total(&series.failed),
            summary.callers.attempts
        );
        for level in [&series.in_flight, &series.queued, &series.backing_off] {
            prop_assert_eq!(level.last(), Some(&0.0));
        }
        for gauge in series.gauges.iter().filter(|it| summary.limits[it.limit].kind == "concurrency") {
            prop_assert_eq!(gauge.remaining.last(), gauge.capacity.last());
        }
    }
}
