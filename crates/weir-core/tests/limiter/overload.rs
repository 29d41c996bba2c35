//! The limits that follow the upstream.

use weir_core::{Circuit, Control, End, LimitStatus, Move};
use weir_policy::Span;

use crate::rig::*;
use crate::traffic::{Work, World, callers};

const SERVICE: Span = Span::millis(10);

fn adaptive(pool: usize) -> World {
    World::new(&only("adaptive: {}"), pool)
}

fn standing(proxy: &mut Proxy) -> LimitStatus {
    let now = proxy.now();
    proxy.newest().peek(now, &get("/"))[0]
}

fn limit(world: &mut World) -> u64 {
    standing(&mut world.proxy).capacity.whole_units()
}

#[test]
fn adaptive_follows_a_pool_that_halves_and_returns() {
    for (pool, service, seconds) in [
        (4, SERVICE, 20),
        (16, SERVICE, 5),
        (200, Span::millis(200), 100),
    ] {
        let mut world = adaptive(pool);
        let per_worker = 1.0 / service.as_secs_f64();
        let load = [callers(
            get("/"),
            2.0 * pool as f64 * per_worker,
            Work::Fixed(service),
        )];

        world.play(seconds / 2, &load);
        for size in [pool, pool / 2, pool] {
            world.pool = size;
            let [mut outcome, ..] = world.play(seconds, &load);
            let busy = outcome.latencies.len() as f64 / (size as f64 * per_worker * seconds as f64);
            assert!(busy >= 0.95, "pool {size} of {pool}: {busy}");
            assert!(
                outcome.p99() <= service * 3,
                "pool {size} of {pool}: {}",
                outcome.p99()
            );
        }
    }
}

#[test]
fn adaptive_takes_hold_soon_after_starting_under_overload() {
    let [outcome, ..] = adaptive(20).play(2, &[callers(get("/"), 4000.0, Work::Fixed(SERVICE))]);
    let slow = outcome
        .latencies
        .iter()
        .filter(|latency| **latency > SERVICE * 3)
        .count();
    assert!(slow < 150, "{slow}");
}

#[test]
fn adaptive_keeps_an_upstream_of_varied_work_busy() {
    let mut world = adaptive(16);
    let load = [callers(get("/"), 3200.0, Work::Varied(SERVICE))];
    world.play(8, &load);
    let [outcome, ..] = world.play(8, &load);
    let mean = outcome
        .latencies
        .iter()
        .map(|latency| latency.0)
        .sum::<u64>()
        / outcome.latencies.len() as u64;
    assert!(
        outcome.admitted >= 1600 * 8 * 9 / 10,
        "{}",
        outcome.admitted
    );
    assert!(Span(mean) <= SERVICE * 2, "{mean} µs");
}

#[test]
fn instant_replies_do_not_hide_a_queue_from_adaptive() {
    let mut world = adaptive(16);
    let load = |per_second| {
        [
            callers(get("/"), per_second, Work::Fixed(SERVICE)),
            callers(get("/"), 1600.0, Work::Answer(200, Span::millis(1))),
        ]
    };
    assert_eq!(
        world.play(3, &load(800.0)).map(|outcome| outcome.refused),
        [0; 4]
    );
    world.play(2, &load(3200.0));
    let [mut queued, ..] = world.play(5, &load(3200.0));
    assert!(queued.admitted >= 1600 * 5 * 9 / 10, "{}", queued.admitted);
    assert!(queued.p99() <= SERVICE * 5, "{}", queued.p99());
}

#[test]
fn adaptive_never_refuses_healthy_traffic() {
    let mut world = adaptive(300);
    let slow = Work::Varied(Span::millis(400));
    let mix = [
        callers(get("/"), 300.0, Work::Varied(SERVICE)),
        callers(get("/"), 200.0, slow),
    ];
    assert_eq!(world.play(90, &mix).map(|outcome| outcome.refused), [0; 4]);
}

#[test]
fn streams_and_instant_rejections_do_not_move_the_adaptive_limit() {
    let quick = callers(get("/"), 1600.0, Work::Fixed(SERVICE));
    let streams = callers(get("/"), 10.0, Work::Stream(Span::secs(600)));
    let denied = callers(get("/"), 800.0, Work::Answer(403, Span(50)));
    let [plain, mixed] = [vec![quick.clone()], vec![quick, streams, denied]].map(|groups| {
        let mut world = adaptive(8);
        world.play(3, &groups);
        let seconds = (0..10).map(|_| (world.play(1, &groups)[0].admitted, limit(&mut world)));
        seconds.fold((0, 0), |sum, second| (sum.0 + second.0, sum.1 + second.1))
    });
    assert!(
        mixed.0 >= plain.0 * 95 / 100,
        "served {mixed:?} against {plain:?}"
    );
    assert!(
        mixed.1.abs_diff(plain.1) <= plain.1 / 4,
        "limits {mixed:?} against {plain:?}"
    );
}

