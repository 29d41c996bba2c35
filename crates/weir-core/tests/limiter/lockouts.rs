//! Lock-outs, in one proxy and across a fleet.

use fastrand::Rng;
use weir_core::{End, Reason, Refusal};
use weir_ledger_core::Change;
use weir_policy::Span;

use crate::fleet_rig::*;
use crate::rig::*;

const LOGIN: &str =
    "per: [user], lockout: { after: 5, window: 15m, for: [1m, 15m, 1h], success: 2xx }";
const MINUTE: Span = Span::secs(60);

fn attempt(proxy: &mut Proxy, status: u16) -> Result<(), Refusal> {
    proxy.call(&user("ann"), &response(status, &[]))
}

/// How many guesses pass before one is refused, and how long that one is told to wait.
fn guess(proxy: &mut Proxy) -> (usize, Span) {
    let mut attempts = (0..100).map(|passed| (passed, attempt(proxy, 401)));
    let (passed, refusal) = attempts.find(|it| it.1.is_err()).unwrap();
    let refusal = refusal.unwrap_err();
    assert_eq!(refusal.reason, Reason::TooManyFailures);
    (passed, wait_of(&refusal))
}

/// Lets time pass without ticks.
fn skip(proxy: &mut Proxy, span: Span) {
    proxy.elapsed += span;
}

fn fail(proxy: &mut Proxy, times: usize) {
    (0..times).for_each(|_| attempt(proxy, 403).unwrap());
}

#[test]
fn each_lockout_is_longer_and_ends_at_the_stated_time() {
    let mut proxy = Proxy::new(&only(LOGIN));
    for minutes in [1, 15, 60, 60] {
        assert_eq!(guess(&mut proxy), (5, MINUTE * minutes));
        proxy.send(&user("bob")).unwrap();
        skip(&mut proxy, MINUTE * minutes - Span(1));
        // Not even the right password passes, and trying does not make it longer.
        assert_eq!(wait_of(&attempt(&mut proxy, 200).unwrap_err()), Span(1));
        skip(&mut proxy, Span(1));
    }
    skip(&mut proxy, MINUTE * 60);
    assert_eq!(guess(&mut proxy), (5, MINUTE));
}

#[test]
fn only_a_success_or_the_window_clears_the_count() {
    let without_success = LOGIN.replace(", success: 2xx", "");
    for (limit, status, left) in [(LOGIN, 204, 5), (LOGIN, 500, 1), (&without_success, 200, 1)] {
        let mut proxy = Proxy::new(&only(limit));
        fail(&mut proxy, 4);
        (0..9).for_each(|_| attempt(&mut proxy, status).unwrap());
        assert_eq!(guess(&mut proxy).0, left, "{limit}: {status}");
    }
    let mut proxy = Proxy::new(&only(LOGIN));
    fail(&mut proxy, 3);
    skip(&mut proxy, MINUTE * 10);
    fail(&mut proxy, 1);
    skip(&mut proxy, MINUTE * 5);
    assert_eq!(guess(&mut proxy), (4, MINUTE));
    skip(&mut proxy, MINUTE);
    attempt(&mut proxy, 200).unwrap();
    assert_eq!(guess(&mut proxy), (5, MINUTE));
}

#[test]
fn guesses_in_parallel_get_no_further_and_hanging_up_is_no_escape() {
    for (end, left) in [(End::HungUp, 0), (End::Reset, 3)] {
        let mut proxy = Proxy::new(&only(LOGIN));
        fail(&mut proxy, 2);
        let verdicts = Vec::from_iter((0..20).map(|_| proxy.open(&user("ann"))));
        assert_eq!(verdicts.iter().flatten().count(), 3);
        for verdict in verdicts {
            match verdict {
                Ok(open) => proxy.end(open, end),
                Err(refusal) => assert!(wait_of(&refusal) < Span::secs(2)),
            }
        }
        assert_eq!(guess(&mut proxy), (left, MINUTE));
    }
}

