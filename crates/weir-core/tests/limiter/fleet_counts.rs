//! A fleet's counts through deploys, changes of plan and outages, one event at a time.

use weir_core::Retry;
use weir_policy::{Amount, Span};

use crate::fleet_rig::*;
use crate::rig::*;

const QUIET: Span = Span::secs(4);
const DAY: Span = Span::secs(86_400);

fn monthly(limit: u32, fields: &str) -> String {
    shared(&format!(
        "per: [user], fixed_window: {{ limit: {limit}, window: 1mo }}, {fields}"
    ))
}

/// Sends to each of three proxies in turn.
fn spread(fleet: &mut Fleet, count: usize) -> usize {
    (0..count)
        .map(|turn| fleet.burst(turn % 3, &user("a"), 1))
        .sum()
}

fn is_short(retry: Retry) -> bool {
    matches!(retry, Retry::After(wait) if wait <= Span::secs(6))
}

#[test]
fn a_stop_leaves_what_was_used_and_nothing_held() {
    let mut fleet = Fleet::new(&monthly(10_000, ""), 3);
    assert_eq!(spread(&mut fleet, 900), 900);
    assert!((1..=150).contains(&fleet.usage().1));
    let before = fleet.elapsed;
    (0..3).for_each(|proxy| _ = fleet.stop(proxy));
    assert_eq!(fleet.usage(), (900, 0));
    assert!(fleet.elapsed - before < Span::secs(4));
}

#[test]
fn three_idle_seconds_hand_everything_back() {
    for kind in [
        "fixed_window: { limit: 10000, window: 1mo }",
        "sliding_window: { limit: 10000, window: 1d }",
        "concurrency: { limit: 100 }",
    ] {
        let mut fleet = Fleet::new(&shared(kind), 3);
        spread(&mut fleet, 100);
        fleet.sleep(Span::millis(2900));
        assert_eq!(fleet.usage().1, 0, "{kind}");
    }
}

#[test]
fn a_killed_proxys_lease_stays_held_and_is_never_used() {
    let mut fleet = Fleet::new(&monthly(1000, ""), 3);
    assert_eq!(fleet.burst(0, &user("a"), 100), 100);
    fleet.kill(0);
    fleet.sleep(Span::secs(30));
    let (used, held) = fleet.usage();
    assert!(
        used <= 100 && used + held >= 100 && (1..=6).contains(&held),
        "{used} {held}"
    );
    assert_eq!(fleet.burst(1, &user("a"), 1000) as u64, 1000 - used - held);
    assert!(is_short(fleet.refused[0].retry));
}

#[test]
fn an_outage_loses_nothing_however_long() {
    for outage in [Span::secs(17), DAY * 3] {
        let mut fleet = Fleet::new(&monthly(1000, ""), 3);
        assert_eq!(fleet.burst(0, &user("a"), 100), 100);
        fleet.is_ledger_down = true;
        fleet.sleep(Span::secs(16));
        fleet.elapsed += outage;
        fleet.is_ledger_down = false;
        fleet.sleep(QUIET);
        assert_eq!(fleet.usage(), (100, 0));
        assert_eq!(fleet.burst(1, &user("a"), 1000), 900);
    }
}

#[test]
fn a_real_cost_replaces_its_estimate_through_a_reload_or_an_outage() {
    for (reloads, fails) in [(true, false), (false, true), (true, true)] {
        let policy = monthly(100_000, "cost: c").replace("estimate: 10", "estimate: 500");
        let mut fleet = Fleet::new(&policy, 3);
        (fleet.service, fleet.response) = (Span::secs(13), response(200, &[("x-cost", "10")]));
        assert_eq!(fleet.burst(0, &user("a"), 3), 3);
        fleet.sleep(Span::secs(5));
        assert_eq!(fleet.usage(), (0, 1500));
        if reloads {
            fleet.reload(0, &policy);
        }
        fleet.is_ledger_down = fails;
        fleet.sleep(Span::secs(17));
        fleet.is_ledger_down = false;
        fleet.sleep(QUIET);
        assert_eq!(fleet.usage(), (30, 0));
    }
}

