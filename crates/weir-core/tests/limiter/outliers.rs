//! Failures that are one caller's own stop that caller alone.

use weir_core::{Circuit, Control, Move, PlainRequest};
use weir_policy::Span;

use crate::rig::*;
use crate::traffic::{Callers, Outcome, Work, World, callers};

const KINDS: [&str; 3] = [
    "breaker: {}",
    "adaptive: {}",
    "adaptive: {}, queue: { wait: 10s }",
];
const FAILS: Work = Work::Answer(500, Span::millis(20));
const SUCCEEDS: Work = Work::Answer(200, Span::millis(200));

fn from(host: u8, token: &str) -> PlainRequest {
    let request = PlainRequest {
        ip: Some([192, 0, 2, host].into()),
        ..get("/")
    };
    with(request, "authorization", token)
}

fn refused_share(outcome: &Outcome) -> f64 {
    outcome.refused as f64 / (outcome.admitted + outcome.refused) as f64
}

fn control(proxy: &mut Proxy) -> Control {
    let now = proxy.now();
    proxy.newest().peek(now, &get("/"))[0].control.unwrap()
}

fn play(kind: &str, groups: &[Callers]) -> (World, [Outcome; 4]) {
    let mut world = World::new(&only(kind), 1);
    let outcomes = world.play(60, groups);
    (world, outcomes)
}

#[test]
fn a_caller_that_provokes_failures_is_stopped_alone_until_it_mends() {
    let by_header = with(from(1, "a"), "x-user", "b");
    for kind in KINDS {
        for other in [from(2, "a"), from(1, "b"), by_header.clone()] {
            for (bad, good) in [(15.0, 10.0), (15.0, 20.0), (500.0, 2.0)] {
                let mut groups = [
                    callers(from(1, "a"), bad, FAILS),
                    callers(other.clone(), good, SUCCEEDS),
                ];
                let mut world = World::new(&only(kind), 1);
                world.play(3, &groups[1..]);
                let [culprit, others, ..] = world.play(40, &groups);
                let case = format!("{kind}, {bad} against {good}");
                assert_eq!(others.refused, 0, "{case}");
                assert!(refused_share(&culprit) > 0.6, "{case}: {culprit:?}");

                groups[0].work = SUCCEEDS;
                world.play(7, &groups);
                assert_eq!(
                    world.play(2, &groups).map(|it| it.refused),
                    [0; 4],
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn two_such_callers_are_both_stopped() {
    for kind in KINDS {
        let groups = [
            callers(from(1, "a"), 15.0, FAILS),
            callers(from(2, "b"), 15.0, FAILS),
            callers(from(3, "c"), 15.0, Work::Answer(200, Span::millis(5))),
        ];
        let mut world = World::new(&only(kind), 1);
        world.play(3, &groups[2..]);
        let [first, second, others, _] = world.play(60, &groups);
        assert_eq!(others.refused, 0, "{kind}");
        assert!(
            refused_share(&first).min(refused_share(&second)) > 0.6,
            "{kind}"
        );
    }
}

#[test]
fn a_stopped_caller_is_told_when_it_will_be_tried_again() {
    let mut proxy = Proxy::new(&only("breaker: {}"));
    let fail = |proxy: &mut Proxy| proxy.call(&from(1, "a"), &response(500, &[]));
    (0..20).for_each(|_| fail(&mut proxy).unwrap());
    proxy.sleep(Span::secs(2));
    assert_eq!(wait_of(&fail(&mut proxy).unwrap_err()), Span::secs(3));

    // Until another caller is served, the upstream may be down.
    assert!(matches!(control(&mut proxy), Control::Breaker(it) if it.is_open()));
    proxy.send(&from(2, "b")).unwrap();
    assert_eq!(control(&mut proxy), Control::Breaker(Circuit::Closed));
    let report = serde_json::to_value(proxy.report()).unwrap();
    assert_eq!(
        report["limits"][0]["budget"]["why"],
        "closed; 1 caller is stopped, because its requests fail"
    );
    proxy.sleep_until(Span::secs(5));
    proxy.send(&from(1, "a")).unwrap();
}

#[test]
fn varying_a_credential_gains_nothing() {
    for kind in KINDS {
        // A new one after each refusal, or for every request.
        let admitted = [None, Some(false), Some(true)].map(|always| {
            let (mut proxy, mut token, mut admitted) = (Proxy::new(&only(kind)), 0, 0);
            for _ in 0..600 {
                proxy.sleep(Span::millis(50));
                proxy.send(&from(2, "a")).unwrap();
                for _ in 0..2 {
                    let outcome = proxy.call(&from(1, &token.to_string()), &response(500, &[]));
                    admitted += usize::from(outcome.is_ok());
                    token += usize::from(always.is_some_and(|always| always || outcome.is_err()));
                }
            }
            admitted
        });
        let [steady, on_refusal, always] = admitted;
        assert!(steady < 60, "{kind}: {admitted:?}");
        assert!(on_refusal.max(always) <= steady + 2, "{kind}: {admitted:?}");
    }
}

#[test]
fn an_outage_stops_everyone_whoever_calls() {
    let slow_failure = Work::Answer(504, Span::millis(500));
    for origins in [
        vec![(1, "a", 100.0)],
        vec![(1, "a", 50.0), (1, "b", 50.0)],
        vec![(1, "a", 95.0), (2, "b", 5.0)],
        vec![
            (1, "a", 25.0),
            (2, "b", 25.0),
            (3, "c", 25.0),
            (4, "d", 25.0),
        ],
    ] {
        let groups = |work| -> Vec<_> {
            let group = |&(host, token, rate)| callers(from(host, token), rate, work);
            origins.iter().map(group).collect()
        };
        for kind in &KINDS[..2] {
            let (mut world, _) = play(kind, &groups(SUCCEEDS));
            world.play(12, &groups(slow_failure));
            let outcomes = world.play(10, &groups(slow_failure));
            let admitted: usize = outcomes.iter().map(|it| it.admitted).sum();
            assert!(admitted < 50, "{kind}, {origins:?}: {admitted}");
            match control(&mut world.proxy) {
                Control::Breaker(circuit) => assert_ne!(circuit, Circuit::Closed, "{origins:?}"),
                Control::Adaptive(reason) => assert_eq!(reason, Move::Failures, "{origins:?}"),
            }
            world.play(15, &groups(SUCCEEDS));
            let outcomes = world.play(5, &groups(SUCCEEDS));
            assert_eq!(outcomes.map(|it| it.refused), [0; 4], "{kind}, {origins:?}");
        }
    }
}

#[test]
fn a_blip_that_only_the_busiest_caller_sees_stops_nobody() {
    let mut proxy = Proxy::new(&only("breaker: {}"));
    proxy.burst(&from(1, "a"), 300);
    for _ in 0..100 {
        proxy.call(&from(1, "a"), &response(500, &[])).unwrap();
        proxy.send(&from(2, "b")).unwrap();
    }
}
