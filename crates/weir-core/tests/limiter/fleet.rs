use weir_core::Reason;
use weir_policy::Span;

use crate::fleet_rig::*;
use crate::rig::*;

const BUCKET: &str = "token_bucket: { rate: 100/s }";
const FIXED: &str = "fixed_window: { limit: 200, window: 2s }";
const SLIDING: &str = "sliding_window: { limit: 200, window: 2s }";
const HOURLY: &str = "fixed_window: { limit: 90, window: 1h }";

fn assert_promise(kind: &str, fleet: &Fleet) {
    let times: Vec<_> = fleet.admitted.iter().map(|admitted| admitted.0.0).collect();
    for (first, &start) in times.iter().enumerate() {
        for (count, &end) in (1..).zip(times[first..].iter().take(400)) {
            let is_kept = match kind {
                BUCKET => count <= 100 + (end - start) / 10_000,
                FIXED => count <= 200 || start / 2_000_000 != end / 2_000_000,
                _ => count <= 200 || end - start >= 2_000_000,
            };
            assert!(is_kept, "{kind}: {count} from {start} to {end} µs");
        }
    }
}

/// What one limiter that saw all the traffic would admit.
fn ideal(kind: &str, arrivals: &[Span]) -> usize {
    let mut proxy = Proxy::with_workers(&only(kind), 1);
    let passed = arrivals.iter().map(|&at| {
        proxy.sleep_until(at);
        proxy.burst(&get("/"), 1)
    });
    passed.sum()
}

#[test]
fn a_fleet_keeps_the_promise_and_admits_nearly_what_one_limiter_would() {
    for kind in [BUCKET, FIXED, SLIDING] {
        for per_second in [60.0, 110.0, 400.0] {
            let mut fleet = Fleet::new(&shared(kind), 3);
            let arrivals = [
                fleet.play(15, per_second, 0.0),
                fleet.play(15, per_second, 0.85),
            ]
            .concat();
            fleet.sleep(Span::SECOND);
            assert_promise(kind, &fleet);
            let (admitted, ideal) = (fleet.admitted.len(), ideal(kind, &arrivals));
            assert!(
                admitted * 100 >= ideal * 98,
                "{kind} at {per_second}/s: {admitted} of {ideal}"
            );
        }
    }
}

#[test]
fn lost_and_repeated_messages_never_break_the_promise() {
    for kind in [BUCKET, FIXED, SLIDING] {
        let mut fleet = Fleet::new(&shared(&format!("on_failure: closed, {kind}")), 5);
        (fleet.loss, fleet.echo) = (0.05, 0.3);
        fleet.play(30, 300.0, 0.5);
        assert_promise(kind, &fleet);
        assert!(
            fleet.admitted.len() > 2500,
            "{kind}: {}",
            fleet.admitted.len()
        );
        assert!(fleet.longest_hold <= Span::millis(250));
    }
}

#[test]
fn a_limit_smaller_than_the_fleet_is_still_one_limit() {
    let mut fleet = Fleet::new(&shared("token_bucket: { rate: 5/s }"), 10);
    fleet.echo = 0.3;
    fleet.play(30, 100.0, 0.9);
    assert!(
        (150..=155).contains(&fleet.admitted.len()),
        "{}",
        fleet.admitted.len()
    );
}

#[test]
fn traffic_well_under_its_limit_seldom_asks_the_ledger() {
    let mut fleet = Fleet::new(&shared("token_bucket: { rate: 10000/s }"), 3);
    fleet.play(10, 300.0, 0.0);
    let before = fleet.ledger.items();
    let waits = |fleet: &mut Fleet| {
        fleet.proxies[0].report().limits[0]
            .fleet
            .as_ref()
            .unwrap()
            .lease_waits
    };
    let waits_before = waits(&mut fleet);
    fleet.sleep(Span::SECOND);
    fleet.play(20, 300.0, 0.0);
    assert!(
        fleet.ledger.items() - before < 40,
        "{}",
        fleet.ledger.items() - before
    );
    assert_eq!((waits(&mut fleet), fleet.refused.len()), (waits_before, 0));
}

