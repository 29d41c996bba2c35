//! Reserving on entry, and settling from the reply.

use std::iter::repeat_n;
use std::time::Instant;

use serde_json::Value;
use tokio::process::Command;
use weir_e2e::{Call, Connection, Gate, Plan, Proxy, Script, tools};

use crate::support::{Pending, ms, named, output, passing, settled, with_status};

#[tokio::test]
async fn a_heavy_account_is_held_to_its_budget_and_top_shows_why() {
    let proxy = Proxy::start(
        "
keys: { account: { header: x-account, show: true } }
costs: { shards: { response_header: x-shards } }
limits: [{ name: shards, per: [account], cost: shards, sliding_window: { limit: 640, window: 1h } }]",
    )
    .await;
    let workers = proxy.workers().await;
    for (account, shards, served) in [("light", "1", 100), ("heavy", "64", 10)] {
        let query = Call::get("/").header("x-account", account);
        let query = proxy
            .upstream
            .script(query, Script::ok().header("x-shards", shards));
        let mut replies = vec![proxy.send(&query).await];
        // Having learned the cost, it also holds back queries that come all at once.
        replies.extend(workers.send_all(repeat_n(query, 99)).await);
        assert_eq!(with_status(200, &replies), served, "{account}");
    }

    settled(&proxy, "shards", 200).await;
    let mut top = Command::new(tools::weir());
    top.args([
        "top",
        "--json",
        "--report",
        &proxy.report_address.to_string(),
    ]);
    let report: Value = serde_json::from_str(&output(&mut top).await).unwrap();
    let cost = |caller| &named(&report["limits"][0]["callers"], "caller", caller)["cost"];
    assert_eq!(cost("account:light")["mean"], 1.0);
    assert_eq!(cost("account:heavy")["mean"], 64.0);
    assert_eq!(cost("account:heavy")["total"], 640.0);
}

#[tokio::test]
async fn slow_requests_reserve_their_estimate_and_give_back_the_rest() {
    let proxy = Proxy::start(
        "
costs: { work: { estimate: 100, response_header: x-cost } }
limits: [{ name: work, cost: work, sliding_window: { limit: 1000, window: 1h } }]",
    )
    .await;
    let (workers, gate) = (proxy.workers().await, Gate::default());
    let slow = Script::ok().wait(&gate).header("x-cost", "40");
    let mut pending = Pending::spread(&workers, &proxy.upstream.script(Call::get("/"), slow), 50);
    for _ in 0..40 {
        assert_eq!(pending.next().await.status, 429);
    }
    proxy.upstream.until_in_flight(10).await;
    gate.open();
    assert_eq!(with_status(200, &pending.replies().await), 10);
    assert_eq!(settled(&proxy, "work", 50).await["budget"]["used"], 400.0);
}

#[tokio::test]
async fn a_bucket_in_debt_refuses_until_it_is_repaid() {
    let proxy = Proxy::start(
        "
costs: { work: { learn: false, response_header: x-cost } }
limits: [{ name: work, cost: work, token_bucket: { rate: 50/s, burst: 100 } }]",
    )
    .await;
    let (call, began) = (Call::get("/"), Instant::now());
    let dear = proxy
        .exchange(&call, Script::ok().header("x-cost", "250"))
        .await;
    assert_eq!((dear.status, dear.remaining("work")), (200, Some(0)));

    let refusal = proxy.send(&call).await;
    assert_eq!((refusal.status, refusal.remaining("work")), (429, Some(0)));
    let wait = ms(refusal.number("retry-after-ms"));
    assert!(
        began.elapsed() + wait >= ms(3000) && wait <= ms(3020),
        "{wait:?}"
    );
    tokio::time::sleep(wait).await;
    assert_eq!(proxy.send(&call).await.status, 200);
}

