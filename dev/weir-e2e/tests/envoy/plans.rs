//! Callers who bring their own terms in a token, and read their own usage.

use serde_json::json;
use weir_e2e::{Call, Ledger, Plan, Proxy, Upstream, eventually};

use crate::support::tokens::{as_bearer, verifying_proxy};
use crate::support::{named, passing, settled};

#[tokio::test]
async fn a_token_states_the_quota_and_the_billing_day() {
    let proxy = verifying_proxy(
        "
keys: { account: { jwt: sub, show: true }, quota: { jwt: quota }, since: { jwt: billing_start } }
usage_path: /v1/usage
limits:
  - name: monthly
    per: [account]
    scope: proxy
    fixed_window: { limit: { key: quota, default: 2, max: 9 }, window: 1mo, starts: { key: since } }
",
    )
    .await;
    let workers = proxy.workers().await;
    for (claims, quota, resets) in [
        (
            json!({ "sub": "a", "quota": 5, "billing_start": 1_794_700_801 }),
            5,
            "-15T00:00:01Z",
        ),
        (
            json!({ "sub": "b", "quota": "99", "billing_start": "2026-03-10T00:00:00+01:00" }),
            9,
            "-09T23:00:00Z",
        ),
        (json!({ "sub": "c", "quota": -1 }), 2, "-01T00:00:00Z"),
    ] {
        let call = as_bearer("/", claims.clone());
        assert_eq!(passing(&workers, &call, 12).await, quota);
        let refusal = proxy.send(&call).await;
        assert_eq!(
            refusal.header("ratelimit-policy"),
            Some(&*format!(r#""monthly";q={quota}"#))
        );

        let reply = proxy.send(&as_bearer("/v1/usage", claims)).await;
        assert_eq!(
            (reply.status, reply.header("cache-control")),
            (200, Some("no-store"))
        );
        let row = &reply.json()[0];
        assert_eq!(
            [&row["quota"], &row["used"], &row["remaining"]],
            [quota, quota, 0]
        );
        assert!(row["resets"].as_str().unwrap().ends_with(resets), "{row}");
    }
    let report = settled(&proxy, "monthly", 39).await;
    assert_eq!(
        named(&report["callers"], "caller", "account:b")["budget"]["capacity"],
        9.0
    );
    assert!(
        proxy
            .upstream
            .take_seen()
            .iter()
            .all(|it| it.path != "/v1/usage")
    );
}

#[tokio::test]
async fn only_weir_can_tell_the_upstream_a_callers_usage() {
    let proxy = Proxy::start(
        "
exempt: { path: /healthz }
limits:
  - { name: paced, match: { prefix: /api }, forward: true, queue: { wait: 5s }, token_bucket: { rate: 2/s, burst: 1 } }
",
    )
    .await;
    // The second request for the API waits its turn.
    for path in ["/api", "/api", "/healthz", "/other"] {
        let forged = ["x-weir-usage", "x-weir-usage", "x_weir_usage"];
        let call = (forged.iter()).fold(Call::get(path), |call, name| call.header(name, "forged"));
        assert_eq!(proxy.send(&call).await.status, 200);
        let seen = proxy.upstream.take_seen().pop().unwrap();
        assert!(
            seen.headers.values().all(|value| value != "forged"),
            "{path}"
        );
        let expected = (path == "/api").then_some(r#""paced";q=1;r=0;t=1"#);
        assert_eq!(seen.header("x-weir-usage"), expected);
    }
}

#[tokio::test]
async fn any_proxy_of_a_fleet_knows_a_callers_usage_and_its_digest() {
    let policy = "
name: shop
fleet: { cluster: ledgers, timeout: 2s, on_failure: closed }
keys: { user: { header: x-api-key } }
usage_path: /usage
limits:
  - name: month
    per: user
    fixed_window: { limit: 6, window: 1mo, starts: 2026-01-31 }
";
    let (directory, upstream) = (tempfile::tempdir().unwrap(), Upstream::start().await);
    let ledgers = [Ledger::start(directory.path().join("ledger").to_str().unwrap()).await];
    let start = async |policy: &str| {
        Plan::in_fleet(policy, &ledgers, upstream.address())
            .await
            .start()
            .await
    };
    let call = |path| Call::get(path).header("x-api-key", "sk-secret");

    let first = start(policy).await;
    assert_eq!(passing(&first.workers().await, &call("/"), 9).await, 6);
    let report = settled(&first, "month", 9).await;
    let mut callers = report["callers"].as_array().unwrap().iter();
    let digest = callers
        .find_map(|it| it["caller"].as_str()?.strip_prefix("user:#"))
        .unwrap();

    let second = start(&format!(
        "{policy}    overrides: [{{ match: {{ keys: {{ user: {{ digest: {digest} }} }} }}, fixed_window: {{ limit: 10, window: 1mo }} }}]"
    ))
    .await;
    eventually("the first proxy's report to the ledger", async || {
        second.send(&call("/usage")).await.json()[0]["used"] == 6
    })
    .await;
    assert_eq!(second.send(&call("/usage")).await.json()[0]["remaining"], 4);
    assert_eq!(passing(&second.workers().await, &call("/"), 9).await, 4);
}
