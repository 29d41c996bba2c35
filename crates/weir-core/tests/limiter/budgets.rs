//! Worked cases of both sides of a promise: never too much, and never a wrong refusal or time.

use weir_core::{End, PlainRequest, PlainResponse, Refusal};
use weir_policy::{Amount, Span};

use crate::rig::*;

const A_FEW_SECONDS: Span = Span::secs(3);

fn guessing(estimate: u64, fields: &str) -> Proxy {
    let cost = format!("costs: {{ work: {{ estimate: {estimate}, response_header: x-cost }} }}");
    Proxy::new(&format!(
        "{cost}\n{}",
        only(&format!("cost: work, {fields}"))
    ))
}

fn costing(cost: u64) -> PlainResponse {
    response(200, &[("x-cost", &cost.to_string())])
}

fn open_all(proxy: &mut Proxy, request: &PlainRequest, count: usize) -> Vec<Open> {
    (0..count).map(|_| proxy.open(request).unwrap()).collect()
}

fn on_plan(plan: &str) -> PlainRequest {
    with(get("/"), "x-plan", plan)
}

fn with_plans(free: &str, pro: &str) -> Proxy {
    Proxy::new(&format!(
        "
keys: {{ plan: {{ header: x-plan }} }}
limits:
  - name: api
    token_bucket: {free}
    overrides: [{{ match: {{ keys: {{ plan: pro }} }}, token_bucket: {pro} }}]"
    ))
}

#[track_caller]
fn assert_invites_a_quick_retry(proxy: &mut Proxy, refusal: &Refusal) {
    assert!(wait_of(refusal) <= A_FEW_SECONDS, "{:?}", refusal.retry);
    let headers = proxy.newest().reply(refusal).headers;
    assert!(headers.iter().all(|it| it.0 != "x-should-retry"));
}

/// How many of `slow` pass in 10 s, if each follows one of `fast`.
fn alternate(proxy: &mut Proxy, fast: &PlainRequest, slow: &PlainRequest) -> usize {
    let round = |_: &u32| {
        proxy.send(fast).unwrap();
        proxy.sleep(Span::millis(20));
        proxy.send(slow).is_ok()
    };
    (0..500).filter(round).count()
}

#[test]
fn a_fast_override_does_not_refill_a_slow_bucket() {
    let mut proxy = Proxy::new(&only(
        "token_bucket: { rate: 5/h, burst: 5 },
         overrides: [{ match: { path: /status }, token_bucket: { rate: 100/s } }]",
    ));
    assert_eq!(alternate(&mut proxy, &get("/status"), &get("/export")), 5);

    let mut proxy = with_plans("{ rate: 5/h, burst: 5 }", "{ rate: 100/s }");
    assert_eq!(alternate(&mut proxy, &on_plan("pro"), &on_plan("free")), 5);
}

#[test]
fn an_override_chosen_by_what_is_asked_for_has_its_own_budget() {
    for (small, big) in [
        (
            "token_bucket: { rate: 1/s, burst: 1 }",
            "token_bucket: { rate: 100/2s, burst: 100 }",
        ),
        (
            "fixed_window: { limit: 1, window: 1m }",
            "fixed_window: { limit: 100, window: 1m }",
        ),
        (
            "sliding_window: { limit: 1, window: 1m }",
            "sliding_window: { limit: 100, window: 1m }",
        ),
        ("concurrency: { limit: 1 }", "concurrency: { limit: 100 }"),
    ] {
        let post = PlainRequest {
            method: "POST".into(),
            ..get("/")
        };
        for (condition, request) in [
            ("path: /big", get("/big")),
            ("prefix: /big", get("/big/1")),
            ("method: POST", post),
        ] {
            let fields = format!("{small}, overrides: [{{ match: {{ {condition} }}, {big} }}]");
            let mut proxy = Proxy::new(&only(&fields));
            open_all(&mut proxy, &request, 50);
            assert!(proxy.open(&get("/other")).is_ok(), "{fields}");
            assert!(proxy.open(&get("/other")).is_err(), "{fields}");
            assert_eq!(proxy.remaining(&request), 50.0, "{fields}");
        }
    }
}

#[test]
fn a_change_of_plan_keeps_what_was_spent() {
    let mut proxy = with_plans("{ rate: 5/h, burst: 5 }", "{ rate: 50/h, burst: 50 }");
    assert_eq!(proxy.burst(&on_plan("free"), 10), 5);
    assert_eq!(proxy.burst(&on_plan("pro"), 100), 45);
    assert_eq!(proxy.burst(&on_plan("free"), 10), 0);
}

