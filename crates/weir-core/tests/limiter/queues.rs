use weir_core::{End, Reason};
use weir_policy::Span;

use crate::rig::*;
use crate::traffic::{Callers, Work, World, callers};

const QUICK: Work = Work::Fixed(Span::millis(10));

fn assert_near(seen: usize, expected: usize, percent: usize) {
    assert!(
        seen.abs_diff(expected) * 100 <= expected * percent,
        "{seen} is not within {percent}% of {expected}"
    );
}

fn reasons(proxy: &mut Proxy) -> Vec<(u64, Option<Reason>)> {
    proxy
        .late
        .drain(..)
        .map(|(id, verdict)| (id, verdict.err().map(|refusal| refusal.reason)))
        .collect()
}

#[test]
fn a_small_tenant_gets_all_it_asks_and_a_large_one_the_rest() {
    for kind in [
        "token_bucket: { rate: 100/s }",
        "leaky_bucket: { rate: 100/s }",
        "concurrency: { limit: 1 }",
    ] {
        for workers in [[None, None], [Some(0), Some(1)]] {
            let mut world = World::new(&only(&format!("{kind}, queue: {{ fair: user }}")), 100);
            let large = Callers {
                worker: workers[0],
                ..callers(user("a"), 1000.0, QUICK)
            };
            let small = Callers {
                worker: workers[1],
                ..callers(user("b"), 20.0, QUICK)
            };
            world.play(2, &[large.clone(), small.clone()]);
            let [a, b, ..] = world.play(8, &[large.clone(), small]);
            assert_eq!(b.refused, 0, "{kind}");
            assert_near(a.admitted + b.admitted, 800, 1);
            assert_near(world.play(4, &[large])[0].admitted, 400, 2);
        }
    }
}

#[test]
fn weights_share_a_backlog_and_priority_overrides_them() {
    let queue = "queue: { size: 60, fair: user, weights: { a: 3 }, priority: [{ prefix: /pay }] }";
    let mut world = World::new(&only(&format!("concurrency: {{ limit: 2 }}, {queue}")), 100);
    let groups = [
        callers(user("a"), 400.0, QUICK),
        callers(user("b"), 400.0, QUICK),
        callers(get("/pay"), 80.0, QUICK),
    ];
    world.play(1, &groups);
    let [a, b, pay, _] = world.play(10, &groups);
    assert_eq!((pay.refused, world.peak_in_flight), (0, 2));
    assert_near(a.admitted, 3 * b.admitted, 3);
    assert_near(a.admitted + b.admitted + pay.admitted, 2000, 1);
}

#[test]
fn waiters_are_served_in_order_across_workers() {
    let mut proxy = Proxy::new(&only("concurrency: { limit: 1 }, queue: { wait: 1m }"));
    let mut open = proxy.open(&get("/")).unwrap();
    for worker in [2, 2, 0, 3, 2, 1, 0] {
        proxy.sleep(Span::millis(1));
        assert!(proxy.offer_on(worker, &get("/")).is_none());
    }
    for expected in 2..=8 {
        proxy.end(open, End::Complete);
        let (id, verdict) = proxy.late.pop_front().unwrap();
        assert_eq!((id, proxy.late.len()), (expected, 0));
        open = verdict.unwrap();
    }
}

#[test]
fn a_leaky_bucket_spaces_requests_evenly() {
    let mut proxy = Proxy::new(&only("leaky_bucket: { rate: 10/s }"));
    proxy.sleep(Span::secs(30));
    let verdicts: Vec<_> = (0..14)
        .map(|_| proxy.offer(&get("/")).map(|verdict| verdict.is_ok()))
        .collect();
    assert_eq!(
        verdicts,
        [&[Some(true)][..], &[None; 10], &[Some(false); 3]].concat()
    );
    proxy.sleep(Span::secs(2));
    let waits: Vec<_> = proxy
        .late
        .drain(..)
        .map(|(_, verdict)| verdict.unwrap().admission.waited())
        .collect();
    assert_eq!(
        waits,
        (1..=10)
            .map(|turn| Span::millis(100 * turn))
            .collect::<Vec<_>>()
    );
}

#[test]
fn a_leaky_bucket_makes_up_for_a_coarse_timer() {
    let mut proxy = Proxy::with_workers(&only("leaky_bucket: { rate: 1000/s }"), 1);
    (0..900).for_each(|_| drop(proxy.offer(&get("/"))));
    for _ in 0..100 {
        proxy.elapsed += Span::millis(7);
        proxy.sleep(Span::ZERO);
    }
    assert_eq!(proxy.late.iter().filter(|late| late.1.is_ok()).count(), 700);
}

#[test]
fn a_full_queue_drops_from_the_lowest_prioritys_longest_flow() {
    let queue = "queue: { wait: 1m, size: 4, fair: user, priority: [{ prefix: /pay }] }";
    let mut proxy = Proxy::new(&only(&format!("concurrency: {{ limit: 1 }}, {queue}")));
    let _open = proxy.open(&get("/"));
    for name in ["a", "a", "a", "b"] {
        assert!(proxy.offer_on(0, &user(name)).is_none());
    }
    assert_eq!(
        proxy.open(&user("a")).unwrap_err().reason,
        Reason::QueueFull
    );
    assert!(proxy.offer_on(1, &user("c")).is_none());
    assert_eq!(reasons(&mut proxy), [(4, Some(Reason::QueueFull))]);
    for _ in 0..4 {
        assert!(proxy.offer(&get("/pay")).is_none());
    }
    assert_eq!(reasons(&mut proxy).len(), 4);
    assert!(proxy.open(&user("d")).is_err());
    assert_eq!(proxy.report().limits[0].queue.as_ref().unwrap().waiting, 4);
}

