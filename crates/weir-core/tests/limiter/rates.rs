use weir_core::Retry;
use weir_policy::Span;

use crate::rig::*;

#[test]
fn a_bucket_follows_the_reference_sequence() {
    let mut proxy = Proxy::new(
        "costs: { stated: { request_header: x-cost, trusted: true } }
limits: [{ name: only, cost: stated, spread: 0s, token_bucket: { rate: 1/s, burst: 5 } }]",
    );
    let after = |millis| Some(Retry::After(Span::millis(millis)));
    let mut steps = vec![(0, 6, 5, Some(Retry::Never))];
    steps.extend((0..5).rev().map(|left| (0, 1, left, None)));
    steps.extend([
        (0, 1, 0, after(1000)),
        (3000, 1, 2, None),
        (3100, 1, 1, None),
        (4000, 1, 1, None),
    ]);
    steps.extend([
        (8000, 1, 4, None),
        (9500, 1, 4, None),
        (9500, 2, 2, None),
        (9500, 5, 2, after(3000)),
    ]);
    for (millis, cost, left, retry) in steps {
        proxy.sleep_until(Span::millis(millis));
        let seen = match proxy.open(&with(get("/"), "x-cost", &cost.to_string())) {
            Ok(open) => (open.admission.limits().last().unwrap().remaining, None),
            Err(refusal) => (
                refusal.limits().last().unwrap().remaining,
                Some(refusal.retry),
            ),
        };
        assert_eq!(
            (seen.0.whole_units(), seen.1),
            (left, retry),
            "cost {cost} at {millis} ms"
        );
    }
}

#[test]
fn fractions_of_a_token_are_not_lost() {
    let mut proxy = Proxy::new(&only("token_bucket: { rate: 10/30s, burst: 10 }"));
    let passed = (0..300).map(|second| {
        proxy.sleep_until(Span::secs(second));
        proxy.burst(&get("/"), 1)
    });
    assert_eq!(passed.sum::<usize>(), 109);
}

#[test]
fn idling_earns_no_more_than_the_burst() {
    let mut proxy = Proxy::new(&only("token_bucket: { rate: 5/s, burst: 5 }"));
    assert_eq!(proxy.burst(&get("/"), 5), 5);
    proxy.sleep(Span::secs(2));
    assert_eq!(proxy.burst(&get("/"), 7), 5);
}

#[test]
fn a_refused_caller_spends_none_of_a_shared_limit() {
    let own = "{ name: own, per: [user], sliding_window: { limit: 2, window: 1m } }";
    let site = "{ name: site, sliding_window: { limit: 10, window: 1m } }";
    for (first, second) in [(own, site), (site, own)] {
        let mut proxy = Proxy::new(&format!(
            "keys: {{ user: {{ header: x-user }} }}\nlimits: [{first}, {second}]"
        ));
        assert_eq!(proxy.burst(&user("a"), 50), 2);
        assert_eq!(
            ["b", "c", "d", "e"].map(|name| proxy.burst(&user(name), 2)),
            [2; 4]
        );
    }
}

#[test]
fn a_sliding_window_goes_on_serving_under_steady_overload() {
    let mut proxy = Proxy::new(&only("sliding_window: { limit: 10, window: 1m }"));
    for minute in 0..10 {
        let passed = (0..12).map(|step| {
            proxy.sleep_until(Span::secs(minute * 60 + step * 5));
            proxy.burst(&get("/"), 1)
        });
        assert_eq!(passed.sum::<usize>(), 10, "minute {minute}");
    }
}

#[test]
fn a_stepping_wall_clock_neither_locks_out_nor_gives_more_than_a_window() {
    for (kind, most) in [
        ("fixed_window: { limit: 10, window: 1m }", 110),
        ("sliding_window: { limit: 10, window: 1m }", 100),
        ("token_bucket: { rate: 10/m, burst: 10 }", 110),
    ] {
        let mut proxy = Proxy::new(&only(kind));
        let mut per_minute = [0; 10];
        for second in 0..600 {
            proxy.sleep_until(Span::secs(second));
            match second {
                150 => proxy.wall_at_start = proxy.wall_at_start - Span::secs(3600 + 17),
                390 => proxy.wall_at_start += Span::secs(86_400 + 40),
                _ => {}
            }
            per_minute[second as usize / 60] += proxy.burst(&get("/"), 1);
        }
        assert!(
            per_minute.iter().all(|&passed| passed >= 9),
            "{kind}: {per_minute:?}"
        );
        assert!(
            per_minute.iter().sum::<usize>() <= most + 10,
            "{kind}: {per_minute:?}"
        );
    }
}

