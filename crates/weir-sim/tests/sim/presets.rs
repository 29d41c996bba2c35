//! Each preset shows what its text says.

use weir_sim::outcome::Outcome;
use weir_sim::{File, Preset, Quantity, Role, Scenario, presets};

use crate::{NO_LIMITS, assert_near, mean, run, simulate};

fn preset(slug: &str) -> Preset {
    presets()
        .into_iter()
        .find(|preset| preset.slug == slug)
        .unwrap()
}

fn play(slug: &str, variant: &str) -> Outcome {
    play_edited(slug, variant, &[])
}

/// Each edit replaces text in the scenario or the policy.
fn play_edited(slug: &str, variant: &str, edits: &[(&str, &str)]) -> Outcome {
    let mut preset = preset(slug);
    let mut variant = preset
        .variants
        .iter()
        .find(|it| it.slug == variant)
        .unwrap()
        .clone();
    for (old, new) in edits {
        assert!(
            preset.scenario.contains(old) || variant.policy.contains(old),
            "{old}"
        );
        preset.scenario = preset.scenario.replace(old, new);
        variant.policy = variant.policy.replace(old, new);
    }
    run(&variant.policy, &preset.load(&variant).1)
}

fn share_served(outcome: &Outcome, group: usize) -> f64 {
    let callers = &outcome.summary.groups[group].callers;
    callers.served as f64 / callers.requests as f64
}

fn peak(column: &[f64]) -> f64 {
    column.iter().copied().fold(0.0, f64::max)
}

#[test]
fn variants_meet_the_same_demand_and_fit_their_scenario() {
    for preset in presets() {
        let roles: Vec<_> = preset.variants.iter().map(|variant| variant.role).collect();
        assert_eq!(roles[..2], [Role::Trap, Role::Cure], "{}", preset.slug);
        let outcomes: Vec<_> = preset
            .variants
            .iter()
            .map(|it| play(&preset.slug, &it.slug))
            .collect();
        for outcome in &outcomes {
            assert_eq!(
                outcome.series.demand, outcomes[0].series.demand,
                "{}",
                preset.slug
            );
            assert_eq!(outcome.warnings, [""; 0], "{}", preset.slug);
        }
    }
}

#[test]
fn sliders_start_in_range_and_keep_their_file_valid() {
    for preset in presets() {
        for slider in &preset.sliders {
            let texts: Vec<_> = match slider.file {
                File::Scenario => vec![&preset.scenario],
                File::Policy => preset.variants[..2].iter().map(|it| &it.policy).collect(),
            };
            let texts: Vec<_> = texts
                .into_iter()
                .filter(|text| Quantity::read(text, &slider.path).is_some())
                .collect();
            assert!(!texts.is_empty(), "{}", slider.label);
            for text in texts {
                let quantity = Quantity::read(text, &slider.path).unwrap();
                assert!((slider.min..=slider.max).contains(&quantity.value));
                for value in [slider.min, slider.max] {
                    let edited = quantity.write(text, value).unwrap();
                    assert_eq!(Quantity::read(&edited, &slider.path).unwrap().value, value);
                    match slider.file {
                        File::Scenario => drop(Scenario::parse(&edited).unwrap()),
                        File::Policy => drop(weir_policy::parse_to_rehearse(&edited).unwrap()),
                    }
                }
            }
        }
    }
}

#[test]
fn a_limiter_refuses_the_surplus_while_the_service_looks_perfect() {
    let outcome = play("retry-storm", "no-retries");
    let refused = mean(&outcome, &outcome.series.refused, 3.0, 6.0);
    assert_near(refused, 600.0, 0.001);
    assert_eq!(
        (100.0 * refused / mean(&outcome, &outcome.series.offered, 3.0, 6.0)).round(),
        23.0
    );

    let service = play("retry-storm", "storm").summary.service;
    assert_eq!((service.failed, service.latency.unwrap().max), (0, 20.0));
}

#[test]
fn three_retries_for_each_refusal_blow_up() {
    let expected = [2600.0, 4400.0, 9800.0, 26_000.0];
    let shown = play("retry-storm", "storm");
    let window = (
        "token_bucket: { rate: 2000/s, burst: 5 }",
        "fixed_window: { limit: 2000, window: 1s }",
    );
    let exact = play_edited(
        "retry-storm",
        "storm",
        &[window, ("jitter: 0.002", "jitter: 0")],
    );
    for (second, offered) in (2..).map(f64::from).zip(expected) {
        for (outcome, tolerance) in [(&shown, 0.01), (&exact, 0.0)] {
            assert_near(
                mean(outcome, &outcome.series.offered, second, second + 1.0),
                offered,
                tolerance,
            );
            assert_near(
                mean(outcome, &outcome.series.admitted, second, second + 1.0),
                2000.0,
                tolerance,
            );
        }
    }
}

#[test]
fn three_retries_for_each_request_at_most_quadruple_the_load() {
    let offered = |edits| {
        let outcome = play_edited("retry-storm", "bounded", edits);
        mean(&outcome, &outcome.series.offered, 5.0, 6.0)
    };
    assert!((4000.0..10_400.0).contains(&offered(&[])));
    assert_near(
        offered(&[("2000/s, burst: 5", "0/s"), ("jitter: 0.002", "jitter: 0")]),
        10_400.0,
        0.0,
    );
}