#[test]
fn a_refund_does_not_give_back_what_time_has_repaid() {
    let mut proxy = Proxy::new(&only(
        "token_bucket: { rate: 1/s, burst: 10 }, count: { status: 401 }",
    ));
    let fails = |proxy: &mut Proxy| proxy.call(&get("/"), &response(401, &[])).is_ok();
    let slow = open_all(&mut proxy, &get("/"), 10);
    for _ in 0..9 {
        proxy.sleep(Span::SECOND);
        assert!(fails(&mut proxy));
    }
    slow.into_iter()
        .for_each(|open| proxy.finish(open, &response(200, &[])));
    // With the failure at 9 s, that makes ten at once.
    assert_eq!((0..30).filter(|_| fails(&mut proxy)).count(), 9);
}

#[test]
fn hundreds_of_open_reservations_are_refunded_in_full_and_no_more() {
    let mut proxy = Proxy::new(&only(
        "token_bucket: { rate: 1/s, burst: 1000 }, count: { status: 401 }",
    ));
    let mut slow = Vec::new();
    for _ in 0..300 {
        slow.push(proxy.open(&get("/")).unwrap());
        proxy.sleep(Span::millis(10));
    }
    (0..100).for_each(|_| proxy.call(&get("/"), &response(401, &[])).unwrap());
    fastrand::Rng::with_seed(1).shuffle(&mut slow);
    slow.into_iter()
        .for_each(|open| proxy.finish(open, &response(200, &[])));
    let remaining = proxy.remaining(&get("/"));
    assert!((899.0..=900.0).contains(&remaining), "{remaining}");
}

#[test]
fn a_learned_cost_does_not_refuse_a_budget_with_room() {
    for kind in [
        "token_bucket: { rate: 10000/h, burst: 10000 }",
        "fixed_window: { limit: 10000, window: 1h }",
        "sliding_window: { limit: 10000, window: 1h }",
    ] {
        let mut proxy = guessing(50, kind);
        proxy.call(&get("/"), &costing(6000)).unwrap();
        let open = proxy.open(&get("/")).expect(kind);
        let reserved = open.admission.limits().next().unwrap().cost;
        assert_eq!(reserved, Amount::units(4000), "{kind}");
        proxy.finish(open, &costing(100));
        assert_eq!(proxy.remaining(&get("/")), 3900.0, "{kind}");
    }
}

#[test]
fn an_estimate_above_the_burst_reserves_what_is_left() {
    let mut proxy = guessing(500, "token_bucket: { rate: 100/h, burst: 100 }");
    let first = proxy.open(&get("/")).unwrap();
    let refusal = proxy.open(&get("/")).unwrap_err();
    assert_invites_a_quick_retry(&mut proxy, &refusal);
    proxy.finish(first, &costing(10));
    let passed = (0..20).filter(|_| proxy.call(&get("/"), &costing(10)).is_ok());
    assert_eq!(passed.count(), 9);
}

#[test]
fn hanging_up_on_a_part_reservation_costs_the_whole_guess() {
    let mut proxy = guessing(60, "token_bucket: { rate: 1/s, burst: 100 }");
    proxy.call(&get("/"), &costing(99)).unwrap();
    let open = proxy.open(&get("/")).unwrap();
    proxy.end(open, End::HungUp);
    assert_eq!(wait_of(&proxy.send(&get("/")).unwrap_err()), Span::secs(99));
}

#[test]
fn the_sixth_of_six_correct_logins_is_told_seconds_and_a_guesser_a_minute() {
    let mut proxy = Proxy::new(include_str!("../../../../envoy/login.yaml"));
    let login = PlainRequest {
        method: "POST".into(),
        ..get("/login")
    };
    for status in [200, 401] {
        let five = open_all(&mut proxy, &login, 5);
        let sixth = proxy.open(&login).unwrap_err();
        assert_invites_a_quick_retry(&mut proxy, &sixth);
        five.into_iter()
            .for_each(|open| proxy.finish(open, &response(status, &[])));
    }
    assert_eq!(wait_of(&proxy.open(&login).unwrap_err()), Span::secs(60));
}

#[test]
fn a_shortage_of_reservations_alone_is_told_as_seconds() {
    let mut proxy = guessing(
        500,
        "fixed_window: { limit: 10000, window: 1d }, scope: proxy",
    );
    let twenty = open_all(&mut proxy, &get("/"), 20);
    for _ in 0..2 {
        let refusal = proxy.open(&get("/")).unwrap_err();
        assert_invites_a_quick_retry(&mut proxy, &refusal);
    }
    proxy.sleep(Span::millis(500));
    twenty
        .into_iter()
        .for_each(|open| proxy.finish(open, &costing(10)));
    open_all(&mut proxy, &get("/"), 2);
}

