//! Fixed windows that start at a time of the policy's or the caller's choosing.

use fastrand::Rng;
use weir_core::PlainRequest;
use weir_core::kind::boundary_after;
use weir_policy::{Span, Starts};

use crate::fleet_rig::*;
use crate::plans::{in_fleet, local};
use crate::rig::*;

const DAY: Span = Span::secs(86_400);
const MONTHLY: &str =
    "fixed_window: { limit: 10, window: 1mo, starts: { key: since } }, spread: 0s";

fn time(text: &str) -> Span {
    Span::secs(Starts::read(text).unwrap().second as u64)
}

fn since(text: &str) -> PlainRequest {
    with(user("a"), "x-since", text)
}

fn proxy(fields: &str) -> Proxy {
    Proxy::new(&local(&format!("scope: proxy, {fields}")))
}

fn go_to(proxy: &mut Proxy, text: &str) {
    proxy.sleep_until(time(text) - NEW_YEAR);
}

/// When a caller who has nothing left is told to come back.
fn resets(proxy: &mut Proxy, request: &PlainRequest) -> Span {
    proxy.now().wall + wait_of(&proxy.send(request).unwrap_err())
}

#[test]
fn boundaries_follow_the_calendar() {
    for (window, starts, after, expected) in [
        ("1mo", "2026-10-31", "2027-01-31", "2027-02-28"),
        ("1mo", "2026-10-31", "2027-02-28", "2027-03-31"),
        ("1mo", "2026-10-30", "2028-02-01", "2028-02-29"),
        (
            "1mo",
            "2030-05-15T09:30:00.9Z",
            "2027-01-15T09:29:59Z",
            "2027-01-15T09:30:00Z",
        ),
        (
            "1mo",
            "2027-01-01T00:00:00+01:00",
            "2027-02-15",
            "2027-02-28T23:00:00Z",
        ),
        (
            "1mo",
            "2027-01-31 20:00:00-08:00",
            "2027-02-02",
            "2027-03-01T04:00:00Z",
        ),
        ("3mo", "2026-11-15", "2027-01-20", "2027-02-15"),
        ("12mo", "2024-02-29", "2027-03-01", "2028-02-29"),
        ("1mo", "1794700800", "2027-01-01", "2027-01-15"),
        (
            "7d",
            "2027-01-04T00:00:00+01:00",
            "2027-01-01",
            "2027-01-03T23:00:00Z",
        ),
        ("7d", "1969-12-29", "2027-01-04", "2027-01-11"),
    ] {
        let found = boundary_after(window.parse().unwrap(), Starts::read(starts), time(after));
        assert_eq!(
            found,
            time(expected),
            "{window} from {starts} after {after}"
        );
    }
}

#[test]
fn a_value_that_cannot_be_read_gives_the_default() {
    for (value, expected) in [
        ("2026-06-20", "2027-01-20"),
        ("", "2027-01-07"),
        ("soon", "2027-01-07"),
        ("2026-02-30", "2027-01-07"),
        ("1794700800000", "2027-01-07"),
        ("-5", "2027-01-07"),
    ] {
        let mut proxy = proxy(&MONTHLY.replace("since", "since, default: 2020-01-07"));
        assert_eq!(proxy.burst(&since(value), 10), 10);
        assert_eq!(resets(&mut proxy, &since(value)), time(expected), "{value}");
    }
}

#[test]
fn an_override_keeps_its_limits_billing_day() {
    let mut proxy = proxy(&format!(
        "{MONTHLY}, overrides: [{{ match: {{ keys: {{ user: a }} }}, fixed_window: {{ limit: 2, window: 1mo }} }}]"
    ));
    assert_eq!(proxy.burst(&since("2026-06-20"), 5), 2);
    assert_eq!(resets(&mut proxy, &since("2026-06-20")), time("2027-01-20"));
}

#[test]
fn a_change_extends_the_open_window_once_however_often_it_flips() {
    let mut proxy = proxy(MONTHLY);
    let (old, new) = (since("2026-12-15"), since("2026-12-05"));
    assert_eq!(proxy.burst(&old, 20), 10);
    assert_eq!(resets(&mut proxy, &old), time("2027-01-15"));
    for day in ["2027-01-02", "2027-01-06", "2027-01-16", "2027-02-04"] {
        go_to(&mut proxy, day);
        for request in [&new, &old, &user("a"), &new] {
            assert_eq!(resets(&mut proxy, request), time("2027-02-05"), "{day}");
        }
    }
    go_to(&mut proxy, "2027-02-05");
    assert_eq!(proxy.burst(&new, 20), 10);
    assert_eq!(resets(&mut proxy, &new), time("2027-03-05"));
}

#[test]
fn a_reload_that_adds_starts_frees_nothing() {
    let mut proxy = proxy("fixed_window: { limit: 10, window: 7d }");
    assert_eq!(proxy.burst(&user("a"), 20), 10);
    proxy.reload(&local(
        "scope: proxy, spread: 0s, fixed_window: { limit: 10, window: 7d, starts: 2027-01-04 }",
    ));
    assert_eq!(resets(&mut proxy, &user("a")), time("2027-01-11"));
}

