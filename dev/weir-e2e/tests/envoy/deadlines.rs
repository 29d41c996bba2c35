//! A request never waits past its own timeout, and waiting shortens it.

use std::time::Instant;

use serde_json::json;
use tokio::time::sleep;
use weir_e2e::{Call, Plan, Proxy, Script};

use crate::support::{Occupants, Pending, ms, settled};

const ENVOY_TIMEOUT: &str = "x-envoy-upstream-rq-timeout-ms";

/// Envoy drops its own timeout header unless the caller is internal.
async fn trusting_loopback(policy: &str) -> Proxy {
    let mut plan = Plan::new(policy).await;
    let loopback = json!({ "address_prefix": "127.0.0.0", "prefix_len": 8 });
    plan.manager()["internal_address_config"] = json!({ "cidr_ranges": [loopback] });
    plan.start().await
}

#[tokio::test]
async fn a_request_that_cannot_make_its_deadline_does_not_wait() {
    let proxy = trusting_loopback(
        "limits: [{ name: pace, leaky_bucket: { rate: 1/h }, queue: { wait: 10h } }]",
    )
    .await;
    let workers = proxy.workers().await;
    assert_eq!(proxy.send(&Call::get("/")).await.status, 200);
    let grpc = Call::grpc("/").header("grpc-timeout", "30M");
    assert_eq!(workers.nth(0).send(&grpc).await.number("grpc-status"), 8);
    let http = Call::get("/").header(ENVOY_TIMEOUT, "1800000");
    assert_eq!(proxy.send(&http).await.status, 429);
    assert_eq!(settled(&proxy, "pace", 3).await["queue"]["queued"], 0);
}

#[tokio::test]
async fn waiting_ends_at_the_deadline_and_comes_off_what_is_passed_on() {
    let proxy = trusting_loopback(
        "limits: [{ name: pool, concurrency: { limit: 1 }, queue: { wait: 1h } }]",
    )
    .await;
    let workers = proxy.workers().await;
    let occupant = Occupants::enter(&proxy, &workers, &Call::get("/"), 1).await;
    proxy.upstream.take_seen();
    let grpc = |timeout| Call::grpc("/grpc").header("grpc-timeout", timeout);
    let http = |millis| Call::get("/http").header(ENVOY_TIMEOUT, millis);

    let began = Instant::now();
    let replies = workers.send_all([grpc("300m"), http("300")]).await;
    assert!(began.elapsed() >= ms(300));
    assert_eq!(
        (replies[0].number("grpc-status"), replies[1].status),
        (14, 503)
    );

    let (began, mut waiters) = (Instant::now(), Pending::default());
    waiters.send(
        workers.nth(1),
        &proxy.upstream.script(grpc("100S"), Script::grpc(0)),
    );
    waiters.send(workers.nth(2), &http("100000"));
    proxy.until_stat("pool", "queued", 4).await;
    sleep(ms(500)).await;
    occupant.leave().await;
    waiters.replies().await;

    let seen = proxy.upstream.take_seen();
    assert_eq!(seen.len(), 2);
    for request in seen {
        let left = match &*request.path {
            "/grpc" => request
                .header("grpc-timeout")
                .and_then(|it| it.strip_suffix('m')),
            _ => request.header("x-envoy-expected-rq-timeout-ms"),
        };
        let taken = ms(100_000 - left.unwrap().parse::<u64>().unwrap());
        assert!(ms(500) <= taken && taken <= began.elapsed(), "{request:?}");
    }
}