#[test]
fn adaptive_falls_while_every_call_times_out_and_then_recovers_for_good() {
    let mut world = adaptive(1000);
    let healthy = [callers(get("/"), 100.0, Work::Varied(Span::millis(200)))];
    world.play(10, &healthy);
    world.play(
        40,
        &[callers(get("/"), 100.0, Work::Answer(504, Span::secs(1)))],
    );
    assert_eq!(limit(&mut world), 1);
    assert_eq!(
        standing(&mut world.proxy).control,
        Some(Control::Adaptive(Move::Failures))
    );
    world.play(30, &healthy);
    assert_eq!(world.play(600, &healthy)[0].refused, 0);
}

#[test]
fn adaptive_finds_a_queue_however_slowly_or_quickly_it_grows() {
    let service = Span::millis(40);
    for (work, excess) in [
        (Work::Fixed(service), 1.05),
        (Work::Fixed(service), 8.0),
        (Work::Varied(service), 1.15),
        (Work::Varied(service), 3.0),
    ] {
        let mut world = adaptive(20);
        let load = |share: f64| [callers(get("/"), 500.0 * share, work)];
        assert_eq!(world.play(5, &load(0.6))[0].refused, 0);
        world.play(10, &load(excess));
        let [outcome, ..] = world.play(5, &load(excess));
        let total: u64 = outcome.latencies.iter().map(|latency| latency.0).sum();
        let mean = Span(total / outcome.latencies.len() as u64);
        assert!(
            outcome.admitted >= 2500 * 9 / 10,
            "{excess}: {}",
            outcome.admitted
        );
        assert!(mean <= service * 2, "{excess}: {mean}");

        world.play(8, &load(0.5));
        assert_eq!(limit(&mut world), 1000, "{excess}");
    }
}

#[test]
fn adaptive_accepts_an_upstream_that_is_simply_slower() {
    let mut world = adaptive(1000);
    world.play(5, &[callers(get("/"), 1000.0, Work::Fixed(SERVICE))]);
    let slower = [callers(get("/"), 1000.0, Work::Fixed(SERVICE * 5))];
    world.play(4, &slower);
    assert_eq!(world.play(10, &slower)[0].refused, 0);
}

fn circuit(proxy: &mut Proxy) -> Circuit {
    let Some(Control::Breaker(circuit)) = standing(proxy).control else {
        panic!("not a breaker")
    };
    circuit
}

fn answer(proxy: &mut Proxy, status: u16, count: usize) {
    (0..count).for_each(|_| proxy.call(&get("/"), &response(status, &[])).unwrap());
}

#[test]
fn a_breaker_opens_on_failures_and_probes_before_closing() {
    let mut proxy = Proxy::new(&only("breaker: {}"));
    let straggler = proxy.open(&get("/")).unwrap();
    answer(&mut proxy, 404, 10);
    answer(&mut proxy, 500, 10);
    assert_eq!(
        circuit(&mut proxy),
        Circuit::Tripped {
            failures: 10,
            requests: 20
        }
    );
    let refusal = proxy.send(&get("/")).unwrap_err();
    assert_eq!((refusal.status, wait_of(&refusal)), (503, Span::secs(5)));

    proxy.sleep(Span::secs(5));
    answer(&mut proxy, 502, 1);
    assert_eq!(circuit(&mut proxy), Circuit::ProbeFailed);
    proxy.sleep(Span::secs(5));
    let probes: Vec<_> = (0..9).filter_map(|_| proxy.open(&get("/")).ok()).collect();
    assert_eq!(probes.len(), 3);
    proxy.finish(straggler, &response(500, &[]));
    probes
        .into_iter()
        .for_each(|probe| proxy.finish(probe, &response(200, &[])));
    assert_eq!(circuit(&mut proxy), Circuit::Closed);
}

#[test]
fn a_breaker_forgets_failures_outside_its_window() {
    let mut proxy = Proxy::new(&only("breaker: {}"));
    for _ in 0..3 {
        answer(&mut proxy, 500, 19);
        proxy.sleep(Span::secs(10));
    }
}

