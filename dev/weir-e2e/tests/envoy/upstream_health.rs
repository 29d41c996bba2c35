//! Limits that follow the upstream: `breaker`, `upstream_backoff` and `adaptive`.

use std::iter::repeat_n;
use std::time::Instant;

use serde_json::json;
use tokio::time::sleep;
use weir_e2e::{Call, Gate, Plan, Proxy, Script, eventually};

use crate::support::{Pending, ms, passing, settled, with_status};

#[tokio::test]
async fn a_breaker_opens_for_every_worker_probes_and_closes() {
    let policy = |open_for| {
        format!("limits: [{{ name: fuse, breaker: {{ window: 1h, open_for: {open_for} }} }}]")
    };
    let proxy = Proxy::start(&policy("1h")).await;
    let (workers, call) = (proxy.workers().await, Call::get("/"));
    assert_eq!(passing(&workers, &call, 10).await, 10);
    let failing = proxy.upstream.script(call.clone(), Script::status(500));
    assert_eq!(
        with_status(500, &workers.send_all(repeat_n(failing, 10)).await),
        10
    );

    assert_eq!(passing(&workers, &call, 8).await, 0);
    assert_eq!(proxy.send(&call).await.status, 503);
    let why = &settled(&proxy, "fuse", 29).await["budget"]["why"];
    assert_eq!(why, "open: 10 of 20 requests failed");
    proxy.until_stat("fuse", "breaker_state", 2).await;

    proxy.reload(&policy("200ms")).await;
    sleep(ms(200)).await;
    for probe in 0..3 {
        assert_eq!(workers.nth(probe).send(&call).await.status, 200);
    }
    proxy.until_stat("fuse", "breaker_state", 0).await;
    assert_eq!(passing(&workers, &call, 40).await, 40);
}

#[tokio::test]
async fn a_breaker_counts_the_upstreams_failures_and_nothing_else() {
    let mut plan = Plan::new(
        "
limits:
  - name: fuse
    per: [path]
    breaker: { min_requests: 2, window: 1h, open_for: 1h }
    overrides:
      - { match: { path: /slow }, breaker: { min_requests: 2, window: 1h, open_for: 1h, slow: 20ms } }
  - { name: shut, match: { path: /refused, method: GET }, concurrency: { limit: 0 } }",
    )
    .await;
    plan.add_route(json!({
        "match": { "path": "/timeout", "headers": [{ "name": "x-script" }] },
        "route": { "cluster": "upstream", "timeout": "0.05s" },
    }));
    let proxy = plan.start().await;
    let workers = proxy.workers().await;
    let never = Script::ok().wait(&Gate::default());
    let cases = [
        ("/reset", Script::ok().reset(), true),
        (
            "/broken",
            Script::ok().data("a").sleep(ms(20)).reset(),
            true,
        ),
        ("/timeout", never.clone(), true),
        ("/slow", Script::ok().sleep(ms(30)), true),
        ("/grpc-internal", Script::grpc(13), true),
        ("/grpc-not-found", Script::grpc(5), false),
        ("/not-found", Script::status(404), false),
        ("/refused", Script::ok(), false),
    ];
    for (path, script, _) in cases.clone() {
        let call = if path.contains("grpc") {
            Call::grpc(path)
        } else {
            Call::get(path)
        };
        workers
            .send_all(repeat_n(proxy.upstream.script(call, script), 2))
            .await;
    }
    proxy.upstream.until_in_flight(0).await;
    let abandoned = Pending::spread(
        &workers,
        &proxy.upstream.script(Call::get("/left"), never),
        2,
    );
    proxy.upstream.until_in_flight(2).await;
    drop(abandoned);
    settled(&proxy, "fuse", 2 * cases.len() + 2).await;

    let outcomes = cases.map(|(path, _, opens)| (path, opens));
    for (path, opens) in outcomes.into_iter().chain([("/left", false)]) {
        let status = proxy.send(&Call::post(path, "")).await.status;
        assert_eq!(status, if opens { 503 } else { 200 }, "{path}");
    }
}

#[tokio::test]
async fn an_upstreams_own_refusal_pauses_that_key_for_as_long_as_it_asked() {
    let proxy = Proxy::start(
        "
limits:
  - { name: pause, except: { path: /held }, per: [path], upstream_backoff: { max: 10m } }
  - { name: hold, match: { path: /held }, upstream_backoff: {}, queue: { wait: 1m } }",
    )
    .await;
    let workers = proxy.workers().await;
    let refusal = |status, name, time| Script::status(status).header(name, time);
    let dated = refusal(503, "retry-after", "Tue, 01 Jan 2030 00:05:00 GMT");
    for (path, script, seconds) in [
        ("/seconds", refusal(429, "retry-after", "200"), 200),
        ("/millis", refusal(429, "retry-after-ms", "100000"), 100),
        (
            "/date",
            dated.header("date", "Tue, 01 Jan 2030 00:00:00 GMT"),
            300,
        ),
        ("/capped", refusal(429, "retry-after", "86400"), 600),
    ] {
        let (call, began) = (Call::get(path), Instant::now());
        assert_eq!(
            proxy
                .exchange(&call, script)
                .await
                .header("x-envoy-ratelimited"),
            None
        );
        let wait = ms(proxy.send(&call).await.number("retry-after-ms"));
        let asked = ms(seconds * 1000);
        assert!(
            wait <= asked && wait + began.elapsed() >= asked,
            "{path}: {wait:?}"
        );
        assert_eq!(passing(&workers, &call, 4).await, 0);
    }
    for script in [
        Script::status(429),
        refusal(429, "retry-after", "soon"),
        refusal(200, "retry-after", "9"),
    ] {
        proxy.exchange(&Call::get("/other"), script).await;
        assert_eq!(passing(&workers, &Call::get("/other"), 4).await, 4);
    }

    let began = Instant::now();
    proxy
        .exchange(&Call::get("/held"), refusal(429, "retry-after", "1"))
        .await;
    proxy.upstream.take_seen();
    assert_eq!(passing(&workers, &Call::get("/held"), 8).await, 8);
    assert!(
        proxy
            .upstream
            .take_seen()
            .iter()
            .all(|seen| seen.at - began >= ms(1000))
    );
}

#[tokio::test]
async fn an_adaptive_limit_falls_while_calls_fail_and_then_recovers() {
    let proxy = Proxy::start("limits: [{ name: auto, adaptive: { min: 4 } }]").await;
    let (workers, call) = (proxy.workers().await, Call::get("/"));
    let budget = async || proxy.report().await["limits"][0]["budget"].clone();
    assert_eq!(passing(&workers, &call, 32).await, 32);

    proxy.upstream.answer(|_| Script::status(504).sleep(ms(20)));
    eventually("the limit to reach its floor", async || {
        workers.send_all(repeat_n(call.clone(), 32)).await;
        budget().await["capacity"] == 4.0
    })
    .await;
    assert_eq!(budget().await["why"], "lowered: requests are failing");
    proxy.until_stat("auto", "current_limit", 4).await;
    proxy.upstream.take_peak();
    workers.send_all(repeat_n(call.clone(), 32)).await;
    assert!(proxy.upstream.take_peak() <= 4);

    proxy.upstream.answer(|_| Script::ok().sleep(ms(20)));
    let serves_all = async || passing(&workers, &call, 32).await == 32;
    eventually("the limit to recover", serves_all).await;
}
