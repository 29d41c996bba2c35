//! Callers who come back: spreading a crowd, real clients, and measuring the retries.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::process::Command;
use tokio::time::{Instant, sleep_until};
use weir_e2e::{Call, Proxy, Script, Workers};

use crate::support::{ms, output, python_client, settled, with_status};

/// Sends each call at its time, and returns the statuses. If the machine stalls, the rest of the
/// schedule slips with it, since making up the time would bunch what was told apart.
async fn play(workers: &Workers, mut schedule: Vec<(Instant, Call, bool)>) -> Vec<u16> {
    schedule.sort_by_key(|entry| entry.0);
    let (mut slip, mut statuses) = (Duration::ZERO, Vec::new());
    for (n, (time, call, is_counted)) in schedule.into_iter().enumerate() {
        sleep_until(time + slip).await;
        let status = workers.nth(n).send(&call).await.status;
        statuses.extend(is_counted.then_some(status));
        slip += (time + slip + ms(100)).elapsed();
    }
    statuses
}

/// How many of 1,000 callers who come at once are served by their second attempt.
async fn crowd(workers: &Workers, key: &str, others_per_second: u32) -> usize {
    let call = |path: &str| Call::get(path).header("x-key", key);
    let others = |from: Instant, until: Instant| {
        let count = ((until - from).as_secs_f64() * f64::from(others_per_second)) as u32;
        let time = move |n| from + ms(1000) * n / others_per_second;
        (0..count).map(move |n| (time(n), call(&format!("/other/{n}")), false))
    };
    play(
        workers,
        others(Instant::now(), Instant::now() + ms(2000)).collect(),
    )
    .await;

    let first_attempt = async |n: usize| {
        let call = call(&format!("/crowd/{n}"));
        let reply = workers.nth(n).send(&call).await;
        let wait = || Duration::from_secs(reply.number("retry-after"));
        (reply.status == 429).then(|| (Instant::now() + wait(), call, true))
    };
    let mut retries: Vec<_> = join_all((0..1000).map(first_attempt))
        .await
        .into_iter()
        .flatten()
        .collect();
    let served_at_once = 1000 - retries.len();
    let last = retries.iter().map(|retry| retry.0).max().unwrap();
    retries.extend(others(Instant::now(), last));
    let statuses = play(workers, retries).await;
    served_at_once + statuses.iter().filter(|&&status| status == 200).count()
}

#[tokio::test]
async fn a_crowd_that_waits_as_told_is_served_on_its_second_attempt() {
    let proxy = Proxy::start(
        "
keys: { key: { header: x-key } }
limits: [{ name: rate, per: [key], token_bucket: { rate: 100/s } }]",
    )
    .await;
    let workers = proxy.workers().await;
    let (alone, beside_others) = tokio::join!(crowd(&workers, "a", 0), crowd(&workers, "b", 50));
    println!("served in two attempts: {alone} alone, {beside_others} beside other traffic");
    assert!(alone >= 990 && beside_others >= 990);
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
