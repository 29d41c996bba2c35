//! The other side of a promise: nobody is refused wrongly, and the refused are told the truth.

use std::time::Duration;

use rustix::process::Signal;
use tokio::time::sleep;
use weir_e2e::{Call, Gate, Proxy, Reply, Script, tools};

use crate::support::{Occupants, Pending, ms, passing, statuses, with_status};

fn costing(cost: u64) -> Script {
    Script::ok().header("x-cost", cost.to_string())
}

#[track_caller]
fn assert_invites_a_quick_retry(reply: &Reply) {
    assert_eq!((reply.status, reply.header("x-should-retry")), (429, None));
    assert!(reply.number("retry-after") <= 3, "{reply:?}");
}

#[tokio::test]
async fn an_override_for_a_path_has_a_budget_of_its_own() {
    let proxy = Proxy::start(
        "
limits:
  - name: api
    token_bucket: { rate: 5/h, burst: 5 }
    overrides:
      - { match: { path: /status }, token_bucket: { rate: 100/s } }
      - { match: { path: /big }, token_bucket: { rate: 100/2s, burst: 100 } }",
    )
    .await;
    let workers = proxy.workers().await;
    assert_eq!(passing(&workers, &Call::get("/big"), 50).await, 50);
    let mut exports = 0;
    for _ in 0..50 {
        assert_eq!(proxy.send(&Call::get("/status")).await.status, 200);
        sleep(ms(20)).await;
        exports += passing(&workers, &Call::get("/export"), 1).await;
    }
    assert_eq!(exports, 5);
}

#[tokio::test]
async fn a_change_of_plan_keeps_what_was_spent() {
    let proxy = Proxy::start(
        "
keys: { plan: { header: x-plan } }
limits:
  - name: api
    token_bucket: { rate: 5/d, burst: 5 }
    overrides: [{ match: { keys: { plan: pro } }, token_bucket: { rate: 50/d, burst: 50 } }]",
    )
    .await;
    let workers = proxy.workers().await;
    for (plan, passed) in [("free", 5), ("pro", 45), ("free", 0)] {
        let call = Call::get("/").header("x-plan", plan);
        assert_eq!(passing(&workers, &call, 60).await, passed, "{plan}");
    }
}

#[tokio::test]
async fn a_guess_does_not_refuse_a_budget_with_room() {
    let proxy = Proxy::start(
        "
costs:
  low: { estimate: 50, response_header: x-cost }
  high: { estimate: 500, response_header: x-cost }
limits:
  - { name: low, match: { path: /low }, cost: low, sliding_window: { limit: 10000, window: 1h } }
  - { name: high, match: { path: /high }, cost: high, token_bucket: { rate: 1/h, burst: 100 } }",
    )
    .await;
    for (limit, cost, left) in [
        ("low", 6000, 4000),
        ("low", 10, 3990),
        ("high", 10, 90),
        ("high", 90, 0),
    ] {
        let reply = proxy
            .exchange(&Call::get(&format!("/{limit}")), costing(cost))
            .await;
        assert_eq!((reply.status, reply.remaining(limit)), (200, Some(left)));
    }
    assert_eq!(proxy.send(&Call::get("/high")).await.status, 429);
}

#[tokio::test]
async fn a_shortage_of_reservations_alone_is_told_as_seconds() {
    let proxy = Proxy::start(
        "
costs: { work: { estimate: 500, response_header: x-cost } }
limits: [{ name: daily, cost: work, scope: proxy, sliding_window: { limit: 10000, window: 1d } }]",
    )
    .await;
    let (workers, gate) = (proxy.workers().await, Gate::default());
    let call = proxy
        .upstream
        .script(Call::get("/"), costing(10).wait(&gate));
    let mut pending = Pending::spread(&workers, &call, 22);
    assert_invites_a_quick_retry(&pending.next().await);
    assert_invites_a_quick_retry(&pending.next().await);
    gate.open();
    assert_eq!(with_status(200, &pending.replies().await), 20);
    assert_eq!(passing(&workers, &call, 2).await, 2);
}

#[tokio::test]
async fn the_sixth_of_six_correct_logins_is_told_seconds() {
    let policy = std::fs::read_to_string(tools::checkout().join("envoy/login.yaml")).unwrap();
    let proxy = Proxy::start(&policy).await;
    let (workers, login) = (proxy.workers().await, Call::post("/login", "password"));
    let five = Occupants::enter(&proxy, &workers, &login, 5).await;
    assert_invites_a_quick_retry(&proxy.send(&login).await);
    five.leave().await;
    assert_eq!(proxy.send(&login).await.status, 200);
}

#[tokio::test]
async fn a_leaky_buckets_second_request_is_admitted_by_a_late_tick() {
    let proxy = Proxy::start("limits: [{ name: pace, leaky_bucket: { rate: 1/s } }]").await;
    let (workers, call) = (proxy.workers().await, Call::get("/"));
    // The second's turn and the end of its wait are microseconds apart, so any tick misses both.
    for _ in 0..3 {
        let mut pair = Pending::default();
        pair.send(workers.nth(0), &call);
        pair.send(workers.nth(0), &call);
        assert_eq!(with_status(200, &pair.replies().await), 2);
        sleep(ms(1050)).await;
    }
}

#[tokio::test]
async fn a_shadows_ambiguous_key_is_no_bad_request() {
    let proxy = Proxy::start(
        "
keys: { user: { query: user } }
limits: [{ name: trial, per: [user], shadow: true, token_bucket: { rate: 1/h, burst: 1 } }]",
    )
    .await;
    assert_eq!(
        statuses(&proxy, [&Call::get("/?user=a&user=b"); 2]).await,
        [200; 2]
    );
}

#[tokio::test]
async fn stopping_envoy_frees_no_permit() {
    let proxy = Proxy::start("limits: [{ name: pool, concurrency: { limit: 2 } }]").await;
    let (workers, call) = (proxy.workers().await, Call::get("/"));
    let two = Occupants::enter(&proxy, &workers, &call, 2).await;
    proxy.envoy.signal(Signal::STOP);
    // These are read as Envoy wakes, perhaps before the holders' next heartbeat.
    let early = Pending::spread(&workers, &call, 8);
    sleep(Duration::from_secs(6)).await;
    proxy.envoy.signal(Signal::CONT);

    assert_eq!(with_status(503, &early.replies().await), 8);
    assert_eq!(passing(&workers, &call, 8).await, 0);
    two.leave().await;
    assert_eq!(proxy.upstream.take_peak(), 2);
}