#[test]
fn what_was_admitted_without_the_ledger_is_counted_when_it_returns() {
    for known in [0, 1] {
        let mut fleet = Fleet::new(&monthly(100, ""), 3);
        fleet.burst(0, &user("a"), known);
        fleet.is_ledger_down = true;
        assert_eq!(fleet.burst(0, &user("a"), 40), [1, 33][known]);
        assert!(is_short(fleet.refused[0].retry));
        fleet.is_ledger_down = false;
        fleet.sleep(Span::millis(300));
        fleet.burst(1, &user("a"), 120);
        assert_eq!(fleet.admitted.len(), 100);
    }
}

#[test]
fn a_ledger_that_is_back_for_a_moment_does_not_enlarge_a_share() {
    let mut fleet = Fleet::new(&monthly(100, ""), 3);
    fleet.is_ledger_down = true;
    fleet.sleep(Span::secs(30));
    fleet.is_ledger_down = false;
    fleet.sleep(Span::millis(300));
    assert_eq!(spread(&mut fleet, 3), 3);
    fleet.is_ledger_down = true;
    // Each has a third of the 97 to 99 that it saw left.
    assert!((97..=99).contains(&spread(&mut fleet, 300)));
}

#[test]
fn open_leases_are_never_told_as_none_and_soon_end_though_figures_are_refreshed() {
    let mut fleet = Fleet::new(&monthly(10_000, ""), 1);
    for _ in 0..20 {
        assert_eq!(fleet.burst(0, &user("a"), 3), 3);
        assert_ne!(fleet.report(0).fleet.unwrap().open_leases, 0);
        fleet.sleep(Span::millis(3300));
        assert_eq!(fleet.report(0).fleet.unwrap().open_leases, 0);
    }
}

#[test]
fn a_proxy_that_lacks_the_figure_grants_a_trickle() {
    for (kind, at_once, each_minute) in [
        ("fixed_window: { limit: 1000, window: 1mo }", 10, 10),
        ("sliding_window: { limit: 1000, window: 1d }", 10, 10),
        ("token_bucket: { rate: 1000/d, burst: 1000 }", 10, 10),
        ("fixed_window: { limit: 1000, window: 10m }", 100, 100),
        ("fixed_window: { limit: 10, window: 1mo }", 1, 0),
    ] {
        let policy = shared(&format!("per: [user], {kind}"));
        let mut fleet = Fleet::new(&policy, 3);
        fleet.burst(0, &user("a"), 1000);
        fleet.is_ledger_down = true;
        for proxy in [1, fleet.start(&policy)] {
            assert_eq!(fleet.burst(proxy, &user("a"), 150), at_once, "{kind}");
            fleet.sleep(Span::secs(60));
            assert_eq!(fleet.burst(proxy, &user("a"), 150), each_minute, "{kind}");
        }
        assert_eq!(fleet.burst(0, &user("a"), 10), 0);
    }
}

#[test]
fn a_lease_granted_under_a_higher_limit_does_not_outlive_it() {
    for kind in [
        "fixed_window: { limit: N, window: 1mo }",
        "token_bucket: { rate: N/100d, burst: N }",
    ] {
        let terms = |limit: &str| kind.replace('N', limit);
        let base = format!("per: [user], {}", terms("100"));
        let raised = format!(
            "{base}, overrides: [{{ match: {{ keys: {{ user: a }} }}, {} }}]",
            terms("100000")
        );
        let mut fleet = Fleet::new(&shared(&raised), 3);
        assert_eq!(spread(&mut fleet, 1500), 1500);
        (0..3).for_each(|proxy| fleet.reload(proxy, &shared(&base)));
        assert_eq!(spread(&mut fleet, 30), 0, "{kind}");
        assert!(
            fleet
                .refused
                .iter()
                .all(|it| it.limits().all(|it| it.remaining == Amount::ZERO))
        );
        (0..3).for_each(|proxy| fleet.reload(proxy, &shared(&raised)));
        assert_eq!(spread(&mut fleet, 30), 30, "{kind}");
    }
}

#[test]
fn each_rate_keeps_its_promise_when_plans_alternate() {
    let mut fleet = Fleet::new(
        &shared(
            "token_bucket: { rate: 5/h, burst: 5 }, overrides: [{ match: { keys: { user: fast } }, token_bucket: { rate: 100/s } }]",
        ),
        3,
    );
    let mut slow = 0;
    for turn in 0..300 {
        fleet.burst(turn % 3, &user("fast"), 1);
        fleet.sleep(Span::millis(30));
        slow += fleet.burst(turn / 2 % 3, &user("slow"), 1);
    }
    assert!((1..=5).contains(&slow), "{slow}");
    assert_eq!(fleet.admitted.len() - slow, 300);
}

