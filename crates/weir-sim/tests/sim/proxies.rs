//! Proxies, their workers and their queues.

use weir_sim::outcome::{Ending, Verdict};

use crate::{NO_LIMITS, assert_near, simulate};

const QUOTA: &str = "limits: [{ name: quota, fixed_window: { limit: 100, window: 1h } }]";

fn scenario(group: &str, rest: &str) -> String {
    format!(
        "duration: 10s\ncallers: [{{ name: a, arrivals: {{ steady: 200/s }}, {group} }}]\n{rest}"
    )
}

#[test]
fn workers_share_a_budget_and_proxies_do_not() {
    let admitted = |group, rest| {
        simulate(QUOTA, &scenario(group, rest))
            .summary
            .limiter
            .admitted
    };
    assert_eq!(admitted("", "proxies: { workers: 4 }"), 100);
    assert_eq!(admitted("", "proxies: { count: 5, workers: 4 }"), 500);
    assert_eq!(
        admitted("balance: [0.5, 0.5]", "proxies: { count: 5 }"),
        200
    );
}

#[test]
fn a_crash_fails_what_is_in_flight_and_forgets_what_was_spent() {
    let rest = "upstream: { service: 2s }\nfaults: [{ at: 1s, until: 2s, crash: 1 }]";
    let summary = simulate(QUOTA, &scenario("", rest)).summary;
    assert_eq!(
        (
            summary.limiter.admitted,
            summary.callers.served,
            summary.service.wasted
        ),
        (200, 100, 100)
    );
}

#[test]
fn traffic_avoids_a_proxy_that_is_down() {
    let rest = "proxies: { count: 3 }\nfaults: [{ at: 0s, crash: [1, 3] }]";
    let outcome = simulate(NO_LIMITS, &scenario("", rest));
    assert_eq!(outcome.summary.limiter.admitted, 2000);
    assert!(
        outcome
            .journeys
            .iter()
            .all(|journey| journey.attempts[0].proxy == 1)
    );
}

#[test]
fn a_queue_across_workers_keeps_a_bulkhead_full() {
    let policy = "limits: [{ name: b, concurrency: { limit: 4 }, queue: { wait: 1s, size: 50 } }]";
    let rest = "proxies: { workers: 4 }\nupstream: { pool: 4, service: 40ms }";
    let summary = simulate(policy, &scenario("", rest)).summary;
    assert_eq!(
        (summary.service.peak_in_flight, summary.limiter.peak_queued),
        (4, 50)
    );
    assert_near(summary.service.utilisation.unwrap(), 1.0, 0.01);
}

#[test]
fn a_caller_who_leaves_a_queue_spends_nothing() {
    let policy = "limits: [{ name: pace, leaky_bucket: { rate: 10/s }, queue: { wait: 5s } }]";
    let summary = simulate(policy, &scenario("timeout: 200ms, stop: 5s", "")).summary;
    assert_near(summary.limiter.admitted as f64, 52.0, 0.02);
    assert_eq!(
        (
            summary.callers.unfinished,
            summary.limiter.wait.unwrap().max
        ),
        (0, 200.0)
    );
}

#[test]
fn a_proxys_timeout_is_a_failure_that_opens_a_breaker() {
    let rest = "proxies: { timeout: 100ms }\nupstream: { service: 1h }";
    let outcome = simulate("limits: [{ name: b, breaker: {} }]", &scenario("", rest));
    assert!(outcome.summary.limiter.admitted < 100);
    assert!(
        outcome
            .series
            .changes
            .iter()
            .any(|change| change.state == "open")
    );
    let mut replies = outcome
        .journeys
        .iter()
        .filter_map(|it| it.attempts[0].reply.as_ref());
    assert!(replies.any(|reply| reply.status == 504));
}

#[test]
fn a_journey_tells_which_limit_decided_and_the_exact_reply() {
    let policy = "limits:
  - { name: roomy, token_bucket: { rate: 100/s } }
  - { name: tight, token_bucket: { rate: 1/2s, burst: 1 } }";
    let text =
        "{ duration: 5s, callers: [{ name: a, arrivals: { burst: { size: 2 } }, retry: curl }] }";
    let outcome = simulate(policy, text);
    let journey = &outcome.journeys[1];
    let [refused, served] = &journey.attempts[..] else {
        panic!("{journey:?}")
    };
    assert_eq!(
        (refused.verdict, refused.decided_by),
        (Some(Verdict::Refused), Some(1))
    );
    assert!(
        refused.why.contains("tight") && refused.checks[0].allowed && !refused.checks[1].allowed
    );
    let reply = refused.reply.as_ref().unwrap();
    assert_eq!(reply.status, 429);
    assert!(reply.headers.contains(&("retry-after".into(), "2".into())));
    assert_eq!(
        (served.sent_at, served.ending, journey.served_at),
        (2.0, Some(Ending::Served), Some(2.01))
    );
    assert!(
        served
            .reply
            .as_ref()
            .unwrap()
            .headers
            .iter()
            .any(|(name, _)| name == "ratelimit")
    );

    let gauge = outcome
        .series
        .gauges
        .iter()
        .find(|gauge| gauge.limit == 1)
        .unwrap();
    assert_near(gauge.remaining[gauge.remaining.len() / 5 - 1], 0.5, 0.001);
}

#[test]
fn callers_bring_their_own_terms_and_digests() {
    let policy = "
keys: { user: { jwt: sub }, quota: { jwt: quota }, since: { jwt: since } }
usage_path: /usage
limits:
  - name: monthly
    scope: proxy
    fixed_window: { limit: { key: quota, default: 5, max: 999 }, window: 1mo, starts: { key: since } }
    overrides: [{ match: { keys: { user: { digest: 2e5e54c7c5ee } } }, cost: 0.5 }]";
    for (request, admitted) in [
        ("claims: { quota: 70 }", 70),
        ("claims: { quota: 70, since: '2025-03-01T00:00:05Z' }", 140),
        ("claims: { sub: 2e5e54c7c5ee }", 10),
    ] {
        let outcome = simulate(policy, &scenario(&format!("request: {{ {request} }}"), ""));
        assert_eq!(outcome.summary.limiter.admitted, admitted, "{request}");
    }
}