#[test]
fn nothing_amplifies_under_the_limit() {
    let summary = play_edited("retry-storm", "storm", &[("steady: 800/s", "steady: 0/s")]).summary;
    assert_eq!(
        (summary.callers.requests, summary.limiter.refused),
        (6 * 1800, 0)
    );
    assert_eq!(summary.callers.amplification, 1.0);
}

#[test]
fn obedient_callers_do_not_blow_up_but_the_surplus_gives_up() {
    let outcome = play_edited(
        "retry-storm",
        "obedient",
        &[("duration: 6s", "duration: 20s")],
    );
    assert!(peak(&outcome.series.offered) < 2.0 * 2600.0);
    assert_near(
        mean(&outcome, &outcome.series.goodput, 4.0, 20.0),
        2000.0,
        0.001,
    );
    assert_near(
        mean(&outcome, &outcome.series.gave_up, 12.0, 20.0),
        600.0,
        0.05,
    );
}

#[test]
fn compliant_accounts_sink_a_cluster_that_counts_requests() {
    let outcome = play("wrong-unit", "requests");
    let [narrow, wide] = &outcome.summary.groups[..] else {
        panic!()
    };
    assert_eq!(outcome.summary.limiter.refused, 0);
    assert_eq!((narrow.cost / 20.0, wide.cost / 4.0), (1000.0, 64_000.0));
    assert_eq!(
        wide.cost_per_request
            .as_ref()
            .map(|it| (it.mean, it.deviation)),
        Some((64.0, 0.0))
    );
    assert!(share_served(&outcome, 0) < 0.1);

    let alone = play_edited("wrong-unit", "requests", &[("20000/h", "0/h")]);
    assert_eq!(alone.summary.limiter.refused, 0);
    assert!(share_served(&alone, 1) < 0.1);
}

#[test]
fn the_cluster_holds_two_hundred_narrow_accounts_or_three_and_an_eighth_wide_ones() {
    let accounts_that_fit = |narrow, wide| {
        let outcome = play_edited(
            "wrong-unit",
            "requests",
            &[("20000/h", narrow), ("4000/h", wide)],
        );
        1.0 / outcome.summary.service.utilisation.unwrap()
    };
    assert_near(accounts_that_fit("1000/h", "0/h"), 200.0, 0.001);
    assert_near(accounts_that_fit("0/h", "1000/h"), 3.125, 0.001);
}

#[test]
fn charging_by_shards_saves_the_cluster() {
    let outcome = play("wrong-unit", "shards");
    assert_eq!(
        (
            outcome.summary.callers.timed_out,
            outcome.summary.groups[0].refused
        ),
        (0, 0)
    );
    assert_near(outcome.summary.groups[1].cost / 4.0, 36_000.0, 0.01);
}

#[test]
fn slower_service_doubles_what_is_in_flight_unless_a_bulkhead_holds_it() {
    let constant = [
        ("pool: 120", "pool: 999"),
        ("{ min: 800ms, max: 1200ms }", "1s"),
    ];
    for (edits, tolerance) in [(&constant[..], 0.0), (&constant[..1], 0.05)] {
        let rate = play_edited("littles-law", "rate", edits);
        assert_near(
            mean(&rate, &rate.series.in_flight, 2.0, 8.0),
            100.0,
            tolerance,
        );
        assert_near(
            mean(&rate, &rate.series.in_flight, 11.0, 22.0),
            200.0,
            tolerance,
        );
        assert_eq!(rate.summary.limiter.refused, 0);

        let bulkhead = play_edited("littles-law", "bulkhead", edits);
        assert_eq!(bulkhead.summary.service.peak_in_flight, 100);
        assert_near(
            mean(&bulkhead, &bulkhead.series.admitted, 0.0, 8.0),
            100.0,
            tolerance,
        );
    }
}

#[test]
fn past_the_pool_a_rate_limit_serves_fewer_than_a_bulkhead() {
    let [rate, bulkhead] = ["rate", "bulkhead"].map(|it| play("littles-law", it).summary);
    assert!(bulkhead.callers.served > rate.callers.served * 3 / 2);
    assert!(rate.service.wasted > 1000 && bulkhead.service.wasted == 0);
}

#[test]
fn five_proxies_grant_five_limits_and_a_fleet_one() {
    let admitted = |variant| {
        let outcome = play("limit-per-replica", variant);
        [(2.0, 12.0), (13.0, 20.0), (22.0, 30.0)]
            .map(|(from, until)| mean(&outcome, &outcome.series.admitted, from, until))
    };
    assert_near(admitted("per-proxy")[0], 500.0, 0.04);
    // A fleet that failed open has overspent, and admits a little less for a while.
    for (variant, in_outage, afterwards) in [
        ("share", 100.0, 100.0),
        ("open", 600.0, 98.0),
        ("closed", 0.0, 100.0),
    ] {
        let [before, during, after] = admitted(variant);
        assert_near(before, 100.0, 0.02);
        assert_near(during, in_outage, 0.05);
        assert_near(after, afterwards, 0.02);
    }
}