#[test]
fn a_step_alone_opens_no_window() {
    let mut proxy = Proxy::new(&only("fixed_window: { limit: 3, window: 1h }"));
    assert_eq!(proxy.burst(&get("/"), 5), 3);
    for wall in [NEW_YEAR - Span::secs(3600), NEW_YEAR + Span::secs(86_400)] {
        proxy.wall_at_start = wall;
        assert_eq!(proxy.burst(&get("/"), 5), 0);
    }
}

#[test]
fn a_month_is_a_calendar_month() {
    let mut proxy = Proxy::new(&only(
        "scope: proxy, fixed_window: { limit: 1, window: 1mo }",
    ));
    for days in [31, 28, 31, 30] {
        proxy.send(&get("/")).unwrap();
        let wait = wait_of(&proxy.send(&get("/")).unwrap_err());
        assert_eq!(wait, Span::secs(days * 86_400));
        proxy.sleep(wait);
    }
}

#[test]
fn with_two_limits_spent_the_longer_wait_is_told() {
    let mut proxy = Proxy::new(
        "limits:
  - { name: second, token_bucket: { rate: 1/s } }
  - { name: minute, sliding_window: { limit: 5, window: 1m } }",
    );
    for second in 0..5 {
        proxy.sleep_until(Span::secs(second * 4));
        proxy.send(&get("/")).unwrap();
    }
    let refusal = proxy.send(&get("/")).unwrap_err();
    assert_eq!(
        (refusal.limit, wait_of(&refusal)),
        (Some(1), Span::secs(44))
    );
    proxy.sleep(wait_of(&refusal));
    proxy.send(&get("/")).unwrap();
}

#[test]
fn a_limit_of_zero_refuses_for_good() {
    for kind in [
        "token_bucket: { rate: 0/s }",
        "leaky_bucket: { rate: 0/s }",
        "fixed_window: { limit: 0, window: 1s }",
        "sliding_window: { limit: 0, window: 1s }",
        "concurrency: { limit: 0 }",
    ] {
        assert_eq!(
            Proxy::new(&only(kind)).send(&get("/")).unwrap_err().retry,
            Retry::Never,
            "{kind}"
        );
    }
}

#[test]
fn the_first_override_wins_and_only_a_path_has_its_own_usage() {
    let mut proxy = Proxy::new(&only(
        "sliding_window: { limit: 2, window: 1m }, overrides: [
          { match: { keys: { user: [a, b] } }, sliding_window: { limit: 3, window: 1m } },
          { match: { prefix: /bulk }, cost: 0.5, sliding_window: { limit: 4, window: 1m } },
          { match: { keys: { user: [b, staff] } }, unlimited: true } ]",
    ));
    assert_eq!(proxy.burst(&user("other"), 9), 2);
    assert_eq!(proxy.burst(&user("b"), 9), 1);
    assert_eq!(proxy.burst(&with(get("/bulk"), "x-user", "staff"), 9), 8);
    assert_eq!(proxy.burst(&user("staff"), 9), 9);
}

#[test]
fn a_shadow_limit_counts_and_never_shows() {
    let mut proxy = Proxy::new(&only(
        "shadow: true, per: [user], token_bucket: { rate: 2/s }",
    ));
    assert_eq!(proxy.burst(&user("a"), 4), 4);
    let open = proxy.open(&user("a")).unwrap();
    let line = "verdict=would_refuse limit=only caller=user:a retry_ms=500 reason=over_limit used=2 quota=2 cost=1 override=none";
    assert_eq!(open.admission.log(), Some(line));
    proxy
        .newest()
        .response_headers(&open.admission, &response(200, &[]), |name, _, _| {
            panic!("{name}")
        });
    let traffic = &proxy.report().limits[0].traffic;
    assert_eq!(
        (traffic.admitted, traffic.would_refuse, traffic.refused),
        (2, 3, 0)
    );
}
