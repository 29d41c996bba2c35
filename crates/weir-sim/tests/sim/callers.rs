//! Arrivals, and what requests look like to the limiter.

use weir_sim::outcome::Outcome;

use crate::{NO_LIMITS, assert_near, mean, simulate};

fn ten_seconds(policy: &str, group: &str) -> Outcome {
    simulate(
        policy,
        &format!("duration: 10s\ncallers: [{{ name: a, {group} }}]"),
    )
}

/// How many budgets 100 requests from 10 callers fall under.
fn budgets(key: &str, request: &str) -> u64 {
    let (keys, per) = if key.contains(':') {
        (format!("k: {{ {key} }}"), "k")
    } else {
        (String::new(), key)
    };
    let policy = format!(
        "keys: {{ {keys} }}\nlimits: [{{ name: once, per: [{per}], fixed_window: {{ limit: 1, window: 1h }} }}]"
    );
    let group = format!("count: 10, arrivals: {{ steady: 10/s }}, request: {{ {request} }}");
    let outcome = ten_seconds(&policy, &group);
    assert_eq!(outcome.warnings, [""; 0]);
    outcome.summary.limiter.admitted
}

#[test]
fn each_pattern_makes_the_requests_it_promises() {
    let requests = |group| ten_seconds(NO_LIMITS, group).summary.callers.requests;
    assert_eq!(
        requests("arrivals: { steady: 7/s }, start: 2s, stop: 5s"),
        21
    );
    assert_eq!(requests("arrivals: { poisson: 0/s }"), 0);
    assert_eq!(
        requests("arrivals: { burst: { size: 40, over: 1s, every: 4s } }"),
        120
    );
    assert_eq!(
        requests("arrivals: { ramp: { from: 100/s, to: 0/s } }"),
        500
    );
    assert_eq!(
        requests("arrivals: { ramp: { from: 30/s, to: 30/s } }"),
        300
    );
    assert_near(
        requests("arrivals: { poisson: 2000/s }") as f64,
        20_000.0,
        0.03,
    );
}

#[test]
fn a_ramp_rises_in_a_straight_line() {
    let outcome = ten_seconds(NO_LIMITS, "arrivals: { ramp: { from: 0/s, to: 1000/s } }");
    for second in [0.0, 4.0, 9.0] {
        let rate = mean(&outcome, &outcome.series.demand, second, second + 1.0);
        assert_near(rate, 100.0 * second + 50.0, 0.02);
    }
}

#[test]
fn a_closed_loop_waits_for_each_reply() {
    let outcome = ten_seconds(
        NO_LIMITS,
        "count: 5, arrivals: { closed_loop: { think: 40ms } }",
    );
    assert_eq!(
        (
            outcome.summary.callers.requests,
            outcome.summary.service.peak_in_flight
        ),
        (1000, 5)
    );
}

#[test]
fn a_closed_loop_that_is_always_refused_still_lets_time_pass() {
    let closed = "limits: [{ name: closed, concurrency: { limit: 0 } }]";
    assert_eq!(
        ten_seconds(closed, "arrivals: { closed_loop: {} }")
            .summary
            .callers
            .gave_up,
        10_000
    );
}

#[test]
fn every_source_of_keys_reaches_the_limiter() {
    assert_eq!(
        budgets("header: x-user", "headers: { X-User: u$caller }"),
        10
    );
    assert_eq!(
        budgets("cookie: id", "headers: { cookie: a=1; id=$caller }"),
        10
    );
    assert_eq!(budgets("query: page", "path: /?page=$request"), 100);
    assert_eq!(budgets("jwt: sub", "claims: { sub: $caller }"), 10);
    assert_eq!(
        budgets("attribute: a.b", "attributes: { a.b: $caller }"),
        10
    );
    assert_eq!(budgets("route", "route: r$caller"), 10);
    assert_eq!(budgets("peer", "peer: spiffe://mesh/$caller"), 10);
    assert_eq!(budgets("host", "host: h$caller.example"), 10);
}

#[test]
fn callers_take_the_addresses_of_their_block() {
    let blocks = [
        "",
        "ip: 192.0.2.1",
        "ip: 192.0.2.0/30",
        "ip: '2001:db8::/48'",
        "ip: '2001:db8::/64'",
    ];
    assert_eq!(blocks.map(|block| budgets("ip", block)), [10, 1, 4, 10, 1]);
}

#[test]
fn skew_favours_the_first_callers() {
    let policy =
        "limits: [{ name: first, match: { path: /1 }, fixed_window: { limit: 0, window: 1s } }]";
    let group = "count: 100, skew: 1, arrivals: { steady: 2000/s }, request: { path: /$caller }";
    let zipf = 1.0 / (1..=100).map(|rank| 1.0 / f64::from(rank)).sum::<f64>();
    assert_near(
        ten_seconds(policy, group).summary.limiter.refused as f64,
        20_000.0 * zipf,
        0.1,
    );
}

#[test]
fn a_cost_in_a_reply_is_charged_and_a_status_can_be_refunded() {
    let policy = "costs: { tokens: { response_json: [used] } }
limits: [{ name: t, cost: tokens, count: { status: 2xx }, fixed_window: { limit: 100, window: 1h } }]";
    let admitted = |status| {
        let response = format!(r#"{{ status: {status}, body: '{{"used": $cost}}' }}"#);
        let group = format!("arrivals: {{ steady: 10/s }}, cost: 12.5, response: {response}");
        ten_seconds(policy, &group).summary.limiter.admitted
    };
    assert_eq!([admitted(200), admitted(404)], [8, 100]);
}

#[test]
fn what_the_policy_reads_and_the_scenario_lacks_is_named() {
    let policy = "keys: { user: { jwt: sub } }
costs: { shards: { response_header: x-shards } }
limits:
  - { name: search, per: [user], cost: shards, token_bucket: { rate: 5/s } }
  - { name: login, match: { path: /login }, token_bucket: { rate: 5/s } }";
    let warnings = ten_seconds(policy, "arrivals: { steady: 1/s }").warnings;
    let expected = [
        ["`user`", "request.claims"],
        ["`shards`", "response.headers"],
        ["`login`", "No attempt"],
    ];
    assert_eq!(warnings.len(), expected.len());
    for (warning, parts) in warnings.iter().zip(expected) {
        assert!(parts.iter().all(|part| warning.contains(part)), "{warning}");
    }
}

#[test]
fn a_session_is_one_callers_bursts_and_outlasts_stop() {
    let group = "count: 9, stop: 5s, arrivals: { sessions: { rate: 1/s, size: 7.6, over: 4s, bursts: 2, each_over: 10ms } }";
    let limiter = |terms: &str| {
        let policy = format!("limits: [{{ name: a, per: ip, {terms} }}]");
        let limiter = ten_seconds(&policy, group).summary.limiter;
        (limiter.admitted, limiter.admitted + limiter.refused)
    };
    assert_eq!(limiter("fixed_window: { limit: 1, window: 1h }"), (5, 38));
    assert_eq!(limiter("token_bucket: { rate: 1/3s, burst: 1 }"), (10, 38));
}