#[test]
fn a_flood_of_distinct_callers_fills_a_long_queue_early() {
    let queue = "queue: { wait: 1m, size: 100000, fair: user, priority: [{ prefix: /pay }] }";
    let mut proxy = Proxy::with_workers(&only(&format!("concurrency: {{ limit: 1 }}, {queue}")), 1);
    let _open = proxy.open(&get("/"));
    assert!((0..4096).all(|name| proxy.offer(&user(&name.to_string())).is_none()));
    assert_eq!(
        proxy.open(&user("new")).unwrap_err().reason,
        Reason::QueueFull
    );
    assert!(proxy.offer(&user("7")).is_none());
    assert!(proxy.offer(&get("/pay")).is_none());
}

#[test]
fn a_waiter_has_spent_nothing_and_is_judged_whole_on_waking() {
    let mut proxy = Proxy::new(
        "limits:
  - { name: quota, sliding_window: { limit: 2, window: 1h } }
  - { name: pool, match: { prefix: /slow }, concurrency: { limit: 1 }, queue: { wait: 1m } }",
    );
    let open = proxy.open(&get("/slow")).unwrap();
    assert!(proxy.offer(&get("/slow")).is_none());
    assert_eq!(proxy.burst(&get("/"), 2), 1);
    proxy.end(open, End::Complete);
    assert_eq!(
        proxy.late.pop_front().unwrap().1.unwrap_err().limit,
        Some(0)
    );
}

#[test]
fn a_request_never_waits_past_its_deadline_and_passes_on_what_is_left() {
    let mut proxy = Proxy::new(&only(
        "token_bucket: { rate: 2/s, burst: 1 }, queue: { wait: 1m }",
    ));
    proxy.send(&get("/")).unwrap();
    for (name, value) in [
        ("grpc-timeout", "400m"),
        ("x-envoy-expected-rq-timeout-ms", "500"),
    ] {
        assert_eq!(
            proxy.open(&with(get("/"), name, value)).unwrap_err().reason,
            Reason::WaitTooLong
        );
    }
    let patient = with(
        with(get("/"), "grpc-timeout", "2S"),
        "x-envoy-upstream-rq-timeout-ms",
        "900",
    );
    assert!(proxy.offer(&patient).is_none());
    proxy.sleep(Span::secs(1));
    let headers: Vec<_> = proxy
        .late
        .pop_front()
        .unwrap()
        .1
        .unwrap()
        .admission
        .request_headers()
        .collect();
    assert_eq!(
        headers,
        [
            ("x-envoy-upstream-rq-timeout-ms", "400".into()),
            ("grpc-timeout", "1500m".into())
        ]
    );

    let mut proxy = Proxy::new(&only("concurrency: { limit: 1 }, queue: { wait: 1m }"));
    let first = proxy.open(&get("/")).unwrap();
    let hurried = with(get("/"), "grpc-timeout", "300m");
    assert!(proxy.offer(&hurried).is_none());
    proxy.sleep(Span::millis(300));
    assert_eq!(reasons(&mut proxy), [(2, Some(Reason::WaitTooLong))]);
    proxy.sleep(Span::secs(1));
    proxy.end(first, End::Complete);
    let _second = proxy.open(&get("/")).unwrap();
    assert!(
        proxy.open(&hurried).is_err(),
        "permits are known to be held for longer"
    );
}

#[test]
fn the_line_moves_on_past_waiters_who_leave_or_whose_worker_dies() {
    let mut proxy = Proxy::new(&only("concurrency: { limit: 1 }, queue: { wait: 1m }"));
    let open = proxy.offer_on(3, &get("/")).unwrap().unwrap();
    for worker in 0..3 {
        proxy.sleep(Span::millis(1));
        assert!(proxy.offer_on(worker, &get("/")).is_none());
    }
    proxy.cancel(0, 2);
    proxy.workers[1] = None;
    proxy.end(open, End::Complete);
    proxy.sleep(Span::secs(7));
    assert_eq!(reasons(&mut proxy), [(4, None)]);
}

#[test]
fn a_worker_that_stalled_finds_its_waiters_again() {
    let mut proxy = Proxy::new(&only(
        "token_bucket: { rate: 1/10s, burst: 1 }, queue: { wait: 1m }",
    ));
    proxy.send(&get("/")).unwrap();
    assert!(proxy.offer(&get("/")).is_none());
    proxy.elapsed += Span::secs(20);
    proxy.sleep(Span::millis(5));
    assert_eq!(reasons(&mut proxy), [(2, None)]);
}

#[test]
fn thousands_time_out_together_and_then_only_heartbeats_remain() {
    let mut proxy = Proxy::new(&only(
        "concurrency: { limit: 1 }, queue: { wait: 2s, size: 5000 }",
    ));
    let open = proxy.open(&get("/")).unwrap();
    assert!((0..5000).all(|_| proxy.offer(&get("/")).is_none()));
    proxy.sleep(Span::millis(1999));
    assert!(
        proxy.late.is_empty() && proxy.ticks < 40,
        "{} ticks",
        proxy.ticks
    );
    proxy.sleep(Span::millis(1));
    assert_eq!(
        proxy.late.iter().filter(|late| late.1.is_err()).count(),
        5000
    );
    proxy.end(open, End::Complete);
    proxy.sleep(Span::secs(1));
    let before = proxy.ticks;
    proxy.sleep(Span::secs(10));
    assert_eq!(proxy.ticks - before, 4 * 10);
}