#[test]
fn a_queue_holds_a_request_that_refunds_may_make_room_for() {
    let mut proxy = guessing(
        500,
        "sliding_window: { limit: 1000, window: 1h }, queue: { wait: 2s }",
    );
    let mut two = open_all(&mut proxy, &get("/"), 2);
    assert!(proxy.offer(&get("/")).is_none());
    proxy.sleep(Span::millis(500));
    two.drain(..)
        .for_each(|open| proxy.finish(open, &costing(10)));
    assert!(proxy.late.pop_front().unwrap().1.is_ok());
}

#[test]
fn a_waiter_whose_turn_has_come_is_admitted_by_a_late_tick() {
    let mut proxy = Proxy::new(&only("leaky_bucket: { rate: 1/s }"));
    proxy.send(&get("/")).unwrap();
    proxy.sleep(Span(100));
    assert!(proxy.offer(&get("/")).is_none());
    proxy.sleep_until(Span(999_000));
    proxy.elapsed = Span(1_000_500);
    proxy.sleep(Span::ZERO);
    assert!(proxy.late.pop_front().unwrap().1.is_ok());
}

#[test]
fn a_shadows_ambiguous_key_is_no_bad_request() {
    let policy = |shadow| {
        format!(
            "keys: {{ user: {{ query: user }} }}
limits: [{{ name: trial, per: [user], shadow: {shadow}, token_bucket: {{ rate: 1/s }} }}]"
        )
    };
    let request = get("/?user=a&user=b");
    assert_eq!(Proxy::new(&policy(true)).burst(&request, 3), 3);
    assert_eq!(
        Proxy::new(&policy(false))
            .send(&request)
            .unwrap_err()
            .status,
        400
    );
}

#[test]
fn pausing_the_whole_process_frees_no_permit() {
    for seconds in [4, 5, 6, 3600] {
        let mut proxy = Proxy::new(&only("concurrency: { limit: 2 }"));
        let two = open_all(&mut proxy, &get("/"), 2);
        proxy.elapsed += Span::secs(seconds);
        for _ in 0..8 {
            assert!(proxy.open(&get("/")).is_err(), "after {seconds} s");
        }
        proxy.sleep(Span::secs(10));
        assert!(proxy.open(&get("/")).is_err(), "after {seconds} s");
        two.into_iter()
            .for_each(|open| proxy.end(open, End::Complete));
        open_all(&mut proxy, &get("/"), 2);
    }
}

#[test]
fn a_shadow_changes_no_other_limits_evictions() {
    let passes = |shadow: &str| {
        let mut proxy = Proxy::new(&format!(
            "
max_keys: 100
keys: {{ user: {{ header: x-user }} }}
limits:
  - {{ name: api, per: [user], sliding_window: {{ limit: 2, window: 1h }} }}
{shadow}"
        ));
        let mut rng = fastrand::Rng::with_seed(1);
        let passes = |_| proxy.send(&user(&rng.u32(..2000).to_string())).is_ok();
        Vec::from_iter((0..6000).map(passes))
    };
    let shadow =
        "  - { name: trial, per: [user], shadow: true, fixed_window: { limit: 1, window: 1h } }";
    assert!(passes(shadow) == passes(""));
}

#[test]
fn a_waiter_who_moves_to_the_front_of_another_queue_is_served_on_time() {
    let mut proxy = Proxy::with_workers(
        "
limits:
  - { name: pool, match: { path: /pool }, concurrency: { limit: 1 }, queue: { wait: 5s } }
  - name: rate
    token_bucket: { rate: 1/s, burst: 4 }
    queue: { wait: 5s }
    overrides: [{ match: { path: /dear }, cost: 3 }]",
        1,
    );
    let occupant = proxy.open(&get("/pool")).unwrap();
    assert!(proxy.offer(&get("/pool")).is_none());
    let older = proxy.last_id;
    proxy.send(&get("/dear")).unwrap();
    proxy.sleep(Span::millis(500));
    assert!(proxy.offer(&get("/dear")).is_none());
    proxy.end(occupant, End::Complete);
    proxy.sleep_until(Span::SECOND);
    assert!(matches!(proxy.late.pop_front(), Some((id, Ok(_))) if id == older));
}
