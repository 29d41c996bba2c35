//! Request bodies that are held for their keys.

use std::net::SocketAddr;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use weir_e2e::{Call, Connection, Gate, Plan, Proxy, Script, patiently};

const POLICY: &str = "
max_body: 3MiB
body_timeout: 4s
keys:
  user: { json: username, form: username, lowercase: true, show: true }
limits:
  - { name: login, match: { path: /login }, per: [user], sliding_window: { limit: 2, window: 1h } }
  - { name: one, match: { path: /one }, per: [user], concurrency: { limit: 1 }, queue: { wait: 1m } }
  - { name: watch, match: { path: /watch }, per: [user], shadow: true, sliding_window: { limit: 1, window: 1h } }
  - { name: closed, match: { path: /closed }, sliding_window: { limit: 0, window: 1h } }
";

/// The name comes last, so that all of it must be read.
fn post(path: &str, user: &str, padding: usize) -> (Call, String) {
    let numbers: String = (0..padding / 8).map(|n| format!("{n:07} ")).collect();
    let body = format!(r#"{{"padding":"{numbers}","username":"{user}"}}"#);
    let call = Call::post(path, body.clone()).header("content-type", "application/json");
    (call, body)
}

/// Sends everything before it reads anything, as simple clients do.
async fn raw(to: SocketAddr, head: &str, body: &[u8]) -> u16 {
    let mut stream = TcpStream::connect(to).await.unwrap();
    let head = format!("{}\r\nhost: a\r\n\r\n", head.replace('\n', "\r\n"));
    stream.write_all(head.as_bytes()).await.unwrap();
    stream.write_all(body).await.unwrap();
    let mut line = [0; 12];
    patiently("a reply", stream.read_exact(&mut line))
        .await
        .unwrap();
    str::from_utf8(&line[9..]).unwrap().parse().unwrap()
}

fn chunked(body: &str, trailers: &str) -> Vec<u8> {
    let chunk = |it: &[u8]| [format!("{:x}\r\n", it.len()).as_bytes(), it, b"\r\n"].concat();
    let chunks = body.as_bytes().chunks(50_000).flat_map(chunk);
    chunks
        .chain(format!("0\r\n{trailers}\r\n").into_bytes())
        .collect()
}

const CHUNKED: &str = "POST /login HTTP/1.1\ntransfer-encoding: chunked";

async fn bodies_arrive_whole_and_are_limited(proxy: &Proxy) {
    let http2 = Connection::http2(proxy.address).await;
    for (user, padding) in [("ann", 0), ("bob", 2_500_000)] {
        let (call, body) = post("/login", user, padding);
        assert_eq!(proxy.send(&call).await.status, 200);
        assert_eq!(http2.send(&call).await.status, 200);
        let seen = proxy.upstream.take_seen();
        assert!(
            seen.len() == 2 && seen.iter().all(|it| it.body == body),
            "{user}"
        );
        let (again, _) = post("/login", &user.to_uppercase(), padding);
        assert_eq!(proxy.send(&again).await.status, 429);
        assert_eq!(http2.send(&again).await.status, 429);
    }
    let form = Call::post("/login", "username=%41nn");
    assert_eq!(proxy.send(&form).await.status, 429);
    assert!(proxy.upstream.take_seen().is_empty());

    let (_, body) = post("/login", "cy", 300_000);
    assert_eq!(raw(proxy.address, CHUNKED, &chunked(&body, "")).await, 200);
    assert!(proxy.upstream.take_seen()[0].body == body);

    let gate = Gate::default();
    let first = proxy
        .upstream
        .script(post("/one", "dee", 0).0, Script::ok().wait(&gate));
    let (second, body) = post("/one", "dee", 2_000_000);
    let (first, second, ()) = tokio::join!(
        proxy.send(&first),
        async {
            proxy.until_stat("one", "admitted", 1).await;
            proxy.send(&second).await
        },
        async {
            proxy.until_stat("one", "waiting", 1).await;
            gate.open();
        }
    );
    assert_eq!([first.status, second.status], [200, 200]);
    assert!(proxy.upstream.take_seen()[1].body == body);
}

#[tokio::test]
async fn keys_come_from_bodies_within_their_bounds() {
    let mut plan = Plan::new(POLICY).await;
    // As small as Envoy Gateway's.
    plan.listener()["per_connection_buffer_limit_bytes"] = json!(32_768);
    let proxy = plan.start().await;
    let to = proxy.address;
    let stalled = tokio::spawn(raw(to, "POST /login HTTP/1.1\ncontent-length: 9", b"{"));
    bodies_arrive_whole_and_are_limited(&proxy).await;
    assert_eq!(stalled.await.unwrap(), 408);

    let (large, body) = post("/login", "eve", 4_000_000);
    let reply = proxy.send(&large).await;
    assert_eq!(reply.status, 413);
    assert!(reply.text().contains("3145728 bytes"), "{}", reply.text());
    assert_eq!(raw(to, CHUNKED, &chunked(&body, "")).await, 413);
    assert_eq!(raw(to, CHUNKED, &chunked("{}", "x: y\r\n")).await, 400);
    let upgrade = "GET /login HTTP/1.1\nconnection: upgrade\nupgrade: websocket";
    assert_eq!(
        raw(to, &format!("{upgrade}\ncontent-length: 2"), b"{}").await,
        400
    );
    assert!(proxy.upstream.take_seen().is_empty());

    // Neither a request that no limit reads nor one that a shadow reads is refused for its body.
    assert_eq!(
        proxy.send(&post("/other", "eve", 4_000_000).0).await.status,
        200
    );
    let watched = CHUNKED.replace("login", "watch");
    assert_eq!(raw(to, &watched, &chunked(&body, "")).await, 200);
    assert!(proxy.upstream.take_seen().iter().all(|it| it.body == body));
    assert_eq!(proxy.send(&Call::post("/watch", "{,]")).await.status, 200);

    let closed = "POST /closed HTTP/1.1\ncontent-length: 30000000";
    assert_eq!(raw(to, closed, &vec![0; 30_000_000]).await, 429);
    assert_eq!(raw(to, closed, b"").await, 429);
}

/// As in a mesh, which cannot set `allow_on_headers_stop_iteration`.
#[tokio::test]
async fn a_body_is_held_even_if_its_headers_cannot_be() {
    // The native module can always hold them.
    let plan = Plan::with(POLICY, |options| {
        (options.watched_dir, options.module_dir) = (None, None);
    });
    let mut plan = plan.await;
    let filters = plan.manager()["http_filters"].as_array_mut().unwrap();
    let weir = filters.iter_mut().find(|it| it["name"] == "weir").unwrap();
    let config = &mut weir["typed_config"]["config"];
    config["allow_on_headers_stop_iteration"] = json!(false);
    config["vm_config"]["environment_variables"] = json!({});
    plan.listener()["per_connection_buffer_limit_bytes"] = json!(32_768);
    plan.add_route(json!({
        "match": { "path": "/login", "query_parameters": [{ "name": "username", "present_match": true }] },
        "direct_response": { "status": 401 },
    }));
    let proxy = plan.start().await;
    bodies_arrive_whole_and_are_limited(&proxy).await;

    let withheld = "POST /login?username=fay HTTP/1.1\ncontent-length: 9";
    for status in [401, 401, 429] {
        assert_eq!(raw(proxy.address, withheld, b"").await, status);
    }
}