#[test]
fn a_queue_holds_a_sixth_correct_login_but_not_a_locked_caller() {
    let mut proxy = Proxy::new(&only(&format!("{LOGIN}, queue: {{ wait: 5m }}")));
    let five = Vec::from_iter((0..5).map(|_| proxy.open(&user("ann")).unwrap()));
    assert!(proxy.offer(&user("ann")).is_none());
    five.into_iter()
        .for_each(|open| proxy.finish(open, &response(200, &[])));
    let sixth = proxy.late.pop_front().unwrap().1.unwrap();
    proxy.finish(sixth, &response(200, &[]));
    assert_eq!(guess(&mut proxy), (5, MINUTE));
}

#[test]
fn a_grpc_call_is_judged_by_its_own_status() {
    let grpc = ("content-type", "application/grpc");
    let mut proxy = Proxy::new(&only(LOGIN));
    for code in ["16", "0", "16", "14", "7"] {
        let mut open = proxy.open(&user("ann")).unwrap();
        proxy.respond(&mut open, &response(200, &[grpc]));
        open.admission.handle_trailers(&vec![("grpc-status", code)]);
        proxy.end(open, End::Complete);
    }
    let trailers_only = response(200, &[grpc, ("grpc-status", "16")]);
    proxy.call(&user("ann"), &trailers_only).unwrap();
    assert_eq!(guess(&mut proxy).0, 2);
}

#[test]
fn a_reload_keeps_failures_and_a_lower_limit_waits_for_them() {
    let mut proxy = Proxy::new(&only(LOGIN));
    fail(&mut proxy, 4);
    proxy.reload(&only(&LOGIN.replace("after: 5", "after: 3")));
    assert_eq!(guess(&mut proxy), (0, MINUTE * 15));
}

