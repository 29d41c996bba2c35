//! Who waits, for how long, and in what order.

use std::ops::Range;
use std::time::Instant;

use tokio::time::interval;
use weir_e2e::{Call, Proxy, Seen, Workers};

use crate::support::{Occupants, Pending, ms, passing, settled, with_status};

fn from(tenant: &str) -> Call {
    Call::get("/").header("x-tenant", tenant)
}

fn tenants(seen: &[Seen]) -> String {
    seen.iter().filter_map(|it| it.header("x-tenant")).collect()
}

/// For `seconds`, A offers 1,000 a second and B `b_rate`, each over its own workers.
async fn offer(
    workers: &Workers,
    lanes: &[Range<usize>; 2],
    b_rate: usize,
    seconds: usize,
) -> Pending {
    let (mut pending, mut ticks) = (Pending::default(), interval(ms(50)));
    for tick in 0..seconds * 20 {
        ticks.tick().await;
        for (tenant, rate, lane) in [("A", 1000, &lanes[0]), ("B", b_rate, &lanes[1])] {
            for n in 0..rate / 20 {
                pending.send(
                    workers.nth(lane.start + (tick + n) % lane.len()),
                    &from(tenant),
                );
            }
        }
    }
    pending
}

async fn assert_fair_shares(lanes: [Range<usize>; 2]) {
    let proxy = Proxy::start(
        "
keys: { tenant: { header: x-tenant } }
limits: [{ name: rate, token_bucket: { rate: 100/s }, queue: { wait: 3s, size: 100, fair: tenant } }]",
    )
    .await;
    let workers = proxy.workers().await;
    let began = Instant::now();
    assert_eq!(passing(&workers, &from("-"), 100).await, 100);
    let together = offer(&workers, &lanes, 20, 4).await;
    let alone = offer(&workers, &lanes, 0, 2).await;
    together.replies().await;
    alone.replies().await;

    let order = tenants(&proxy.upstream.take_seen());
    let [a, b] = ["A", "B"].map(|tenant| order.matches(tenant).count() as f64);
    // 80 a second beside B, 100 a second alone, and then the queue that it leaves behind.
    let (a_share, b_share) = (80.0 * 4.0 + 100.0 * 2.0 + 100.0, 20.0 * 4.0);
    println!("A got {a} of {a_share}, and B {b} of {b_share}");
    assert!(a >= 0.95 * a_share && b >= 0.95 * b_share);
    assert!(a + b <= 100.0 * began.elapsed().as_secs_f64());
}

#[tokio::test]
async fn a_quiet_tenant_gets_all_it_asks_and_a_noisy_one_the_rest() {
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
