//! Who waits, for how long, and in what order.

use std::ops::Range;
use std::time::Instant;

use weir_e2e::{Call, Proxy, Seen};

use crate::support::{Occupants, Pending, ms, passing, settled, with_status};

fn from(tenant: &str) -> Call {
    Call::get("/").header("x-tenant", tenant)
}

fn tenants(seen: &[Seen]) -> String {
    seen.iter().filter_map(|it| it.header("x-tenant")).collect()
}

/// A queues 200 requests and then B queues 20, each over its own range of workers.
async fn assert_fair_shares(lanes: [Range<usize>; 2]) {
    let proxy = Proxy::start(
        "
keys: { tenant: { header: x-tenant } }
limits: [{ name: pool, concurrency: { limit: 1 }, queue: { wait: 2m, size: 1000, fair: tenant } }]",
    )
    .await;
    let workers = proxy.workers().await;
    let occupant = Occupants::enter(&proxy, &workers, &Call::get("/"), 1).await;
    let (mut waiters, mut waiting) = (Pending::default(), 0);
    for ((tenant, count), lane) in [("A", 200), ("B", 20)].into_iter().zip(lanes) {
        for worker in lane.cycle().take(count) {
            waiters.send(workers.nth(worker), &from(tenant));
        }
        waiting += count as u64;
        proxy.until_stat("pool", "waiting", waiting).await;
    }
    occupant.leave().await;
    assert_eq!(with_status(200, &waiters.replies().await), 220);

    // They take turns, so B is done long before A, though it came later.
    let order = tenants(&proxy.upstream.take_seen());
    assert!((38..=41).contains(&order.rfind('B').unwrap()), "{order}");
}

#[tokio::test]
async fn a_quiet_tenant_does_not_wait_behind_a_noisy_ones_backlog() {
    assert_fair_shares([0..4, 0..4]).await;
}

#[tokio::test]
async fn shares_stay_fair_when_each_tenant_has_its_own_worker() {
    assert_fair_shares([0..1, 1..2]).await;
}

#[tokio::test]
async fn waiters_go_by_priority_then_weight_across_workers() {
    let proxy = Proxy::start(
        "
keys: { tenant: { header: x-tenant } }
limits:
  - name: pool
    concurrency: { limit: 1 }
    queue: { wait: 1m, fair: tenant, weights: { H: 3 }, priority: [{ keys: { tenant: P } }] }",
    )
    .await;
    let workers = proxy.workers().await;
    let occupant = Occupants::enter(&proxy, &workers, &Call::get("/"), 1).await;
    let mut waiters = Pending::default();
    for n in 0..40 {
        waiters.send(workers.nth(n % 3), &from("L"));
        waiters.send(workers.nth(3), &from("H"));
    }
    proxy.until_stat("pool", "waiting", 80).await;
    (0..4).for_each(|n| waiters.send(workers.nth(n), &from("P")));
    proxy.until_stat("pool", "waiting", 84).await;
    occupant.leave().await;
    assert_eq!(with_status(200, &waiters.replies().await), 84);

    let order = tenants(&proxy.upstream.take_seen());
    assert!(order.starts_with("PPPP"), "{order}");
    assert!(
        (29..=31).contains(&order[4..44].matches('H').count()),
        "{order}"
    );
}

#[tokio::test]
async fn a_full_queue_drops_from_its_longest_flow() {
    let proxy = Proxy::start(
        "
keys: { tenant: { header: x-tenant } }
limits: [{ name: pool, concurrency: { limit: 1 }, queue: { wait: 1m, size: 8, fair: tenant } }]",
    )
    .await;
    let workers = proxy.workers().await;
    let occupant = Occupants::enter(&proxy, &workers, &Call::get("/"), 1).await;
    let mut noisy = Pending::spread(&workers, &from("A"), 8);
    proxy.until_stat("pool", "waiting", 8).await;
    assert_eq!(passing(&workers, &from("A"), 4).await, 0);

    let quiet = Pending::spread(&workers, &from("B"), 2);
    assert_eq!(
        [noisy.next().await.status, noisy.next().await.status],
        [503; 2]
    );
    occupant.leave().await;
    assert_eq!(with_status(200, &quiet.replies().await), 2);
    assert_eq!(with_status(200, &noisy.replies().await), 6);
    // Each worker publishes its counts in its own time.
    proxy.until_stat("pool", "queue_admitted", 8).await;
    proxy.until_stat("pool", "queue_full", 6).await;
    let queue = &settled(&proxy, "pool", 15).await["queue"];
    assert_eq!((&queue["full"], &queue["admitted"]), (&6.into(), &8.into()));
}

#[tokio::test]
async fn a_leaky_bucket_never_runs_ahead_of_its_rate() {
    let proxy = Proxy::start(
        "limits: [{ name: pace, leaky_bucket: { rate: 1000/s }, queue: { wait: 1m, size: 2000 } }]",
    )
    .await;
    let workers = proxy.workers().await;
    let began = Instant::now();
    assert_eq!(passing(&workers, &Call::get("/"), 2000).await, 2000);
    let mut times: Vec<_> = proxy.upstream.take_seen().iter().map(|it| it.at).collect();
    times.sort_unstable();
    for (earlier, time) in times.into_iter().enumerate() {
        assert!(
            time - began >= ms(earlier as u64),
            "{earlier} in {:?}",
            time - began
        );
    }
}

#[tokio::test]
async fn a_held_request_keeps_its_whole_body() {
    let proxy =
        Proxy::start("limits: [{ name: pool, concurrency: { limit: 1 }, queue: { wait: 1m } }]")
            .await;
    let workers = proxy.workers().await;
    let occupant = Occupants::enter(&proxy, &workers, &Call::get("/"), 1).await;
    proxy.upstream.take_seen();

    // More than Envoy buffers, so the caller must be made to wait too.
    let body = bytes::Bytes::from("0123456789".repeat(2_000_000));
    let upload = Call::post("/", body.clone());
    let mut waiters = Pending::spread(&workers, &upload, 1);
    waiters.send(&weir_e2e::Connection::http1(proxy.address).await, &upload);
    proxy.until_stat("pool", "waiting", 2).await;
    assert!(proxy.upstream.take_seen().is_empty());
    occupant.leave().await;
    assert_eq!(with_status(200, &waiters.replies().await), 2);
    assert!(
        proxy
            .upstream
            .take_seen()
            .iter()
            .all(|seen| seen.body == body)
    );
}
