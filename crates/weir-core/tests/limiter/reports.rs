use weir_core::StatKind;
use weir_policy::Span;

use crate::rig::*;

const SHARDS: &str = "keys: { org: { header: x-org, show: true }, user: { header: x-user } }
costs: { shards: { response_header: x-shards } }
limits: [{ name: only, per: [org, user], cost: shards, sliding_window: { limit: 1000, window: 1h } }]";

#[test]
fn the_report_gives_cost_per_request_by_caller_and_tenant() {
    let mut proxy = Proxy::new(SHARDS);
    for _ in 0..20 {
        for (org, name, shards) in [
            ("x", "secret-1", "64"),
            ("y", "secret-2", "1"),
            ("y", "secret-3", "3"),
        ] {
            let _ = proxy.call(
                &with(user(name), "x-org", org),
                &response(200, &[("x-shards", shards)]),
            );
        }
    }
    let report = proxy.report();
    let limit = &report.limits[0];
    let callers: Vec<_> = limit
        .callers
        .iter()
        .map(|it| (it.traffic.cost.mean, it.traffic.refused))
        .collect();
    assert_eq!(callers, [(64.0, 4), (3.0, 0), (1.0, 0)]);
    assert_eq!(limit.budget.as_ref().unwrap().used, 1024.0);
    let tenant = &limit.tenants[1];
    assert_eq!(
        (
            &*tenant.caller,
            tenant.traffic.cost.mean,
            tenant.traffic.cost.stddev
        ),
        ("org:y", 2.0, 1.0)
    );
    assert!(limit.callers[0].caller.starts_with("org:x,user:#"));
    assert!(!serde_json::to_string(&report).unwrap().contains("secret"));
}

#[test]
fn a_heavy_caller_is_found_among_thousands() {
    let mut proxy = Proxy::new(&only("per: [user], token_bucket: { rate: 1000/s }"));
    for number in 0..20_000 {
        proxy.sleep(Span(200));
        proxy
            .send(&user(&if number % 37 == 36 {
                "heavy".into()
            } else {
                number.to_string()
            }))
            .unwrap();
    }
    let callers = &proxy.report().limits[0].callers;
    assert_eq!(callers[0].caller, "user:heavy");
    assert!(callers[0].traffic.requests >= 520 && callers.len() <= 40);
}

#[test]
fn a_callers_text_cannot_forge_a_log_line() {
    let mut proxy = Proxy::new(&only("per: [user], fixed_window: { limit: 0, window: 1s }"));
    let refusal = proxy.send(&user("a\" limit=other\n\u{1b}é")).unwrap_err();
    let caller = "user:a%22%20limit%3Dother%0A%1B%C3%A9";
    assert_eq!(
        refusal.log().unwrap(),
        format!(
            "verdict=refused limit=only caller={caller} retry_ms=never reason=never_fits used=0 quota=0 cost=1 override=none"
        )
    );
}

type Mark = fn(u32) -> Option<(&'static str, String)>;

/// 600 distinct requests meet a limit of 100, and each refused one comes back once, at once.
fn retry_once(mark: Mark) -> weir_core::report::Traffic {
    let mut proxy = Proxy::new(&only("sliding_window: { limit: 100, window: 1h }"));
    for number in 0..600 {
        (0..2).any(|attempt| {
            let mut request = get(&format!("/item/{number}"));
            request
                .headers
                .extend(mark(attempt).map(|(name, value)| (name.into(), value)));
            proxy.send(&request).is_ok()
        });
    }
    proxy.report().limits.remove(0).traffic
}

#[test]
fn marked_and_unmarked_retries_are_counted_apart() {
    let marks: [Mark; 4] = [
        |attempt| Some(("x-stainless-retry-count", attempt.to_string())),
        |attempt| {
            Some((
                "amz-sdk-request",
                format!("ttl=20270101T000000Z; attempt={}; max=3", attempt + 1),
            ))
        },
        |attempt| (attempt > 0).then(|| ("grpc-previous-rpc-attempts", attempt.to_string())),
        |attempt| Some(("x-envoy-attempt-count", (attempt + 1).to_string())),
    ];
    for mark in marks {
        let traffic = retry_once(mark);
        assert_eq!(
            (
                traffic.retries.marked,
                traffic.retries.estimated,
                traffic.retries.early
            ),
            (500, 0, 500)
        );
        assert_eq!(traffic.amplification.marked, 1100.0 / 600.0);
    }
    let traffic = retry_once(|_| None);
    assert_eq!(
        (
            traffic.retries.marked,
            traffic.retries.estimated,
            traffic.retries.early
        ),
        (0, 500, 500)
    );
    assert_eq!(
        (traffic.amplification.marked, traffic.amplification.total),
        (1.0, 1100.0 / 600.0)
    );
}

#[test]
fn the_same_request_from_another_caller_is_no_retry() {
    let mut proxy = Proxy::new(
        "keys: { user: { header: x-user } }
limits:
  - { name: own, per: [user], token_bucket: { rate: 9/s } }
  - { name: site, token_bucket: { rate: 1/s } }",
    );
    assert_eq!(
        ["a", "b", "c", "d", "b"].map(|name| proxy.burst(&user(name), 1)),
        [1, 0, 0, 0, 0]
    );
    assert_eq!(proxy.report().limits[1].traffic.retries.estimated, 1);
}

#[test]
fn a_retry_that_waited_as_told_is_counted_but_not_as_early() {
    let mut proxy = Proxy::new(&only("token_bucket: { rate: 1/s }"));
    proxy.send(&get("/a")).unwrap();
    let wait = wait_of(&proxy.send(&get("/b")).unwrap_err());
    proxy.sleep(wait);
    proxy.send(&get("/b")).unwrap();
    let retries = proxy.report().limits.remove(0).traffic.retries;
    assert_eq!((retries.estimated, retries.early), (1, 0));
}

#[test]
fn stats_add_up_across_workers_and_keep_fractions_of_cost() {
    let mut proxy = Proxy::new(&only(
        "cost: 0.25, sliding_window: { limit: 2.5, window: 1h }",
    ));
    assert_eq!(proxy.burst(&get("/"), 13), 10);
    proxy.sleep(Span::secs(1));
    let mut totals = std::collections::HashMap::<_, u64>::new();
    for worker in 0..4 {
        while let Some(stat) = proxy.worker(worker).poll_stat() {
            if let StatKind::Counter(added) = stat.kind {
                *totals.entry(stat.name).or_default() += added;
            }
        }
    }
    assert_eq!(
        ["requests", "admitted", "refused", "cost", "evictions"].map(|name| totals[name]),
        [13, 10, 3, 2, 0]
    );
}
