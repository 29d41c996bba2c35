//! Limits that follow the upstream: `breaker`, `upstream_backoff` and `adaptive`.

use std::iter::repeat_n;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;
use weir_e2e::{Call, Connection, Gate, Plan, Proxy, Script, eventually, patiently};

use crate::support::{Occupants, Pending, ms, passing, settled, with_status};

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

/// So many calls, at this rate a second, which the upstream answers after these milliseconds in turn.
type Phase = (usize, u32, &'static [u64]);

#[tokio::test]
async fn an_adaptive_limit_refuses_nothing_while_the_upstream_only_sleeps() {
    let proxy = Proxy::start("limits: [{ name: auto, per: [path], adaptive: {} }]").await;
    let workers = proxy.workers().await;
    let cases: [(&str, &[Phase]); 4] = [
        ("/long", &[(25, 50, &[0]), (75, 10, &[5000])]),
        ("/second", &[(25, 50, &[0]), (100, 10, &[1000])]),
        ("/mixed", &[(400, 40, &[10, 10, 500, 10, 10])]),
        ("/step", &[(300, 60, &[400]), (300, 60, &[800])]),
    ];
    join_all(cases.map(async |(path, phases)| {
        let mut pending = Pending::default();
        for &(calls, per_second, millis) in phases {
            let mut pace = tokio::time::interval(Duration::from_secs(1) / per_second);
            for (n, &millis) in millis.iter().cycle().take(calls).enumerate() {
                pace.tick().await;
                let script = Script::ok().sleep(ms(millis));
                pending.send(
                    workers.nth(n),
                    &proxy.upstream.script(Call::get(path), script),
                );
            }
        }
        let replies = pending.replies().await;
        assert_eq!(with_status(200, &replies), replies.len(), "{path}");
    }))
    .await;
}

/// Sends the start of a request and, after a pause, the rest if there is any. That must be served.
async fn upload(proxy: &Proxy, path: &str, start: &str, rest: Option<&str>) {
    let mut socket = TcpStream::connect(proxy.address).await.unwrap();
    let head = format!("POST {path} HTTP/1.1\r\nhost: weir.test\r\n{start}");
    socket.write_all(head.as_bytes()).await.unwrap();
    sleep(ms(1400)).await;
    if let Some(rest) = rest {
        socket.write_all(rest.as_bytes()).await.unwrap();
        let mut status = [0; 12];
        patiently("a reply", socket.read_exact(&mut status))
            .await
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 200", "{path}");
    }
}

#[tokio::test]
async fn a_callers_slow_upload_is_not_the_upstreams_slowness() {
    const SIZED: &str = "content-length: 2\r\n\r\na";
    const CHUNKED: &str = "transfer-encoding: chunked\r\n\r\n1\r\na\r\n";
    let proxy = Proxy::start(
        "
limits:
  - { name: fuse, per: [path], breaker: { min_requests: 5, slow: 1s, window: 1h, open_for: 1h } }
  - { name: pace, match: { prefix: /held }, per: [path], leaky_bucket: { rate: 20/s }, queue: { wait: 1m } }",
    )
    .await;
    proxy
        .upstream
        .answer(|seen| match seen.path.ends_with("slow") {
            true => Script::ok().sleep(ms(1100)),
            false => Script::ok(),
        });
    let cases = [
        ("/sized", SIZED, Some("b"), 200),
        ("/chunked", CHUNKED, Some("0\r\n\r\n"), 200),
        ("/left", SIZED, None, 200),
        ("/held/quick", SIZED, Some("b"), 200),
        ("/slow", SIZED, Some("b"), 503),
        ("/held/slow", "content-length: 1\r\n\r\na", Some(""), 503),
    ];
    let uploads = cases.iter().flat_map(|case| repeat_n(case, 5));
    join_all(uploads.map(|&(path, start, rest, _)| upload(&proxy, path, start, rest))).await;
    settled(&proxy, "fuse", 5 * cases.len()).await;
    for (path, .., status) in cases {
        assert_eq!(proxy.send(&Call::get(path)).await.status, status, "{path}");
    }
}

#[tokio::test]
async fn a_pause_of_envoy_is_not_the_upstreams_slowness() {
    let policy = "limits: [{ name: fuse, breaker: { min_requests: 4, slow: 1s, open_for: 1h } }]";
    let proxy = Proxy::start(policy).await;
    let (workers, call) = (proxy.workers().await, Call::get("/"));
    let occupants = Occupants::enter(&proxy, &workers, &call, 8).await;
    proxy.envoy.signal(Signal::STOP);
    let resume = async {
        sleep(ms(2000)).await;
        proxy.envoy.signal(Signal::CONT);
    };
    tokio::join!(occupants.leave(), resume);
    assert_eq!(passing(&workers, &call, 8).await, 8);
}

#[tokio::test]
async fn a_caller_that_provokes_failures_is_stopped_alone() {
    let proxy = Proxy::start(
        "
limits:
  - { name: fuse, match: { prefix: /breaker }, per: [path], breaker: {} }
  - { name: auto, match: { prefix: /adaptive }, per: [path], adaptive: {} }",
    )
    .await;
    let cases = [
        ("/breaker/address", 3, "Bearer a"),
        ("/breaker/credential", 2, "Bearer b"),
        ("/adaptive/address", 3, "Bearer a"),
        ("/adaptive/credential", 2, "Bearer b"),
    ];
    join_all(cases.map(async |(path, other_host, other_token)| {
        let connect = |host| Connection::http1_from([127, 0, 0, host].into(), proxy.address);
        let (culprit, other) = (connect(2).await, connect(other_host).await);
        let call = |token| Call::get(path).header("authorization", token);
        let failing = proxy.upstream.script(call("Bearer a"), Script::status(500));
        let mut stopped = 0;
        for _ in 0..40 {
            assert_eq!(other.send(&call(other_token)).await.status, 200, "{path}");
            for _ in 0..2 {
                stopped += usize::from(culprit.send(&failing).await.status == 503);
            }
            sleep(ms(50)).await;
        }
        assert!(stopped >= 30, "{path}: {stopped}");
    }))
    .await;
}