#[test]
fn a_key_that_is_seen_once_costs_an_ask_and_a_report_and_is_charged_exactly() {
    for kind in [
        "fixed_window: { limit: 1000, window: 1h }",
        "sliding_window: { limit: 1000, window: 1h }",
        "token_bucket: { rate: 1/h, burst: 1000 }",
    ] {
        let policy = shared(&format!("per: [user], cost: c, {kind}"));
        let mut fleet = Fleet::new(&policy, 2);
        let before = fleet.ledger.items();
        for name in 0..100 {
            assert_eq!(fleet.burst(0, &user(&name.to_string()), 1), 1);
        }
        fleet.sleep(Span::millis(150));
        // Reports also ask for the figures of the callers that they show.
        assert!(
            (200..400).contains(&(fleet.ledger.items() - before)),
            "{kind}"
        );

        // The estimate is 10. A reply may come before the lease lapses or after, and so may the caller.
        for (service, cost, left) in [(1, "10", 99), (1, "0", 100), (40, "0", 100), (40, "30", 97)]
        {
            for proxy in [0, 1] {
                let mut fleet = Fleet::new(&policy, 2);
                fleet.service = Span::secs(service);
                fleet.response = response(200, &[("x-cost", cost)]);
                assert_eq!(fleet.burst(0, &user("a"), 1), 1);
                fleet.sleep(Span::secs(service + 8));
                (fleet.service, fleet.response) = (Span::ZERO, response(200, &[]));
                let passed = fleet.burst(proxy, &user("a"), 120);
                assert_eq!(
                    passed, left,
                    "{kind}, cost {cost} after {service} s, at {proxy}"
                );
            }
        }
    }
}

#[test]
fn an_overloaded_bucket_is_shared_in_batches() {
    let mut fleet = Fleet::new(&shared("token_bucket: { rate: 1000/s }"), 10);
    fleet.play(2, 2000.0, 0.0);
    let (admitted, items) = (fleet.admitted.len(), fleet.ledger.items());
    fleet.play(5, 2000.0, 0.0);
    let (admitted, items) = (
        fleet.admitted.len() - admitted,
        fleet.ledger.items() - items,
    );
    assert!(
        admitted >= 4900 && items < 2000,
        "{admitted} admitted, {items} items"
    );
}

#[test]
fn a_crowd_at_one_proxy_is_not_spread_as_if_all_had_one() {
    let mut fleet = Fleet::new(&shared("token_bucket: { rate: 100/s }"), 30);
    (0..120).for_each(|_| fleet.offer(0, &get("/")));
    fleet.sleep(Span::millis(20));
    let longest = fleet.refused.iter().map(wait_of).max().unwrap();
    assert!(longest < Span::secs(2), "{longest}");
}

#[test]
fn a_lone_caller_who_waits_as_told_passes_at_any_proxy() {
    for kind in [
        "token_bucket: { rate: 1/s }",
        "sliding_window: { limit: 1, window: 3s }",
        "fixed_window: { limit: 1, window: 3s }",
    ] {
        let mut fleet = Fleet::new(&shared(&format!("per: [user], {kind}")), 3);
        for turn in 0..6 {
            assert_eq!(
                fleet.burst(turn % 3, &user("a"), 1),
                1,
                "{kind}, turn {turn}"
            );
            fleet.sleep(Span::millis(200));
            assert_eq!(fleet.burst((turn + 1) % 3, &user("a"), 1), 0);
            let wait = wait_of(fleet.refused.last().unwrap());
            fleet.sleep(wait);
        }
    }
}

#[test]
fn an_idle_lease_is_handed_back_even_after_a_reload() {
    for reloads in [false, true] {
        let mut fleet = Fleet::new(&shared(HOURLY), 2);
        assert_eq!(fleet.burst(0, &get("/"), 20), 20);
        fleet.sleep(Span::SECOND);
        if reloads {
            fleet.reload(0, &shared(HOURLY));
        }
        fleet.sleep(Span::secs(30));
        assert_eq!(fleet.burst(1, &get("/"), 100), 70);
    }
}

#[test]
fn settlements_and_refunds_reach_the_ledger() {
    for kind in [
        "fixed_window: { limit: 1000, window: 1h }",
        "sliding_window: { limit: 1000, window: 1h }",
        "token_bucket: { rate: 1/h, burst: 1000 }",
    ] {
        for (service, cost, left) in [
            (0, "2", 96),
            (300, "2", 96),
            (40_000, "2", 96),
            (0, "40", 20),
            (300, "40", 20),
            (40_000, "40", 20),
        ] {
            let mut fleet = Fleet::new(&shared(&format!("cost: c, {kind}")), 2);
            (fleet.service, fleet.response) =
                (Span::millis(service), response(200, &[("x-cost", cost)]));
            assert_eq!(fleet.burst(0, &get("/"), 20), 20);
            fleet.sleep(Span::secs(50));
            fleet.response = response(200, &[]);
            assert_eq!(
                fleet.burst(1, &get("/"), 120),
                left,
                "{kind}, cost {cost} after {service} ms"
            );
        }
    }
}

#[test]
fn without_the_ledger_each_mode_does_as_it_says_and_the_count_recovers() {
    for (mode, passing, left) in [("share", 30, 60), ("open", 50, 40), ("closed", 0, 90)] {
        let mut fleet = Fleet::new(&shared(&format!("on_failure: {mode}, {HOURLY}")), 3);
        fleet.loss = 1.0;
        assert_eq!(fleet.burst(0, &get("/"), 50), passing, "{mode}");
        assert!(fleet.longest_hold <= Span::millis(250));
        if mode == "closed" {
            assert_eq!(
                (fleet.refused[0].status, fleet.refused[0].reason),
                (503, Reason::LedgerUnreachable)
            );
        }
        assert!(!fleet.proxies[0].report().fleet.unwrap().ledger_reachable);
        fleet.sleep(Span::secs(60));
        fleet.loss = 0.0;
        fleet.sleep(Span::secs(5));
        assert_eq!(fleet.burst(1, &get("/"), 100), left, "{mode}");
        assert!(fleet.proxies[0].report().fleet.unwrap().ledger_reachable);
    }
}