#[test]
fn a_shadow_counts_what_it_would_refuse_and_holds_nobody() {
    for (proxies, pause) in [(1, 0), (3, 0), (3, 20), (3, 2000)] {
        let mut fleet = Fleet::new(&monthly(100, "shadow: true"), 3);
        for turn in 0..250 {
            fleet.offer(turn % proxies, &user("a"));
            fleet.sleep(Span::millis(pause));
        }
        fleet.sleep(QUIET);
        assert_eq!(
            (fleet.admitted.len(), fleet.longest_hold),
            (250, Span::ZERO)
        );
        let counts = [0, 1, 2].map(|proxy| fleet.report(proxy).limits[0].traffic.would_refuse);
        assert_eq!((counts.iter().sum::<u64>(), fleet.usage()), (150, (100, 0)));
    }
}

#[test]
fn a_shortage_of_held_quota_is_told_as_short_and_a_spent_limit_as_long() {
    let mut fleet = Fleet::new(&monthly(1000, ""), 3);
    assert_eq!(fleet.burst(0, &user("a"), 100), 100);
    while fleet.burst(1, &user("a"), 1) == 1 {}
    assert!(fleet.admitted.len() < 1000 && is_short(fleet.refused[0].retry));
    fleet.sleep(QUIET);
    spread(&mut fleet, 20);
    assert_eq!(fleet.admitted.len(), 1000);
    assert!(fleet.refused[1..].iter().all(|it| wait_of(it) > DAY * 30));
}

#[test]
fn what_is_left_is_told_within_a_hundredth_for_each_other_proxy() {
    let mut fleet = Fleet::new(
        &shared("per: [user], fixed_window: { limit: 1000, window: 1d }"),
        2,
    );
    for turn in 0..1000 {
        assert_eq!(fleet.burst(turn % 2, &user("a"), 1), 1, "{turn}");
        let told = fleet.proxies[turn % 2].remaining(&user("a"));
        assert!(
            (told - (999 - turn) as f64).abs() <= 10.0,
            "{told} at {turn}"
        );
        if turn > 980 {
            fleet.sleep(QUIET);
        }
    }
}

#[test]
fn every_proxy_reports_the_fleets_figure_within_a_second() {
    for per in ["per: [user],", ""] {
        let mut fleet = Fleet::new(
            &shared(&format!(
                "{per} fixed_window: {{ limit: 100000, window: 1mo }}"
            )),
            3,
        );
        assert_eq!(
            spread(&mut fleet, 300) + fleet.burst(0, &user("a"), 303),
            603
        );
        fleet.sleep(Span::SECOND);
        let used =
            [0, 1, 2].map(|proxy| fleet.report(proxy).limits[0].budget.as_ref().unwrap().used);
        assert_eq!(used, [603.0; 3]);
    }
}

#[test]
fn a_late_report_is_charged_to_the_window_that_it_was_spent_in() {
    let policy = shared("per: [user], cost: c, fixed_window: { limit: 10000, window: 1d }");
    let mut fleet = Fleet::starting_at(&policy, 3, NEW_YEAR + DAY - Span::secs(10), 1);
    (fleet.service, fleet.response) = (Span::secs(8), response(200, &[("x-cost", "3")]));
    assert_eq!(spread(&mut fleet, 30), 30);
    fleet.is_ledger_down = true;
    assert_eq!(spread(&mut fleet, 30), 30);
    fleet.sleep(Span::secs(5));
    assert_eq!(spread(&mut fleet, 6), 6);
    fleet.sleep(Span::secs(20));
    fleet.is_ledger_down = false;
    fleet.sleep(QUIET);
    let closed = fleet.figures().closed;
    assert_eq!(
        (closed[0].end, closed[0].used),
        (NEW_YEAR + DAY, Amount::units(180))
    );
    assert_eq!(fleet.usage(), (18, 0));
}

