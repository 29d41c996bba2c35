//! Ordinary events that kill or stall a careless Wasm filter.

use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;
use weir_e2e::{Call, Plan, Proxy, Script, patiently};

use crate::support::{Occupants, Pending, ms, passing, settled, with_status};

const WAITERS: usize = 5000;

async fn with_long_queue(wait: &str) -> Proxy {
    let queue = format!("{{ wait: {wait}, size: {WAITERS} }}");
    let policy = format!("limits: [{{ name: pool, concurrency: {{ limit: 1 }}, queue: {queue} }}]");
    let mut plan = Plan::new(&policy).await;
    plan.manager()["http2_protocol_options"] = json!({ "max_concurrent_streams": 2 * WAITERS });
    plan.start().await
}

#[tokio::test]
async fn thousands_of_waiters_time_out_together_on_one_worker() {
    let proxy = with_long_queue("2s").await;
    let (workers, call) = (proxy.workers().await, Call::get("/"));
    let occupant = Occupants::enter(&proxy, &workers, &call, 1).await;
    let mut waiters = Pending::default();
    (0..WAITERS).for_each(|_| waiters.send(workers.nth(1), &call));
    proxy.until_stat("pool", "queued", WAITERS as u64).await;
    // They arrived one by one. When Envoy wakes, all are overdue in the same tick.
    proxy.envoy.signal(Signal::STOP);
    sleep(ms(2000)).await;
    proxy.envoy.signal(Signal::CONT);

    let replies = waiters.replies().await;
    assert_eq!(with_status(503, &replies), WAITERS);
    assert!(replies.iter().all(|it| it.header("retry-after").is_some()));
    occupant.leave().await;
    proxy.until_stat("pool", "refused", WAITERS as u64).await;
    assert_eq!(
        settled(&proxy, "pool", WAITERS + 1).await["refused"],
        WAITERS
    );
    assert_eq!(workers.nth(1).send(&call).await.status, 200);
}

#[tokio::test]
async fn thousands_of_waiters_hang_up_together_on_one_worker() {
    let proxy = with_long_queue("1m").await;
    let (workers, call) = (proxy.workers().await, Call::get("/"));
    let occupant = Occupants::enter(&proxy, &workers, &call, 1).await;
    let mut waiters = Pending::default();
    (0..WAITERS).for_each(|_| waiters.send(workers.nth(1), &call));
    proxy.until_stat("pool", "waiting", WAITERS as u64).await;
    drop(waiters);
    proxy.until_stat("pool", "waiting", 0).await;

    occupant.leave().await;
    assert_eq!(settled(&proxy, "pool", WAITERS + 1).await["admitted"], 1);
    assert_eq!(passing(&proxy.workers().await, &call, 8).await, 8);
}

#[tokio::test]
async fn malformed_and_unfinished_requests_leave_nothing_behind() {
    let mut plan = Plan::new(
        "
keys: { user: { header: x-user } }
costs: { tokens: { response_json: [tokens] } }
limits:
  - { name: pool, per: [host, path, ip, route, user], concurrency: { limit: 9 }, queue: {} }
  - { name: tokens, cost: tokens, token_bucket: { rate: 1000/s } }",
    )
    .await;
    plan.launch.workers = 1;
    plan.manager()["proxy_100_continue"] = true.into();
    let proxy = plan.start().await;
    let requests: [&[u8]; 11] = [
        b"\x16\x03\x01 not HTTP\r\n\r\n",
        b"GET / HTTP/1.1\r\nhost: a\r\nunfinished",
        b"GET / HTTP/1.1\r\n\r\n",
        b"GET / HTTP/1.0\r\n\r\n",
        b"GET /\xff\xfe HTTP/1.1\r\nhost: a\r\n\r\n",
        b"GET / HTTP/1.1\r\nhost: a\r\n\xff: 1\r\n\r\n",
        b"OPTIONS * HTTP/1.1\r\nhost: a\r\n\r\n",
        b"CONNECT a:1 HTTP/1.1\r\nhost: a:1\r\n\r\n",
        b"POST / HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 1\r\n\r\na",
        b"POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n0\r\nx: \xff\r\n\r\n",
        b"POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\nrubbish\r\n",
    ];
    for request in requests {
        let mut socket = TcpStream::connect(proxy.address).await.unwrap();
        socket.write_all(request).await.unwrap();
        if request.ends_with(b"unfinished") {
            socket.shutdown().await.unwrap();
        }
        let _ = patiently("a reply or a close", socket.read(&mut [0; 64])).await;
    }

    let odd = Script::json("\u{0}{")
        .header("retry-after", b"\xff")
        .header("ratelimit", b"\xfe");
    let call = Call::get("/")
        .header("grpc-timeout", b"\xff")
        .header("amz-sdk-request", b"attempt=\xff");
    assert_eq!(proxy.exchange(&call, odd).await.status, 200);
    proxy.until_stat("tokens", "in_flight", 0).await;
}

#[tokio::test]
async fn an_internal_redirect_gives_back_both_its_permits() {
    let mut plan = Plan::new("limits: [{ name: pool, concurrency: { limit: 1 } }]").await;
    plan.add_route(json!({
        "match": { "path": "/moved" },
        "route": { "cluster": "upstream", "internal_redirect_policy": {} },
    }));
    let proxy = plan.start().await;
    let redirect = Script::status(302).header("location", "http://weir.test/here");
    proxy.upstream.answer(move |seen| match &*seen.path {
        "/moved" => redirect.clone(),
        _ => Script::json("{}"),
    });
    assert_eq!(proxy.send(&Call::get("/moved")).await.text(), "{}");
    assert_eq!(settled(&proxy, "pool", 2).await["budget"]["used"], 0.0);
}

#[tokio::test]
async fn a_waiter_that_closes_its_socket_or_that_envoy_times_out_leaves_the_line() {
    let mut plan =
        Plan::new("limits: [{ name: pool, concurrency: { limit: 1 }, queue: { wait: 1h } }]").await;
    plan.add_route(json!({
        "match": { "path": "/impatient" },
        "route": { "cluster": "upstream", "idle_timeout": "0.1s" },
    }));
    let proxy = plan.start().await;
    let workers = proxy.workers().await;
    let occupant = Occupants::enter(&proxy, &workers, &Call::get("/"), 1).await;
    let mut socket = TcpStream::connect(proxy.address).await.unwrap();
    socket
        .write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n")
        .await
        .unwrap();
    proxy.until_stat("pool", "waiting", 1).await;
    drop(socket);
    assert_eq!(proxy.send(&Call::get("/impatient")).await.status, 504);
    proxy.until_stat("pool", "queued", 2).await;
    proxy.until_stat("pool", "waiting", 0).await;
    occupant.leave().await;
    assert_eq!(settled(&proxy, "pool", 3).await["admitted"], 1);
}

#[tokio::test]
async fn envoy_shuts_down_cleanly_with_requests_running_and_waiting() {
    let mut proxy = with_long_queue("1m").await;
    let (workers, call) = (proxy.workers().await, Call::get("/"));
    let _occupant = Occupants::enter(&proxy, &workers, &call, 1).await;
    let _waiters = Pending::spread(&workers, &call, 400);
    proxy.until_stat("pool", "waiting", 400).await;
    proxy.envoy.signal(Signal::TERM);
    assert!(proxy.envoy.exit_status().await.success());
}
