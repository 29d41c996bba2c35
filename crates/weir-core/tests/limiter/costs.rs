use weir_core::{End, PlainResponse};
use weir_policy::Span;

use crate::rig::*;

const HOURLY: &str = "sliding_window: { limit: 1000, window: 1h }";

fn charged(cost: &str, limit: &str) -> Proxy {
    Proxy::new(&format!(
        "costs: {{ c: {{ {cost} }} }}\nlimits: [{{ name: only, cost: c, {limit} }}]"
    ))
}

fn costing(value: &str) -> PlainResponse {
    response(200, &[("x-cost", value)])
}

fn spent(proxy: &mut Proxy) -> f64 {
    1000.0 - proxy.remaining(&get("/"))
}

#[test]
fn reservations_bound_slow_requests_and_settle_to_their_cost() {
    for limit in [
        HOURLY,
        "fixed_window: { limit: 1000, window: 1h }",
        "token_bucket: { rate: 1/h, burst: 1000 }",
    ] {
        let mut proxy = charged("estimate: 100, response_header: x-cost", limit);
        let open: Vec<_> = (0..50).filter_map(|_| proxy.open(&get("/")).ok()).collect();
        assert_eq!(open.len(), 10);
        open.into_iter()
            .for_each(|open| proxy.finish(open, &costing("40")));
        assert_eq!(proxy.remaining(&get("/")), 600.0, "{limit}");
    }
}

#[test]
fn a_bucket_carries_debt_until_it_is_repaid() {
    let mut proxy = charged(
        "learn: false, response_header: x-cost",
        "token_bucket: { rate: 10/s, burst: 100 }",
    );
    proxy.call(&get("/"), &costing("250")).unwrap();
    let refusal = proxy.send(&get("/")).unwrap_err();
    assert_eq!(refusal.limits().next().unwrap().remaining.0, 0);
    assert_eq!(wait_of(&refusal), Span::millis(15_100));
    proxy.sleep(wait_of(&refusal));
    proxy.send(&get("/")).unwrap();
}

#[test]
fn a_reservation_that_time_has_repaid_is_not_refunded_too() {
    let mut proxy = charged(
        "estimate: 10, learn: false, response_header: x-cost",
        "token_bucket: { rate: 10/s }",
    );
    let slow = proxy.open(&get("/")).unwrap();
    proxy.sleep(Span::secs(5));
    proxy.call(&get("/"), &costing("10")).unwrap();
    proxy.finish(slow, &costing("0"));
    assert_eq!(proxy.remaining(&get("/")), 0.0);
}

#[test]
fn a_settlement_goes_to_the_window_that_admitted_it() {
    for limit in [HOURLY, "fixed_window: { limit: 1000, window: 1h }"] {
        let mut proxy = charged(
            "estimate: 100, learn: false, response_header: x-cost",
            limit,
        );
        let slow = [(); 2].map(|()| proxy.open(&get("/")).unwrap());
        proxy.sleep(Span::secs(3601));
        proxy.call(&get("/"), &costing("300")).unwrap();
        for (open, cost) in slow.into_iter().zip(["0", "900"]) {
            proxy.finish(open, &costing(cost));
            assert_eq!(spent(&mut proxy), 300.0);
        }
    }
}

#[test]
fn a_late_settlement_leaves_a_sliding_window_with_its_request() {
    let mut proxy = charged(
        "estimate: 100, learn: false, response_header: x-cost",
        HOURLY,
    );
    let slow = [(); 3].map(|()| {
        let open = proxy.open(&get("/")).unwrap();
        proxy.sleep(Span::secs(600));
        open
    });
    for (open, cost) in slow.into_iter().zip(["1", "20", "300"]) {
        proxy.finish(open, &costing(cost));
    }
    for (seconds, left) in [(3599, 321.0), (3600, 320.0), (4200, 300.0), (4800, 0.0)] {
        proxy.sleep_until(Span::secs(seconds));
        assert_eq!(spent(&mut proxy), left);
    }
}