#[test]
fn an_outage_does_not_free_a_caller_who_was_out_of_quota() {
    let mut fleet = Fleet::new(&shared(HOURLY), 3);
    assert_eq!(fleet.burst(0, &get("/"), 100), 90);
    fleet.sleep(Span::secs(600));
    fleet.loss = 1.0;
    assert_eq!(fleet.burst(0, &get("/"), 10), 0);
}

#[test]
fn a_long_outage_leaves_a_bucket_no_debt() {
    let mut fleet = Fleet::new(&shared(BUCKET), 2);
    fleet.loss = 1.0;
    fleet.play(30, 300.0, 0.0);
    assert!(
        (3000..3150).contains(&fleet.admitted.len()),
        "{}",
        fleet.admitted.len()
    );
    fleet.loss = 0.0;
    fleet.admitted.clear();
    fleet.play(10, 300.0, 0.0);
    assert!(
        (880..1050).contains(&fleet.admitted.len()),
        "{}",
        fleet.admitted.len()
    );
}

#[test]
fn a_fleets_bulkhead_stays_full_and_is_shared() {
    for queue in ["", ", queue: { wait: 500ms }"] {
        let mut fleet = Fleet::new(&shared(&format!("concurrency: {{ limit: 30 }}{queue}")), 3);
        (fleet.service, fleet.echo) = (Span::millis(100), 0.2);
        fleet.play(3, 900.0, 1.0);
        fleet.play(2, 900.0, 0.0);
        fleet.admitted.clear();
        fleet.play(10, 900.0, 0.0);
        assert_eq!(fleet.peak_in_flight, 30);
        for proxy in 0..3 {
            let admitted = fleet
                .admitted
                .iter()
                .filter(|admitted| admitted.1 == proxy)
                .count();
            assert!(admitted >= 900, "proxy {proxy}{queue}: {admitted}");
        }
    }
}

#[test]
fn one_permit_follows_its_caller_from_proxy_to_proxy() {
    let mut fleet = Fleet::new(&shared("per: [user], concurrency: { limit: 1 }"), 3);
    assert!((0..30).all(|turn| fleet.burst(turn % 3, &user("a"), 1) == 1));
}

#[test]
fn permits_are_kept_for_long_streams_and_return_from_a_dead_proxy() {
    let mut fleet = Fleet::new(&shared("concurrency: { limit: 4 }"), 2);
    fleet.service = Span::secs(600);
    assert_eq!(fleet.burst(0, &get("/"), 3), 3);
    fleet.sleep(Span::secs(60));
    assert_eq!(fleet.burst(1, &get("/"), 4), 1);
    fleet.kill(0);
    fleet.sleep(Span::secs(6));
    assert_eq!(fleet.burst(1, &get("/"), 4), 3);
}

#[test]
fn a_fleet_paces_its_queues_to_one_rate() {
    for kind in [
        "leaky_bucket: { rate: 100/s }",
        "token_bucket: { rate: 100/s, burst: 10 }, queue: {}",
    ] {
        let mut fleet = Fleet::new(&shared(kind), 3);
        fleet.play(20, 300.0, 0.3);
        assert!(
            (1960..=2012).contains(&fleet.admitted.len()),
            "{kind}: {}",
            fleet.admitted.len()
        );
        assert!(fleet.longest_hold <= Span::millis(1010));
    }
}

#[test]
fn a_request_that_one_limit_refuses_spends_no_lease() {
    let mut fleet = Fleet::new(
        &format!(
            "name: test\nfleet: {{ cluster: ledger }}\nkeys: {{ user: {{ header: x-user }} }}
limits:
  - {{ name: site, {HOURLY} }}
  - {{ name: own, per: [user], sliding_window: {{ limit: 2, window: 1h }} }}
  - {{ name: here, scope: proxy, match: {{ prefix: /rare }}, fixed_window: {{ limit: 1, window: 1h }} }}"
        ),
        2,
    );
    assert_eq!(
        fleet.burst(0, &user("a"), 50) + fleet.burst(1, &user("a"), 50),
        2
    );
    assert_eq!(fleet.burst(0, &get("/rare"), 50), 1);
    fleet.sleep(Span::secs(10));
    let others = (0..100).map(|number| fleet.burst(1, &user(&number.to_string()), 1));
    assert_eq!(others.sum::<usize>(), 87);
}