#[test]
fn no_choice_of_starts_gains_a_window_or_loses_two() {
    for seed in 0..20 {
        let (mut proxy, mut random) = (proxy(&MONTHLY.replace("1mo", "10d")), Rng::with_seed(seed));
        let mut admitted = 0;
        while proxy.elapsed < DAY * 200 {
            // Half the time, a boundary that is about to come.
            let ahead = if random.bool() {
                60
            } else {
                random.u64(..864_000)
            };
            admitted += proxy.burst(
                &since(&(proxy.now().wall.ceil_secs() + ahead).to_string()),
                11,
            );
            proxy.sleep(Span::secs(random.u64(60..100_000)));
        }
        assert!((90..=210).contains(&admitted), "seed {seed}: {admitted}");
    }
}

fn fleet_before_the_15th(fields: &str) -> Fleet {
    Fleet::starting_at(&in_fleet(fields), 3, time("2027-01-14T23:59:00Z"), 1)
}

fn closed(fleet: &Fleet) -> Vec<(Span, u64)> {
    let closed = fleet.figures().closed;
    closed
        .iter()
        .map(|it| (it.end, it.used.whole_units()))
        .collect()
}

#[test]
fn a_fleet_closes_a_window_on_the_callers_billing_day() {
    let mut fleet = fleet_before_the_15th(MONTHLY);
    let request = since("2026-06-15");
    assert_eq!(
        (0..15)
            .map(|turn| fleet.burst(turn % 3, &request, 1))
            .sum::<usize>(),
        10
    );
    fleet.sleep(Span::secs(54));
    assert_eq!(fleet.burst(1, &request, 4), 4);
    fleet.sleep(Span::secs(20));
    assert_eq!(
        (fleet.usage(), closed(&fleet)),
        ((4, 0), vec![(time("2027-01-15"), 10)])
    );
}

#[test]
fn extending_a_fleets_window_loses_and_doubles_nothing() {
    let (old, new) = (since("2026-06-15"), since("2026-06-15T00:01:00Z"));
    for (window, seed) in ["1mo", "1h"]
        .into_iter()
        .flat_map(|it| (0..6).map(move |seed| (it, seed)))
    {
        let fields = format!(
            "fixed_window: {{ limit: 100000, window: {window}, starts: {{ key: since }} }}"
        );
        let (mut fleet, mut random) = (fleet_before_the_15th(&fields), Rng::with_seed(seed));
        fleet.echo = 0.05;
        fleet.burst(0, &old, 1);
        // Only the last proxy ever sees the new billing day, so the others' leases end at the old one.
        while fleet.elapsed < Span::secs(110) {
            let proxy = random.usize(..3);
            fleet.burst(
                proxy,
                if proxy == 2 && random.bool() {
                    &new
                } else {
                    &old
                },
                3,
            );
            fleet.sleep(Span::millis(random.u64(..200)));
        }
        fleet.sleep(Span::secs(5));
        let admitted = fleet.admitted.len() as u64;
        assert_eq!(
            (fleet.usage(), closed(&fleet)),
            ((admitted, 0), vec![]),
            "{window}, seed {seed}"
        );
        assert!(fleet.refused.is_empty());
        fleet.sleep(Span::secs(10));
        assert_eq!(fleet.usage(), (0, 0));
        if window == "1mo" {
            assert_eq!(closed(&fleet), [(time("2027-01-15T00:01:00Z"), admitted)]);
        }
    }
}

#[test]
fn a_late_report_finds_the_window_that_was_extended() {
    let mut fleet = fleet_before_the_15th(&MONTHLY.replace("10", "1000"));
    assert_eq!(fleet.burst(0, &since("2026-06-15"), 1), 1);
    assert_eq!(fleet.burst(1, &since("2026-06-15T00:00:30Z"), 1), 1);
    fleet.is_ledger_down = true;
    assert_eq!(fleet.burst(0, &since("2026-06-15"), 20), 20);
    fleet.sleep(Span::secs(100));
    fleet.is_ledger_down = false;
    fleet.sleep(Span::secs(5));
    assert_eq!(
        (fleet.usage(), closed(&fleet)),
        ((0, 0), vec![(time("2027-01-15T00:00:30Z"), 22)])
    );
}

#[test]
fn a_spent_quota_stays_spent_on_a_proxy_that_missed_the_change() {
    let mut fleet = fleet_before_the_15th(MONTHLY);
    let old = since("2026-06-15");
    assert_eq!(fleet.burst(0, &old, 12), 10);
    assert_eq!(fleet.burst(1, &since("2026-06-20"), 1), 0);
    fleet.sleep(Span::secs(60));
    assert_eq!(fleet.burst(0, &old, 3) + fleet.burst(2, &old, 3), 0);
    let told =
        time("2027-01-14T23:59:00Z") + fleet.elapsed + wait_of(fleet.refused.last().unwrap());
    assert!(told.0.abs_diff(time("2027-01-20").0) < 100_000);
}
