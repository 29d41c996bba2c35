//! Neither a flood of keys nor reloads grow Envoy, and a flood frees no limited caller.

use std::ops::Range;

use serde_json::json;
use weir_e2e::{Call, Plan, Proxy, Workers};

use crate::support::{passing, settled, with_status};

async fn answering_directly(policy: &str) -> Proxy {
    let mut plan = Plan::new(policy).await;
    plan.add_route(json!({ "match": { "prefix": "/" }, "direct_response": { "status": 200 } }));
    plan.start().await
}

async fn flood(workers: &Workers, users: Range<usize>) {
    for first in users.step_by(100) {
        let from = |user: usize| Call::get("/").header("x-user", user.to_string());
        let replies = workers.send_all((first..first + 100).map(from)).await;
        assert_eq!(with_status(200, &replies), 100);
    }
}

#[tokio::test]
async fn a_flood_of_new_keys_does_not_free_a_limited_caller() {
    let proxy = answering_directly(
        "
max_keys: 200
keys: { user: { header: x-user } }
limits: [{ name: user, per: [user], sliding_window: { limit: 3, window: 1h } }]",
    )
    .await;
    let workers = proxy.workers().await;
    let limited = Call::get("/").header("x-user", "limited");
    assert_eq!(passing(&workers, &limited, 4).await, 3);
    flood(&workers, 0..2000).await;
    assert_eq!(passing(&workers, &limited, 4).await, 0);

    let evictions = settled(&proxy, "user", 2008).await["evictions"]
        .as_u64()
        .unwrap();
    assert!((1000..=1801).contains(&evictions), "{evictions}");
    proxy.until_stat("user", "evictions", evictions).await;
}

#[tokio::test]
async fn memory_levels_off_under_ever_new_keys() {
    // Sixteen budgets a request: if none were dropped, the last flood would keep 128,000.
    let limits = (0..8).flat_map(|n| {
        [
            format!("{{ name: a{n}, per: [user], fixed_window: {{ limit: 9, window: 100ms }} }}"),
            format!("{{ name: b{n}, per: [user], token_bucket: {{ rate: 1/h, burst: 9 }} }}"),
        ]
    });
    let limits = limits.collect::<Vec<_>>().join(", ");
    let policy =
        format!("max_keys: 64\nkeys: {{ user: {{ header: x-user }} }}\nlimits: [{limits}]");
    let proxy = answering_directly(&policy).await;
    let workers = proxy.workers().await;
    // A worker's rows for its report are all there only once it has read the others'.
    for users in [0..2000, 2000..4000] {
        flood(&workers, users.clone()).await;
        settled(&proxy, "a0", users.end).await;
    }
    let before = proxy.envoy.heap_bytes().await;
    flood(&workers, 4000..12_000).await;
    let grown = proxy.envoy.heap_bytes().await.saturating_sub(before);
    println!("the heap grew by {grown} bytes");
    assert!(grown < 1 << 20);
}

#[tokio::test]
async fn reloads_leave_nothing_behind_and_stats_go_on() {
    // Each has over a dozen stats in every VM, and Envoy never forgets a definition.
    let policy = |burst: usize| {
        let limit = |n| {
            format!(
                "{{ name: l{n}, match: {{ path: /{n} }}, token_bucket: {{ rate: 9/s, burst: {burst} }} }}"
            )
        };
        format!(
            "limits: [{}]",
            Vec::from_iter((0..200).map(limit)).join(", ")
        )
    };
    let proxy = answering_directly(&policy(1)).await;
    proxy.reload(&policy(2)).await;
    let before = proxy.envoy.heap_bytes().await;
    for burst in 3..33 {
        proxy.reload(&policy(burst)).await;
    }
    let grown = proxy.envoy.heap_bytes().await.saturating_sub(before);
    println!("the heap grew by {grown} bytes");
    assert!(grown < 4 << 20);

    assert_eq!(
        passing(&proxy.workers().await, &Call::get("/7"), 4).await,
        4
    );
    proxy.until_stat("l7", "admitted", 4).await;
}
