//! The upstream, against queueing theory and its own settings.

use crate::{NO_LIMITS, assert_near, mean, simulate};

fn scenario(duration: &str, group: &str, upstream: &str) -> String {
    format!("duration: {duration}\ncallers: [{{ name: a, {group} }}]\nupstream: {{ {upstream} }}\n")
}

/// The share of arrivals that find `servers` busy and leave, under `load` erlangs.
fn erlang_b(servers: u32, load: f64) -> f64 {
    (1..=servers).fold(1.0, |blocked, count| {
        load * blocked / (f64::from(count) + load * blocked)
    })
}

#[test]
fn a_queue_matches_m_m_c_theory() {
    for (servers, load) in [(1, 0.5), (4, 2.8), (10, 7.0)] {
        // Service takes 10 ms, and each run has 600,000 requests.
        let (rate, capacity) = (load * 100.0, f64::from(servers));
        let text = scenario(
            &format!("{:.0}s", 600_000.0 / rate),
            &format!("arrivals: {{ poisson: {rate:.0}/s }}"),
            &format!("pool: {servers}, service: {{ exponential: 10ms }}"),
        );
        let service = simulate(NO_LIMITS, &text).summary.service;
        let blocked = erlang_b(servers, load);
        let waits = blocked / (1.0 - load / capacity * (1.0 - blocked));
        let wait = 10.0 * waits / (capacity - load);
        let (latency, busy) = (service.latency.unwrap().mean, service.utilisation.unwrap());
        assert_near(latency, 10.0 + wait, 0.03);
        assert_near(busy, load / capacity, 0.03);
        assert_near(service.mean_in_flight, load * (1.0 + wait / 10.0), 0.03);
        assert_near(
            service.mean_in_flight - busy * capacity,
            load * wait / 10.0,
            0.03,
        );
    }
}

#[test]
fn a_pool_with_no_queue_and_a_bulkhead_both_match_erlangs_loss_formula() {
    let text = |pool| {
        let upstream = format!("{pool} service: {{ exponential: 10ms }}");
        scenario("200s", "arrivals: { poisson: 500/s }", &upstream)
    };
    let pool = simulate(NO_LIMITS, &text("pool: 5, queue: 0,")).summary;
    let bulkhead = simulate(
        "limits: [{ name: b, concurrency: { limit: 5 } }]",
        &text(""),
    )
    .summary;
    assert_near(
        pool.service.failed as f64 / pool.callers.requests as f64,
        erlang_b(5, 5.0),
        0.03,
    );
    assert_eq!(bulkhead.limiter.refused, pool.service.failed);
}

#[test]
fn work_for_callers_who_left_is_wasted_unless_it_is_cancelled() {
    let outcome = |cancels| {
        let group = "arrivals: { burst: { size: 10 } }, timeout: 250ms";
        let upstream = format!("pool: 1, service: 100ms, cancels: {cancels}");
        let summary = simulate(NO_LIMITS, &scenario("2s", group, &upstream)).summary;
        let busy = summary.service.utilisation.unwrap();
        (
            summary.callers.served,
            summary.callers.timed_out,
            summary.service.wasted,
            busy,
        )
    };
    assert_eq!(outcome(false), (2, 8, 8, 0.5));
    assert_eq!(outcome(true), (2, 8, 0, 0.125));
}

#[test]
fn service_time_follows_cost() {
    let group = "arrivals: { steady: 1000/s }, cost: { median: 20, p99: 400 }";
    let summary = simulate(
        NO_LIMITS,
        &scenario("100s", group, "service: 0s, per_cost: 1ms"),
    )
    .summary;
    let latency = summary.service.latency.unwrap();
    assert_near(latency.p50, 20.0, 0.03);
    assert_near(latency.p99, 400.0, 0.05);
    assert_near(
        latency.mean,
        summary.groups[0].cost_per_request.as_ref().unwrap().mean,
        0.02,
    );
}

#[test]
fn a_cold_cache_sends_every_request_to_the_pool() {
    let text = scenario(
        "20s",
        "arrivals: { steady: 1000/s }, cost: 2",
        "cache: { hit_ratio: 0.9 }",
    );
    let outcome = simulate(NO_LIMITS, &(text + "faults: [{ at: 10s, hit_ratio: 0 }]"));
    assert_near(mean(&outcome, &outcome.series.cost, 0.0, 10.0), 200.0, 0.1);
    assert_eq!(mean(&outcome, &outcome.series.cost, 10.0, 20.0), 2000.0);
    assert_eq!(outcome.faults[0].label, "0% cache hits");
}

#[test]
fn its_own_limit_is_a_window_or_a_bucket() {
    let served = |limit| {
        let text = scenario(
            "10s",
            "arrivals: { burst: { size: 100, every: 5s } }",
            limit,
        );
        let service = simulate(NO_LIMITS, &text).summary.service;
        (service.succeeded, service.limited)
    };
    assert_eq!(served("limit: { rate: 30/2s }"), (60, 140));
    assert_eq!(served("limit: { rate: 30/2s, burst: 5 }"), (10, 190));
}

#[test]
fn the_later_of_two_faults_wins_and_each_ends_on_time() {
    let faults = "faults: [{ at: 1s, until: 4s, failure_ratio: 1 }, { at: 2s, until: 3s, failure_ratio: 0 }]";
    let outcome = simulate(
        NO_LIMITS,
        &(scenario("5s", "arrivals: { steady: 50/s }", "") + faults),
    );
    let failed =
        [0.0, 1.0, 2.0, 3.0, 4.0].map(|at| mean(&outcome, &outcome.series.failed, at, at + 1.0));
    assert_eq!(failed, [0.0, 50.0, 0.0, 50.0, 0.0]);
}

#[test]
fn the_series_has_the_mean_in_flight_beside_its_peak() {
    let scenario = "{ duration: 60s, callers: [{ name: a, arrivals: { poisson: 400/s } }],
upstream: { pool: 50, service: 100ms } }";
    let outcome = simulate(NO_LIMITS, scenario);
    let over_the_run = |column| crate::mean(&outcome, column, 0.0, 60.0);
    let mean = over_the_run(&outcome.series.mean_in_flight);
    assert_near(mean, outcome.summary.service.mean_in_flight, 1e-9);
    let rate = outcome.summary.callers.requests as f64 / 60.0;
    assert_near(mean, rate * 0.1, 0.005);
    assert!(over_the_run(&outcome.series.in_flight) > 45.0);
}