#[test]
fn workers_who_keep_within_a_bulkhead_are_not_refused_at_any_proxy() {
    for (limit, workers) in [(1, 1), (2, 2), (5, 4), (5, 5), (40, 38)] {
        let mut fleet = Fleet::new(&shared(&format!("concurrency: {{ limit: {limit} }}")), 3);
        let mut random = fastrand::Rng::with_seed(1);
        while fleet.admitted.len() < 2000 {
            let ended = fleet
                .served
                .iter()
                .rev()
                .take(200)
                .filter(|it| it.response.is_none())
                .count();
            if fleet.waiting() + ended < workers {
                fleet.service = Span(random.u64(1000..20_000));
                fleet.offer(random.usize(..3), &get("/"));
            } else {
                fleet.sleep(Span(200));
            }
        }
        assert!(
            fleet.refused.len() < 10,
            "{} of 2000 under {limit}",
            fleet.refused.len()
        );
        assert!(fleet.peak_in_flight <= limit);
    }
}

#[test]
fn permits_that_were_used_without_the_ledger_go_back_though_every_proxy_wants_one() {
    let mut fleet = Fleet::new(&shared("concurrency: { limit: 1 }, queue: {}"), 3);
    (fleet.is_ledger_down, fleet.service) = (true, Span::millis(100));
    fleet.play(2, 100.0, 0.0);
    assert_eq!(fleet.peak_in_flight, 3);
    fleet.is_ledger_down = false;
    fleet.play(1, 100.0, 0.0);
    let before = fleet.admitted.len();
    fleet.peak_in_flight = 0;
    fleet.play(5, 100.0, 0.0);
    assert_eq!(fleet.peak_in_flight, 1);
    assert!(fleet.admitted.len() - before > 40);
}

#[test]
fn a_grant_whose_answer_was_lost_is_handed_back() {
    let mut fleet = Fleet::new(
        &shared("on_failure: closed, sliding_window: { limit: 100, window: 1m }"),
        1,
    );
    fleet.offer(0, &user("a"));
    fleet.sleep(Span(ONE_WAY.0 / 2));
    fleet.loss = 1.0;
    fleet.sleep(Span::SECOND);
    assert_eq!((fleet.refused.len(), fleet.usage()), (1, (0, 1)));
    fleet.loss = 0.0;
    fleet.sleep(QUIET);
    assert_eq!(fleet.usage(), (0, 0));
}

#[test]
fn a_slow_ledger_gets_the_whole_of_an_outages_backlog() {
    let mut fleet = Fleet::new(&monthly(1000, ""), 1);
    fleet.is_ledger_down = true;
    (0..2000).for_each(|number| _ = fleet.burst(0, &user(&number.to_string()), 1));
    (fleet.is_ledger_down, fleet.item_time) = (false, Span::millis(1));
    fleet.sleep(Span::secs(10));
    assert_eq!(fleet.report(0).fleet.unwrap().open_leases, 0);
    let all = fleet.ledger.figures(NEW_YEAR + fleet.elapsed);
    assert_eq!(all.map(|it| it.1.used).sum::<Amount>(), Amount::units(2000));
}

#[test]
fn an_estimate_does_not_refuse_a_bucket_that_has_room_and_is_refilling() {
    let mut fleet = Fleet::new(
        &shared("cost: c, token_bucket: { rate: 1/s, burst: 15 }"),
        3,
    );
    fleet.response = response(200, &[("x-cost", "10")]);
    assert_eq!(spread(&mut fleet, 2), 2);
}

#[test]
fn a_fleets_bucket_refunds_what_time_has_not_repaid_and_no_more() {
    // Ten slow requests end with 200 just after nine failures have used what time repaid of them.
    let mut fleet = Fleet::new(
        &shared("count: { status: [401] }, token_bucket: { rate: 1/s, burst: 10 }"),
        3,
    );
    fleet.service = Span::millis(9500);
    assert_eq!(spread(&mut fleet, 10), 10);
    fleet.sleep(Span::millis(9200));
    (fleet.service, fleet.response) = (Span::ZERO, response(401, &[]));
    let early = spread(&mut fleet, 20);
    fleet.response = response(200, &[]);
    fleet.sleep(Span::millis(500));
    fleet.response = response(401, &[]);
    assert!((9..=10).contains(&(early + spread(&mut fleet, 20))));

    // Under overload the bucket never runs dry, so every refund counts, however slow the request.
    let mut fleet = Fleet::new(
        &shared("cost: c, token_bucket: { rate: 100/s, burst: 2000 }"),
        3,
    );
    (fleet.service, fleet.response) = (Span::secs(2), response(200, &[("x-cost", "5")]));
    fleet.play(30, 100.0, 0.0);
    fleet.admitted.clear();
    fleet.play(60, 100.0, 0.0);
    assert!(
        (1140..=1260).contains(&fleet.admitted.len()),
        "{}",
        fleet.admitted.len()
    );
}