#[tokio::test]
async fn every_source_of_a_cost_is_charged() {
    let policy = "
costs:
  field: { estimate: 7, learn: false, response_header: x-cost }
  bytes: { response_bytes: true }
  time: { estimate: 50, duration: true }
  stated: { estimate: 5, request_header: x-size }
  trusted: { estimate: 5, request_header: x-size, trusted: true }
limits:
  - { name: field, match: { path: /field }, cost: field, sliding_window: &w { limit: 1e9, window: 1h } }
  - { name: bytes, match: { path: /bytes }, cost: bytes, sliding_window: *w }
  - { name: time, match: { path: /time }, cost: time, sliding_window: *w }
  - { name: stated, match: { path: /stated }, cost: stated, sliding_window: *w }
  - { name: trusted, match: { path: /stated }, cost: trusted, sliding_window: *w }";
    let plan = Plan::with(policy, |options| options.upstream_http2 = true).await;
    let proxy = plan.start().await;
    let connection = Connection::http2(proxy.address).await;
    let send = async |call, script| connection.send(&proxy.upstream.script(call, script)).await;
    let used = async |limit, requests| {
        let report = settled(&proxy, limit, requests).await;
        report["budget"]["used"].as_f64().unwrap()
    };

    send(Call::get("/field"), Script::ok().header("x-cost", "2.75")).await;
    send(
        Call::grpc("/field"),
        Script::grpc(0).trailer("x-cost", "100"),
    )
    .await;
    assert_eq!(used("field", 2).await, 102.75);
    for unusable in [&b"-5"[..], b"many", b"", b"NaN", b"\xff"] {
        send(Call::get("/field"), Script::ok().header("x-cost", unusable)).await;
    }
    assert_eq!(used("field", 7).await, 102.75 + 5.0 * 7.0);
    proxy.until_stat("field", "cost_missing", 5).await;

    let body = Script::ok().data(vec![0; 300_000]).data("tail");
    send(Call::get("/bytes"), body).await;
    assert_eq!(used("bytes", 1).await, 300_004.0);

    let began = Instant::now();
    send(
        Call::get("/time"),
        Script::ok().data("a").sleep(ms(200)).data("b"),
    )
    .await;
    let seconds = used("time", 1).await;
    assert!(
        (0.2..began.elapsed().as_secs_f64()).contains(&seconds),
        "{seconds}"
    );

    for size in ["2", "30"] {
        send(Call::get("/stated").header("x-size", size), Script::ok()).await;
    }
    assert_eq!(
        (used("stated", 2).await, used("trusted", 2).await),
        (35.0, 32.0)
    );
}

#[tokio::test]
async fn replies_that_do_not_count_are_refunded_but_a_hang_up_is_not() {
    let proxy = Proxy::start(
        "limits: [{ name: failures, count: { status: 401 }, sliding_window: { limit: 3, window: 1h } }]",
    )
    .await;
    let call = Call::get("/");
    for (status, left) in [(200, 3), (401, 2), (500, 2), (401, 1), (200, 1)] {
        let reply = proxy.exchange(&call, Script::status(status)).await;
        assert_eq!(
            (reply.status, reply.remaining("failures")),
            (status, Some(left))
        );
    }

    let workers = proxy.workers().await;
    let unanswered = proxy
        .upstream
        .script(call.clone(), Script::ok().wait(&Gate::default()));
    let pending = Pending::spread(&workers, &unanswered, 1);
    proxy.upstream.until_in_flight(1).await;
    drop(pending);
    settled(&proxy, "failures", 6).await;
    assert_eq!(passing(&workers, &call, 4).await, 0);
}

#[tokio::test]
async fn a_stream_that_repeats_its_input_as_zero_is_charged_in_full() {
    let proxy = Proxy::start(
        "
costs:
  tokens: { response_json: [{ any: [usage.input, message.usage.input] }, usage.output] }
limits: [{ name: tokens, cost: tokens, sliding_window: { limit: 1e6, window: 1h } }]",
    )
    .await;
    let stream = Script::ok()
        .header("content-type", "text/event-stream")
        .data("data: {\"message\":{\"usage\":{\"input\":9000}}}\n\n")
        .data("data: {\"usage\":{\"input\":0,\"output\":20}}\n\n");
    proxy.exchange(&Call::get("/"), stream).await;
    assert_eq!(settled(&proxy, "tokens", 1).await["budget"]["used"], 9020.0);
}
