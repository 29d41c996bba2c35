//! Callers who come back: spreading a crowd, real clients, and measuring the retries.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::process::Command;
use weir_e2e::{Call, Proxy, Script};

use crate::support::{ms, output, python_client, settled, with_status};

/// That such callers are then served is tested in the core, in virtual time.
#[tokio::test]
async fn callers_refused_together_are_told_times_that_the_rate_can_serve() {
    let proxy =
        Proxy::start("limits: [{ name: rate, token_bucket: { rate: 30/m, burst: 1 } }]").await;
    let (workers, began) = (proxy.workers().await, Instant::now());
    let send = async |n: usize| workers.nth(n).send(&Call::get(&format!("/{n}"))).await;
    let replies = join_all((0..12).map(send)).await;
    let took = began.elapsed();

    let refused = replies.iter().filter(|reply| reply.status == 429);
    let mut waits: Vec<Duration> = refused.map(|it| ms(it.number("retry-after-ms"))).collect();
    waits.sort_unstable();
    assert!(waits.len() as u64 >= 11u64.saturating_sub(took.as_secs() / 2));
    // One token comes every 2 s, and no two callers are sent to the same one.
    for (earlier, wait) in (0..).zip(&waits) {
        assert!(*wait + took >= ms(2000) * earlier, "{earlier}: {waits:?}");
        assert!(
            *wait <= ms(2000) * (earlier + 2) + took,
            "{earlier}: {waits:?}"
        );
    }
}

#[tokio::test]
async fn real_clients_succeed_on_their_first_retry() {
    let clients = ["curl", "urllib3", "openai", "grpc"];
    let limits = clients.map(|name| {
        format!("{{ name: {name}, match: {{ prefix: /{name} }}, token_bucket: {{ rate: 1/4s, burst: 1 }} }}")
    });
    let proxy = Proxy::start(&format!("limits: [{}]", limits.join(", "))).await;
    proxy
        .upstream
        .answer(|seen| match seen.path.starts_with("/grpc") {
            true => Script::grpc(0),
            false => Script::json(r#"{"id":"reply","choices":[]}"#),
        });

    let url = format!("http://{}/curl", proxy.address);
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--fail", "--retry", "3", &url, &url]);
    let python =
        ["urllib3", "openai", "grpc"].map(|name| python_client(&format!("with_{name}.py"), &proxy));
    let mut commands: Vec<_> = python.into_iter().chain([curl]).collect();
    join_all(commands.iter_mut().map(output)).await;

    for name in clients {
        let report = settled(&proxy, name, 3).await;
        assert_eq!(
            (&report["admitted"], &report["refused"]),
            (&2.into(), &1.into()),
            "{name}"
        );
        assert_eq!(report["amplification"]["total"], 1.5, "{name}");
        assert_eq!(report["retries"]["early"], 0, "{name}");
    }
}

#[tokio::test]
async fn amplification_is_exact_for_marked_callers_and_close_for_the_rest() {
    let proxy = Proxy::start(
        "
limits:
  - { name: marked, match: { prefix: /marked }, sliding_window: { limit: 100, window: 1h } }
  - { name: unmarked, match: { prefix: /unmarked }, sliding_window: { limit: 100, window: 1h } }",
    )
    .await;
    let workers = proxy.workers().await;
    let mark = |call: Call, caller: usize, retries: usize| match (caller % 4, retries) {
        (0, _) => call.header("x-stainless-retry-count", retries.to_string()),
        (1, _) => call.header("amz-sdk-request", format!("attempt={}; max=3", retries + 1)),
        (2, _) => call.header("x-envoy-attempt-count", (retries + 1).to_string()),
        (_, 0) => call,
        (_, _) => call.header("grpc-previous-rpc-attempts", retries.to_string()),
    };
    for limit in ["marked", "unmarked"] {
        let mut callers: Vec<usize> = (0..400).collect();
        for retries in 0..3 {
            let attempt = |&caller: &usize| match Call::get(&format!("/{limit}/{caller}")) {
                call if limit == "marked" => mark(call, caller, retries),
                call => call,
            };
            let replies = workers.send_all(callers.iter().map(attempt)).await;
            assert_eq!(with_status(429, &replies), 300);
            let mut statuses = replies.iter().map(|reply| reply.status);
            callers.retain(|_| statuses.next() == Some(429));
            // A retry goes to another worker than the attempt before it.
            callers.rotate_left(1);
        }
    }

    let marked = settled(&proxy, "marked", 1000).await;
    assert_eq!(marked["amplification"]["marked"], 2.5);
    assert_eq!(marked["retries"]["estimated"], 0);
    assert_eq!(marked["retries"]["early"], 600);
    let unmarked = settled(&proxy, "unmarked", 1000).await;
    assert_eq!(unmarked["amplification"]["marked"], 1.0);
    let estimate = unmarked["amplification"]["total"].as_f64().unwrap();
    println!("amplification of 2.5 estimated as {estimate}");
    assert!((estimate / 2.5 - 1.0).abs() <= 0.15);
}