#[test]
fn deploys_leave_nothing_behind_in_a_customers_record() {
    let policy = monthly(100_000, "");
    let mut fleet = Fleet::new(&policy, 1);
    let sizes = [(); 30].map(|()| {
        let proxy = fleet.proxies.len() - 1;
        assert_eq!(fleet.burst(proxy, &user("a"), 10), 10);
        fleet.stop(proxy);
        fleet.start(&policy);
        fleet.sleep(Span::secs(30));
        fleet.ledger.size()
    });
    assert_eq!(fleet.usage(), (300, 0));
    assert!(sizes[29] <= sizes[4] + 20, "{sizes:?}");
}

#[test]
fn a_hand_back_whose_answer_was_lost_counts_once_after_the_ledger_has_forgotten_it() {
    let mut fleet = Fleet::new(&monthly(10_000, ""), 2);
    assert_eq!(fleet.burst(0, &user("a"), 20), 20);
    while fleet.usage().1 > 0 {
        fleet.sleep(Span(ONE_WAY.0 / 2));
    }
    // The ledger has the report, and its answer is still on the way.
    fleet.lose_answers();
    fleet.loss = 1.0;
    fleet.sleep(Span::secs(5));
    assert_eq!(fleet.burst(0, &user("a"), 7), 7);
    fleet.sleep(Span::secs(200));
    fleet.loss = 0.0;
    fleet.sleep(QUIET);
    assert_eq!(fleet.usage(), (27, 0));
}

#[test]
fn a_busy_proxy_keeps_a_slow_callers_spare_lease_and_still_drains_in_three_seconds() {
    let mut fleet = Fleet::new(&monthly(1_000_000, ""), 1);
    let mut waits = 0;
    for step in 0..400 {
        // Both workers stay busy.
        fleet.burst(0, &user("busy"), 2);
        if step % 40 == 0 {
            fleet.offer(0, &user("slow"));
            waits += fleet.waiting();
        }
        fleet.sleep(Span::millis(100));
    }
    // It takes three requests to show a demand.
    assert_eq!(waits, 3, "of 10, so many waited for the ledger");
    fleet.burst(0, &user("slow"), 1);
    fleet.sleep(Span::millis(2900));
    assert_eq!(fleet.report(0).fleet.unwrap().open_leases, 0);
}

#[test]
fn refunds_of_what_an_outage_waived_free_nothing_that_was_spent_before() {
    let bucket = "on_failure: open, cost: c, token_bucket: { rate: 100/900d, burst: 100 }";
    let mut fleet = Fleet::new(&shared(bucket), 2);
    fleet.response = response(200, &[("x-cost", "10")]);
    assert_eq!(fleet.burst(0, &user("a"), 6), 6);
    fleet.sleep(QUIET);
    (fleet.is_ledger_down, fleet.service) = (true, Span::secs(5));
    fleet.response = response(200, &[("x-cost", "0")]);
    assert_eq!(fleet.burst(1, &user("a"), 40), 40);
    fleet.is_ledger_down = false;
    fleet.sleep(Span::secs(10));
    assert_eq!(fleet.usage(), (60, 0));
}

#[test]
fn a_refusal_offers_nothing_that_this_proxy_cannot_spend() {
    let mut fleet = Fleet::new(&monthly(1000, ""), 3);
    fleet.is_ledger_down = true;
    assert_eq!(fleet.burst(0, &user("a"), 11), 10);
    let refusal = fleet.refused.pop().unwrap();
    let reply = fleet.proxies[0].newest().reply(&refusal);
    let told = reply.headers.iter().find(|it| it.0 == "ratelimit").unwrap();
    assert!(told.1.contains(";r=0"), "{told:?}");
}