#[test]
fn an_unreadable_cost_is_never_free() {
    let mut proxy = charged("estimate: 10, missing: 50, response_header: x-cost", HOURLY);
    for value in ["", "-3", "lots", "NaN", "inf"] {
        proxy.call(&get("/"), &costing(value)).unwrap();
    }
    proxy.send(&get("/")).unwrap();
    assert_eq!(spent(&mut proxy), 300.0);
    proxy.call(&get("/"), &costing("1e300")).unwrap();
    assert!(proxy.send(&get("/")).is_err());
    assert_eq!(proxy.report().limits[0].traffic.cost.missing, 6);
}

#[test]
fn hanging_up_is_no_discount() {
    let mut proxy = charged(
        "estimate: 100, response_json: [usage.input, usage.output]",
        HOURLY,
    );
    for (end, total) in [
        (End::HungUp, 100.0),
        (End::Reset, 200.0),
        (End::Complete, 207.0),
    ] {
        let mut open = proxy.open(&get("/")).unwrap();
        assert!(
            open.admission
                .request_headers()
                .eq([("accept-encoding", "identity".into())])
        );
        proxy.respond(
            &mut open,
            &response(200, &[("content-type", "text/event-stream; charset=utf-8")]),
        );
        open.admission
            .handle_body(b"data: {\"usage\":{\"input\":7}}\n\n");
        proxy.end(open, end);
        assert_eq!(spent(&mut proxy), total);
    }
}

#[test]
fn trailers_bytes_and_seconds_are_costs() {
    for (source, total) in [
        ("response_header: x-cost", 2.5),
        ("response_bytes: true", 12.0),
        ("duration: true", 1.25),
    ] {
        let mut proxy = charged(source, HOURLY);
        let mut open = proxy.open(&get("/")).unwrap();
        proxy.respond(&mut open, &response(200, &[]));
        open.admission.handle_body(b"hello");
        open.admission.handle_body_length(7);
        open.admission.handle_trailers(&vec![("x-cost", "2.5")]);
        proxy.sleep(Span::millis(1250));
        proxy.end(open, End::Complete);
        assert_eq!(spent(&mut proxy), total, "{source}");
    }
}

#[test]
fn the_estimate_rises_to_the_recent_mean_but_not_past_the_capacity() {
    for (learn, cost, reserved) in [(true, "64", 64), (false, "64", 1), (true, "5000", 1000)] {
        let limit = "token_bucket: { rate: 1000/s }";
        let mut proxy = charged(&format!("learn: {learn}, response_header: x-cost"), limit);
        proxy.call(&get("/"), &costing(cost)).unwrap();
        proxy.sleep(Span::secs(10));
        let open = proxy.open(&get("/")).unwrap();
        assert_eq!(
            open.admission.limits().next().unwrap().cost.whole_units(),
            reserved
        );
    }
}

#[test]
fn a_callers_own_word_only_raises_the_cost_unless_it_is_trusted() {
    for (trusted, stated, total) in [
        (false, "1", 10.0),
        (false, "30", 30.0),
        (true, "1", 1.0),
        (true, "-1", 10.0),
    ] {
        let mut proxy = charged(
            &format!("estimate: 10, request_header: x-cost, trusted: {trusted}"),
            HOURLY,
        );
        proxy.send(&with(get("/"), "x-cost", stated)).unwrap();
        assert_eq!(spent(&mut proxy), total);
    }
}

#[test]
fn a_reply_that_does_not_count_is_refunded_and_no_reply_is_not() {
    for count in ["status: [401, 5xx]", "except_status: [2xx]"] {
        let mut proxy = charged(
            "response_header: x-cost",
            &format!("count: {{ {count} }}, {HOURLY}"),
        );
        proxy.call(&get("/"), &costing("70")).unwrap();
        assert_eq!(spent(&mut proxy), 0.0);
        proxy.call(&get("/"), &response(401, &[])).unwrap();
        proxy.call(&get("/"), &response(502, &[])).unwrap();
        let open = proxy.open(&get("/")).unwrap();
        proxy.end(open, End::HungUp);
        assert_eq!(spent(&mut proxy), 3.0);
    }
}
