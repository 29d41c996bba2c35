//! Deferred responses, through the real core and the ledger's real queues.

use weir_sim::outcome::Outcome;

use crate::{assert_near, mean, simulate};

const FLEET: &str = "name: t\nfleet: { cluster: c }\nkeys: { user: { header: x-user } }";
const ASKS: &str = "request: { method: POST, headers: { x-user: $caller, prefer: respond-async } }";

fn play(limits: &str, callers: &str, rest: &str) -> Outcome {
    simulate(
        &format!("{FLEET}\nlimits: [{limits}]"),
        &format!("callers: [{callers}]\n{rest}"),
    )
}

fn burst(name: &str, callers: u32, size: u32, more: &str) -> String {
    let arrivals = format!("arrivals: {{ burst: {{ size: {size}, over: 1s }} }}");
    format!("{{ name: {name}, count: {callers}, {arrivals}, {ASKS}, {more} }}")
}

#[test]
fn jobs_keep_a_shared_bulkhead_full_and_a_late_caller_does_not_wait_for_the_backlog() {
    let late = burst("late", 1, 5, "start: 5s").replace("$caller", "late");
    for proxies in [1, 3] {
        let outcome = play(
            "{ name: own, per: user, concurrency: { limit: 8 }, defer: { when: always, size: 500 } },
             { name: all, concurrency: { limit: 10 } }",
            &format!("{}, {late}", burst("early", 9, 1000, "")),
            &format!("duration: 170s\nproxies: {{ count: {proxies}, workers: 2 }}\nupstream: {{ service: 1s }}"),
        );
        let summary = &outcome.summary;
        assert_eq!(
            [summary.service.received, summary.callers.served],
            [1005; 2]
        );
        assert_eq!(summary.service.peak_in_flight, 10);
        let busy = mean(&outcome, &outcome.series.mean_in_flight, 5.0, 85.0);
        assert!(busy > 9.0, "{busy} with {proxies} proxies");
        let late = summary.groups[1].callers.latency.as_ref().unwrap();
        assert!(late.max < 15_000.0, "{late:?} with {proxies} proxies");
    }
}

#[test]
fn new_requests_do_not_starve_the_jobs_that_wait() {
    let flood = "{ name: flood, arrivals: { poisson: 200/s } }";
    for kind in [
        "concurrency: { limit: 2 }",
        "token_bucket: { rate: 4/s, burst: 2 }",
    ] {
        let outcome = play(
            &format!("{{ name: l, {kind}, defer: {{}} }}"),
            &format!("{}, {flood}", burst("jobs", 1, 40, "start: 1s")),
            "duration: 25s\nupstream: { service: 500ms }",
        );
        assert_eq!(outcome.summary.groups[0].callers.served, 40, "{kind}");
        assert_eq!(outcome.summary.jobs.unwrap().deferred, 40, "{kind}");
    }
}

#[test]
fn a_job_is_charged_once_and_expires_if_its_turn_comes_too_late() {
    let outcome = play(
        "{ name: l, token_bucket: { rate: 1/s, burst: 1 }, scope: proxy, defer: { wait: 20s, size: 30 } }",
        &burst("jobs", 1, 50, ""),
        "duration: 60s\nupstream: { service: 10ms }",
    );
    let (summary, jobs) = (&outcome.summary, outcome.summary.jobs.unwrap());
    assert_near(summary.callers.served as f64, 21.0, 0.05);
    assert_eq!(
        (jobs.peak_waiting, summary.limiter.refused),
        (30, 49 - jobs.deferred)
    );
    assert_eq!(jobs.failed, jobs.deferred + 1 - summary.callers.served);
}

#[test]
fn a_wait_longer_than_a_job_may_have_is_an_ordinary_refusal() {
    let outcome = play(
        "{ name: l, sliding_window: { limit: 5, window: 2h }, defer: {} }",
        &burst("jobs", 1, 1, "").replace("burst: { size: 1, over: 1s }", "poisson: 2/s"),
        "duration: 20s\nupstream: { service: 10ms }",
    );
    assert_eq!(outcome.summary.callers.served, 5);
    assert!(outcome.summary.limiter.refused > 20);
}

#[test]
fn crashes_and_lost_calls_interrupt_posts_and_repeat_only_idempotent_jobs() {
    let rest = "duration: 150s
proxies: { count: 2 }
ledger: { loss: 0.02 }
upstream: { service: 1s }
faults: [{ at: 5.5s, until: 7s, crash: 1 }, { at: 12.2s, until: 13s, crash: 2 }]";
    let limit = "{ name: l, concurrency: { limit: 10 }, defer: { when: always, fair: user } }";
    let posts = play(limit, &burst("jobs", 10, 200, ""), rest).summary;
    let jobs = posts.jobs.unwrap();
    assert!(jobs.failed > 0);
    assert_eq!(
        [posts.service.received, posts.callers.served + jobs.failed],
        [jobs.deferred; 2]
    );

    let puts = play(
        limit,
        &burst("jobs", 10, 200, "").replace("POST", "PUT"),
        rest,
    )
    .summary;
    assert_eq!(puts.callers.served, puts.jobs.unwrap().deferred);
    assert!(puts.service.received > puts.callers.served);
}