#[test]
fn the_tries_that_are_left_are_told_only_if_the_limit_says_so() {
    for (fields, expected) in [
        ("", None),
        (", headers: draft-10", Some(r#""only";r=0;t=60"#)),
    ] {
        let mut proxy = Proxy::new(&only(&format!("{LOGIN}{fields}")));
        fail(&mut proxy, 5);
        let refusal = attempt(&mut proxy, 200).unwrap_err();
        let headers = proxy.newest().reply(&refusal).headers;
        let told = headers.iter().find(|header| header.0 == "ratelimit");
        assert_eq!(told.map(|header| header.1.as_str()), expected);
    }
}

fn guessed_fleet(fields: &str) -> Fleet {
    let mut fleet = Fleet::new(&shared(fields), 3);
    fleet.response = response(401, &[]);
    fleet
}

/// One at a time, to each proxy in turn.
fn spread(fleet: &mut Fleet, count: usize) -> usize {
    (0..count)
        .map(|turn| fleet.burst(turn % 3, &user("ann"), 1))
        .sum()
}

fn told_seconds(fleet: &Fleet) -> u64 {
    (wait_of(fleet.refused.last().unwrap()) - Span::millis(10)).ceil_secs()
}

#[test]
fn a_fleet_counts_as_one_proxy_does() {
    let mut fleet = guessed_fleet(LOGIN);
    assert_eq!(spread(&mut fleet, 4), 4);
    fleet.response = response(200, &[]);
    assert_eq!(spread(&mut fleet, 30), 30);
    fleet.response = response(401, &[]);
    for seconds in [60, 900, 3600] {
        assert_eq!(spread(&mut fleet, 12), 5);
        assert_eq!(told_seconds(&fleet), seconds);
        assert_eq!(fleet.usage(), (5, 0));
        fleet.elapsed += Span::secs(seconds - 1);
        assert_eq!(spread(&mut fleet, 3), 0);
        fleet.sleep(Span::SECOND);
    }
    assert!(
        fleet
            .refused
            .iter()
            .all(|it| it.reason == Reason::TooManyFailures)
    );
    (0..3).for_each(|proxy| _ = fleet.stop(proxy));
}

#[test]
fn guesses_spread_over_a_fleet_get_no_further_through_lost_and_repeated_messages() {
    let policy = shared(&LOGIN.replace("per:", "on_failure: closed, per:"));
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let mut fleet = Fleet::starting_at(&policy, 3, NEW_YEAR, seed);
        fleet.response = response(401, &[]);
        (fleet.loss, fleet.echo) = [(0.0, 0.0), (0.0, 0.3), (0.1, 0.3)][seed as usize % 3];
        for _ in 0..100 {
            fleet.service = Span(random.u64(..400_000) >> random.u32(..10));
            fleet.offer(random.usize(..3), &user("ann"));
            fleet.sleep(Span(random.u64(..200_000) >> random.u32(..12)));
        }
        (fleet.loss, fleet.echo) = (0.0, 0.0);
        fleet.sleep(Span::secs(20));
        spread(&mut fleet, 9);
        assert_eq!(fleet.admitted.len(), 5, "seed {seed}");
    }
}

#[test]
fn a_slow_attempt_keeps_its_place_and_a_dead_proxys_does_not() {
    let mut fleet = guessed_fleet(LOGIN);
    fleet.service = MINUTE * 5;
    assert_eq!(fleet.burst(0, &user("ann"), 6), 5);
    fleet.sleep(Span::secs(40));
    assert_eq!(fleet.burst(1, &user("ann"), 1), 0);
    assert!(told_seconds(&fleet) <= 2);
    fleet.kill(0);
    fleet.sleep(Span::secs(16));
    assert_eq!(fleet.burst(1, &user("ann"), 6), 5);
}

#[test]
fn a_reset_lifts_a_lockout_within_a_second_and_forgets_the_earlier_ones() {
    let mut fleet = guessed_fleet(LOGIN);
    assert_eq!(spread(&mut fleet, 9), 5);
    let now = fleet.wall();
    let (id, figures) = fleet.ledger.figures(now).next().unwrap();
    assert_eq!((figures.resets.unwrap() - now).ceil_secs(), 60);
    let kind = (figures.kind.unwrap(), None);
    fleet.ledger.edit(id, now, |draft| {
        draft.change(kind, Change::Reset, None).unwrap()
    });
    fleet.sleep(Span::SECOND);
    assert_eq!(spread(&mut fleet, 9), 5);
    assert_eq!(told_seconds(&fleet), 60);
}

#[test]
fn without_the_ledger_a_lockout_holds_and_each_proxy_allows_its_share() {
    let mut fleet = guessed_fleet(LOGIN);
    assert_eq!(spread(&mut fleet, 9), 5);
    fleet.is_ledger_down = true;
    fleet.sleep(Span::secs(2));
    assert_eq!(spread(&mut fleet, 9), 0);

    let mut fleet = guessed_fleet(LOGIN);
    fleet.is_ledger_down = true;
    assert_eq!(spread(&mut fleet, 30), 6);
    fleet.sleep(Span::secs(10));
    fleet.is_ledger_down = false;
    fleet.sleep(Span::SECOND);
    assert_eq!(spread(&mut fleet, 3), 0);
    assert_eq!(told_seconds(&fleet), 49);
}

#[test]
fn a_lockout_that_ended_during_an_outage_is_not_served_again() {
    let mut fleet = guessed_fleet(LOGIN);
    fleet.is_ledger_down = true;
    assert_eq!(spread(&mut fleet, 30), 6);
    fleet.sleep(Span::secs(61));
    fleet.is_ledger_down = false;
    fleet.sleep(Span::SECOND);
    fleet.response = response(200, &[]);
    assert_eq!(spread(&mut fleet, 9), 9);
}

#[test]
fn an_attempt_that_another_limit_refuses_is_handed_back() {
    let closed = "{ name: closed, match: { path: /x }, fixed_window: { limit: 1, window: 1h } }";
    let policy = shared(LOGIN).replace("limits: [", &format!("limits: [{closed}, "));
    let mut fleet = Fleet::new(&policy, 3);
    let request = with(get("/x"), "x-user", "ann");
    assert_eq!(
        (0..9)
            .map(|turn| fleet.burst(turn % 3, &request, 1))
            .sum::<usize>(),
        1
    );
    fleet.response = response(401, &[]);
    assert_eq!(spread(&mut fleet, 9), 5);
}

#[test]
fn a_shadow_refuses_nobody_and_counts_whom_it_would_have() {
    let mut fleet = guessed_fleet(&format!("{LOGIN}, shadow: true"));
    assert_eq!(fleet.burst(0, &user("ann"), 12), 12);
    fleet.sleep(Span::SECOND);
    let report = serde_json::to_value(fleet.report(0)).unwrap();
    assert_eq!(report["limits"][0]["would_refuse"], 7);
}