#[test]
fn only_a_fixed_window_admits_twice_its_limit_at_its_edge() {
    let admitted = |variant| {
        play("window-edge", variant)
            .summary
            .limiter
            .peak_in_span
            .unwrap()
            .admitted
    };
    assert_eq!([admitted("fixed"), admitted("sliding")], [200, 100]);
    // The burst, and two seconds of refill.
    assert_near(admitted("token") as f64, 140.0, 0.01);
    assert_eq!(peak(&play("window-edge", "leaky").series.admitted), 20.0);
}

#[test]
fn a_crowd_told_one_time_collides_and_a_spread_one_is_served() {
    assert_eq!(play("flash-crowd", "same-time").summary.callers.served, 307);
    let spread = play("flash-crowd", "spread").summary.callers;
    assert_eq!(spread.served, 1000);
    assert!(spread.amplification <= 2.0);
}

#[test]
fn refused_and_held_callers_give_up_and_deferred_ones_are_all_served() {
    for variant in ["refuse", "hold"] {
        let callers = play("answer-later", variant).summary.callers;
        assert!(
            callers.gave_up > 100 && callers.amplification > 2.0,
            "{callers:?}"
        );
    }
    let deferred = play("answer-later", "defer").summary;
    let callers = &deferred.callers;
    assert_eq!(
        [callers.served, callers.attempts, deferred.service.received],
        [600; 3]
    );
    assert_eq!(deferred.service.peak_in_flight, 10);
}

#[test]
fn a_quiet_tenant_is_starved_by_a_shared_limit_and_saved_by_either_cure() {
    let goodput = |variant| {
        let outcome = play("noisy-neighbour", variant);
        let rate = |column| mean(&outcome, column, 4.0, 18.0);
        let [quiet, noisy] = &outcome.series.groups[..] else {
            panic!()
        };
        (
            rate(&quiet.goodput) / rate(&quiet.demand),
            rate(&noisy.goodput),
        )
    };
    assert!(goodput("shared").0 < 0.15);
    for (cure, rest) in [("fair", 80.0), ("per-tenant", 50.0)] {
        let (quiet_share, noisy) = goodput(cure);
        assert_near(quiet_share, 1.0, 0.02);
        assert_near(noisy, rest, 0.03);
    }
}

#[test]
fn a_static_limit_stays_down_after_the_capacity_returns() {
    let outcome = play("capacity-moved", "static");
    assert_near(
        mean(&outcome, &outcome.series.goodput, 1.0, 8.0),
        600.0,
        0.03,
    );
    assert_eq!(mean(&outcome, &outcome.series.goodput, 14.0, 40.0), 0.0);
    assert_near(
        mean(&outcome, &outcome.series.wasted, 24.0, 40.0),
        800.0,
        0.03,
    );
}

#[test]
fn an_adaptive_limit_or_a_breaker_rides_out_lost_capacity() {
    for (cure, kept) in [("adaptive", 0.9), ("breaker", 0.6)] {
        let outcome = play("capacity-moved", cure);
        assert_eq!(mean(&outcome, &outcome.series.refused, 0.0, 8.0), 0.0);
        assert!(
            mean(&outcome, &outcome.series.goodput, 10.0, 22.0) > kept * 400.0,
            "{cure}"
        );
        assert_near(
            mean(&outcome, &outcome.series.goodput, 26.0, 40.0),
            600.0,
            0.03,
        );
        assert!(
            outcome
                .series
                .changes
                .iter()
                .any(|change| (8.0..12.0).contains(&change.at))
        );
    }
}

#[test]
fn backing_off_spares_an_upstream_and_pacing_spares_its_callers_too() {
    let [forward, back_off, pace] =
        ["forward", "back-off", "pace"].map(|it| play("limit-behind", it).summary);
    assert!(forward.service.limited > 1000 && forward.callers.gave_up > 400);
    assert!(back_off.service.limited < 10);
    assert_eq!((pace.service.limited, pace.callers.gave_up), (0, 0));
}

#[test]
fn jitter_serves_the_most_and_restraint_sends_the_least() {
    let [immediate, backoff, jitter, budget, throttle] =
        ["immediate", "backoff", "jitter", "budget", "throttle"]
            .map(|variant| play("what-callers-can-do", variant).summary.callers);
    assert!(immediate.amplification > 3.8);
    assert!(backoff.served > 2 * immediate.served && jitter.served > 2 * backoff.served);
    assert!(budget.amplification <= 1.1 && throttle.amplification < 0.5);
    assert!(budget.served > immediate.served && throttle.served > immediate.served);
}

#[test]
fn every_example_in_the_manual_is_valid() {
    let manual = include_str!("../../../../docs/scenarios.md");
    let blocks = manual
        .split("```yaml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    let outcomes: Vec<_> = blocks
        .map(|scenario| simulate(NO_LIMITS, scenario))
        .collect();
    assert!(!outcomes.is_empty() && outcomes.iter().all(|it| it.summary.callers.served > 0));
}