#[test]
fn what_a_breaker_counts_as_a_failure() {
    let opens = |is_grpc: bool, play: fn(&mut Proxy, Open)| {
        let mut proxy = Proxy::new(&only("breaker: { min_requests: 1, slow: 1s }"));
        let request = if is_grpc {
            with(get("/"), "content-type", "application/grpc")
        } else {
            get("/")
        };
        let open = proxy.open(&request).unwrap();
        play(&mut proxy, open);
        circuit(&mut proxy).is_open()
    };
    assert!(opens(false, |proxy, open| {
        proxy.sleep(Span::secs(2));
        proxy.finish(open, &response(200, &[]));
    }));
    assert!(opens(false, |proxy, mut open| {
        proxy.respond(&mut open, &response(200, &[]));
        proxy.end(open, End::Reset);
    }));
    assert!(opens(true, |proxy, mut open| {
        proxy.respond(&mut open, &response(200, &[]));
        open.admission.handle_trailers(&vec![("grpc-status", "13")]);
        proxy.end(open, End::Complete);
    }));
    assert!(!opens(true, |proxy, open| proxy
        .finish(open, &response(200, &[("grpc-status", "5")]))));
    assert!(!opens(false, |proxy, open| proxy.end(open, End::HungUp)));
    assert!(!opens(false, |proxy, open| proxy.finish(
        open,
        &response(503, &[("x-envoy-ratelimited", "true")])
    )));
}

#[test]
fn time_that_is_not_the_upstreams_is_not_slowness() {
    let opens = |play: fn(&mut Proxy, Open)| {
        let mut proxy = Proxy::new(&only("breaker: { min_requests: 1, slow: 1s }"));
        let mut open = proxy.open(&get("/")).unwrap();
        open.admission.start_upload();
        proxy.sleep(Span::secs(2));
        play(&mut proxy, open);
        circuit(&mut proxy).is_open()
    };
    assert!(!opens(|proxy, mut open| {
        open.admission.handle_upload(proxy.now(), true);
        proxy.sleep(Span::millis(900));
        proxy.finish(open, &response(200, &[]));
    }));
    assert!(opens(|proxy, mut open| {
        open.admission.handle_upload(proxy.now(), true);
        proxy.sleep(Span::millis(1100));
        proxy.finish(open, &response(200, &[]));
    }));
    // The caller leaves in the middle of its upload, or a stream is answered before its end.
    assert!(!opens(|proxy, open| proxy.end(open, End::HungUp)));
    assert!(!opens(|proxy, open| proxy.finish(open, &response(200, &[]))));
    assert!(opens(|proxy, open| proxy.finish(open, &response(500, &[]))));
    // A slow download.
    assert!(!opens(|proxy, mut open| {
        open.admission.handle_upload(proxy.now(), true);
        proxy.respond(&mut open, &response(200, &[]));
        proxy.sleep(Span::secs(9));
        proxy.end(open, End::Complete);
    }));
    // The proxy is paused, and on waking sees the reply before or after its tick.
    assert!(!opens(|proxy, mut open| {
        open.admission.handle_upload(proxy.now(), true);
        proxy.elapsed += Span::secs(5);
        proxy.finish(open, &response(200, &[]));
    }));
    assert!(!opens(|proxy, mut open| {
        open.admission.handle_upload(proxy.now(), true);
        proxy.elapsed += Span::secs(5);
        proxy.sleep(Span::millis(1));
        proxy.finish(open, &response(200, &[]));
    }));
}

#[test]
fn an_upstreams_pause_holds_for_that_key_alone() {
    for (status, header, millis) in [
        (429, ("retry-after", "7"), 7000),
        (503, ("retry-after-ms", "1500.5"), 1501),
        (
            429,
            ("retry-after", "Fri, 01 Jan 2027 00:00:20 GMT"),
            20_000,
        ),
        (429, ("retry-after", "99999999999999999999"), 60_000),
        (429, ("retry-after", "soon"), 0),
        (301, ("retry-after", "7"), 0),
    ] {
        let mut proxy = Proxy::new(&only("per: [user], upstream_backoff: {}"));
        proxy
            .call(&user("a"), &response(status, &[header]))
            .unwrap();
        proxy.send(&user("b")).unwrap();
        let wait = proxy
            .send(&user("a"))
            .err()
            .map(|refusal| wait_of(&refusal))
            .unwrap_or_default();
        assert_eq!(wait.ceil_millis(), millis, "{header:?}");
        proxy.sleep(wait);
        proxy.send(&user("a")).unwrap();
    }
}
