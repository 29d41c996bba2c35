#![allow(clippy::unwrap_used, clippy::panic)]

use weir_policy::Span;

use super::{Clock, Proxy, ProxyEvent, WorkerId};
use crate::{Admission, Decision, End, PlainRequest, Setup};

const ONE_AT_A_TIME: &str =
    "limits: [{ name: pool, concurrency: { limit: 1 }, queue: { wait: 1m } }]";

/// A proxy whose only permit is taken by request 0, on worker 0.
fn busy_proxy(workers: usize) -> (Proxy<u64>, Admission) {
    let mut proxy = Proxy::new(Clock::default(), Span::millis(1));
    for seed in 0..workers {
        proxy.start_worker(
            Span::ZERO,
            weir_policy::parse(ONE_AT_A_TIME).unwrap(),
            setup(seed),
        );
    }
    match send(&mut proxy, 0, 0) {
        Decision::Admit(admission) => (proxy, admission),
        other => panic!("{other:?}"),
    }
}

fn setup(seed: usize) -> Setup<'static> {
    Setup {
        seed: seed as u128,
        reporting: true,
        heartbeats: true,
        ..Setup::default()
    }
}

/// Request `id` arrives `id` microseconds into the run.
fn send(proxy: &mut Proxy<u64>, worker: WorkerId, id: u64) -> Decision {
    let decision = proxy.handle_request(Span(id), worker, id, &PlainRequest::default(), || id);
    assert!(proxy.poll_event(Span(id)).is_none());
    decision
}

/// Ends an admitted request, and returns the held one that takes its place.
fn finish(
    proxy: &mut Proxy<u64>,
    time: Span,
    worker: WorkerId,
    admission: Admission,
) -> Option<(u64, Admission)> {
    proxy.handle_end(time, worker, admission, End::Complete, |_| ());
    match proxy.poll_event(time)? {
        ProxyEvent::Released(id, admission) => Some((id, admission)),
        _ => panic!("a held request was not released"),
    }
}

#[test]
fn workers_sleep_while_requests_wait_and_then_serve_them_in_order() {
    let (mut proxy, first) = busy_proxy(4);
    let worker = |id: u64| id as usize % 4;
    for id in 1..=40 {
        assert!(matches!(send(&mut proxy, worker(id), id), Decision::Hold));
    }
    let (end, mut ticks) = (Span::secs(10), 0);
    while let time = proxy.next_tick()
        && time <= end
    {
        proxy.handle_tick(time);
        assert!(proxy.poll_event(time).is_none());
        ticks += 1;
    }
    assert!(
        (1..=4 * 10 * 15).contains(&ticks),
        "{ticks} ticks of 4 workers in 10 s"
    );

    let (mut next, mut order) = (Some((0, first)), Vec::new());
    while let Some((id, admission)) = next {
        order.push(id);
        next = finish(&mut proxy, end, worker(id), admission);
    }
    assert_eq!(order, Vec::from_iter(0..=40));
}

#[test]
fn held_requests_outlive_a_reload_and_a_cancelled_one_loses_its_place() {
    let (mut proxy, first) = busy_proxy(2);
    send(&mut proxy, 1, 1);
    send(&mut proxy, 1, 2);
    let newest = proxy.reload(
        Span(2),
        weir_policy::parse(ONE_AT_A_TIME).unwrap(),
        setup(9),
    );
    send(&mut proxy, newest, 3);
    assert_eq!(proxy.cancel(Span(4), 1), Some(1));
    assert_eq!(proxy.cancel(Span(4), 1), None);

    let (id, second) = finish(&mut proxy, Span(5), 0, first).unwrap();
    assert_eq!(id, 2);
    assert_eq!(finish(&mut proxy, Span(6), 1, second).unwrap().0, 3);
}
