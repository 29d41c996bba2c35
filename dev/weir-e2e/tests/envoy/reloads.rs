//! A new policy applies at once and keeps what was used.

use std::time::Instant;

use weir_e2e::{Call, Proxy, eventually};

use crate::support::{Occupants, Pending, ms, passing, settled, with_status};

#[tokio::test]
async fn a_reload_keeps_usage() {
    let policy = |limit: u32, max_keys: u32| {
        format!(
            "
max_keys: {max_keys}
limits:
  - {{ name: a, match: {{ path: /a }}, per: [ip], sliding_window: {{ limit: {limit}, window: 1h }} }}
  - {{ name: b, match: {{ path: /b }}, per: [ip], token_bucket: {{ rate: 1/h, burst: {limit} }} }}
  - {{ name: c, match: {{ path: /c }}, scope: proxy, fixed_window: {{ limit: {limit}, window: 1000d }} }}"
        )
    };
    let proxy = Proxy::start(&policy(100, 1000)).await;
    let workers = proxy.workers().await;
    let steps = [
        (policy(100, 1000), 100),
        (policy(100, 1000) + "\n# The same, saved again.", 0),
        (policy(50, 1000), 0),
        (policy(200, 1000), 100),
        (policy(100, 1000), 0),
        (policy(210, 1_000_000), 10),
    ];
    for (policy, left) in steps {
        proxy.reload(&policy).await;
        for path in ["/a", "/b", "/c"] {
            let passed = passing(&workers, &Call::get(path), 110).await;
            assert_eq!(passed, left, "{path} under {policy}");
        }
    }
}

#[tokio::test]
async fn a_lower_rate_applies_at_once_and_an_open_stream_frees_its_permit_once() {
    let policy = |rate: u32| {
        format!(
            "
limits:
  - {{ name: rate, match: {{ path: /rate }}, token_bucket: {{ rate: {rate}/s }} }}
  - {{ name: streams, match: {{ path: /stream }}, concurrency: {{ limit: 5 }} }}"
        )
    };
    let proxy = Proxy::start(&policy(1000)).await;
    let workers = proxy.workers().await;
    let (rate, stream) = (Call::get("/rate"), Call::get("/stream"));
    let old = Occupants::enter(&proxy, &workers, &stream, 4).await;
    assert_eq!(passing(&workers, &rate, 4).await, 4);

    proxy.reload(&policy(10)).await;
    let began = Instant::now();
    let passed = passing(&workers, &rate, 500).await as f64;
    assert!(
        passed <= 10.0 + 10.0 * began.elapsed().as_secs_f64(),
        "{passed}"
    );

    let new = Occupants::enter(&proxy, &workers, &stream, 1).await;
    // Longer than a dead VM keeps its permits: the old policy's must still be renewed.
    tokio::time::sleep(ms(6000)).await;
    assert_eq!(passing(&workers, &stream, 4).await, 0);
    old.leave().await;
    proxy.until_stat("streams", "cost", 4).await;
    let newer = Occupants::enter(&proxy, &workers, &stream, 4).await;
    assert_eq!(passing(&workers, &stream, 4).await, 0);
    new.leave().await;
    newer.leave().await;
    assert_eq!(settled(&proxy, "streams", 17).await["budget"]["used"], 0.0);
}

#[tokio::test]
async fn waiters_of_several_policies_share_one_line() {
    let policy = |wait: u32| {
        format!(
            "limits: [{{ name: pool, concurrency: {{ limit: 2 }}, queue: {{ wait: {wait}m }} }}]"
        )
    };
    let proxy = Proxy::start(&policy(1)).await;
    let workers = proxy.workers().await;
    let occupants = Occupants::enter(&proxy, &workers, &Call::get("/"), 2).await;
    let mut generations = Vec::new();
    // The third returns to a policy whose first root is still draining.
    for (count, wait) in [(8, 2), (16, 1), (24, 3), (32, 4)] {
        generations.push(Pending::spread(&workers, &Call::get("/"), 8));
        proxy.until_stat("pool", "waiting", count).await;
        proxy.reload(&policy(wait)).await;
    }
    occupants.leave().await;
    for waiters in generations {
        assert_eq!(with_status(200, &waiters.replies().await), 8);
    }
    assert_eq!(proxy.upstream.take_peak(), 2);
    proxy.until_stat("pool", "admitted", 34).await;
    assert_eq!(settled(&proxy, "pool", 34).await["admitted"], 34);
}

#[tokio::test]
async fn the_filter_rejects_a_bad_policy_and_the_old_one_stays() {
    let proxy =
        Proxy::start("limits: [{ name: a, sliding_window: { limit: 3, window: 1h } }]").await;
    let workers = proxy.workers().await;
    assert_eq!(passing(&workers, &Call::get("/"), 1).await, 1);

    let misspelt = proxy.envoy.read("weir.json").replace("sliding_", "slidng_");
    proxy
        .envoy
        .replace_file(&proxy.envoy.dir().join("weir.json"), &misspelt);
    let rejected = "extension_config_discovery.http_filter.weir.update_rejected";
    eventually("a rejection", async || {
        proxy.envoy.stat(rejected).await == 1
    })
    .await;
    assert!(proxy.envoy.log().contains("slidng_window"));
    assert_eq!(passing(&workers, &Call::get("/"), 8).await, 2);
}
