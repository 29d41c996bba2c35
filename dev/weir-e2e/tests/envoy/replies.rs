//! What a caller is told.

use serde_json::json;
use weir_e2e::{Call, Connection, Proxy, Script};

const POLICY: &str = "
limits:
  - { name: hourly, match: { prefix: /api }, sliding_window: { limit: 2, window: 1h } }
  - { name: burst, match: { prefix: /api }, token_bucket: { rate: 1/m, burst: 2 } }
  - { name: calls, match: { prefix: /shop.Cart }, token_bucket: { rate: 1/m, burst: 1 } }
  - { name: full, match: { prefix: /full }, concurrency: { limit: 0 } }
  - { name: dear, match: { prefix: /dear }, cost: 6, token_bucket: { rate: 1/s, burst: 5 } }
  - name: older
    match: { prefix: /older }
    headers: x-ratelimit
    sliding_window: { limit: 10, window: 1h }";

#[tokio::test]
async fn http_callers_learn_their_quota_and_why_they_were_refused() {
    let proxy = Proxy::start(POLICY).await;
    let call = Call::get("/api");
    let first = proxy.send(&call).await;
    assert_eq!(first.remaining("hourly"), Some(1));
    assert_eq!(first.remaining("burst"), Some(1));
    let policies = first.header("ratelimit-policy").unwrap();
    assert!(policies.contains(r#""hourly";q=2;w=3600"#), "{policies}");

    let own_quota = Script::ok().header("ratelimit", r#""origin";r=7;t=5"#);
    let second = proxy.exchange(&call, own_quota).await;
    assert_eq!(second.remaining("origin"), Some(7));
    assert_eq!(second.remaining("hourly"), Some(0));

    let refusal = proxy.send(&call).await;
    assert_eq!(refusal.status, 429);
    assert_eq!(refusal.remaining("hourly"), Some(0));
    for (name, value) in [
        ("content-type", "application/problem+json"),
        ("cache-control", "no-store"),
        ("x-envoy-ratelimited", "true"),
    ] {
        assert_eq!(refusal.header(name), Some(value));
    }
    let millis = refusal.number("retry-after-ms");
    assert_eq!(refusal.number("retry-after"), millis.div_ceil(1000));
    assert!((3_500_000..=3_825_000).contains(&millis), "{millis}");
    let violated = &refusal.json()["violated-policies"];
    assert_eq!(*violated, json!(["hourly", "burst"]));

    let head = proxy.send(&Call::new("HEAD", "/api")).await;
    assert_eq!((head.status, head.body.len()), (429, 0));

    let never = proxy.send(&Call::get("/dear")).await;
    assert_eq!((never.status, never.header("retry-after")), (429, None));
    assert_eq!(never.header("x-should-retry"), Some("false"));

    let full = proxy.send(&Call::get("/full")).await;
    assert_eq!((full.status, full.header("ratelimit")), (503, None));

    for (upstreams, shown) in [("50", 9), ("3", 3)] {
        let script = Script::ok().header("x-ratelimit-remaining", upstreams);
        let reply = proxy.exchange(&Call::get("/older"), script).await;
        assert_eq!(reply.number("x-ratelimit-remaining"), shown);
        assert_eq!(
            reply
                .headers
                .get_all("x-ratelimit-remaining")
                .iter()
                .count(),
            1
        );
    }
}

#[tokio::test]
async fn a_grpc_refusal_is_trailers_only_with_pushback() {
    let proxy = Proxy::start(POLICY).await;
    proxy.upstream.answer(|_| Script::grpc(0));
    let connection = Connection::http2(proxy.address).await;
    let served = connection.send(&Call::grpc("/shop.Cart/Add")).await;
    assert_eq!(served.trailers["grpc-status"], "0");

    let refusal = connection.send(&Call::grpc("/shop.Cart/Add")).await;
    assert!(refusal.headers_only, "{refusal:?}");
    assert_eq!((refusal.status, refusal.number("grpc-status")), (200, 8));
    assert_eq!(refusal.header("content-type"), Some("application/grpc"));
    assert_eq!(refusal.headers.get_all("grpc-status").iter().count(), 1);
    assert!((1..=60_000).contains(&refusal.number("grpc-retry-pushback-ms")));
    assert!(refusal.header("grpc-message").unwrap().contains("calls"));

    let full = connection.send(&Call::grpc("/full/Add")).await;
    assert_eq!(full.number("grpc-status"), 14);
    let never = connection.send(&Call::grpc("/dear/Add")).await;
    assert_eq!(never.header("grpc-retry-pushback-ms"), Some("-1"));
}
