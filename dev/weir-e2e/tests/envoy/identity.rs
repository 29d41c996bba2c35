//! Keys that Envoy has verified: claims and client certificates.

use std::fs;

use rcgen::SanType;
use serde_json::json;
use tokio::process::Command;
use weir_e2e::{Call, Plan};

use crate::support::certificates::Authority;
use crate::support::tokens::{SECRET, as_bearer, token, verifying_proxy};
use crate::support::{extension, named, output, passing, settled, statuses};

#[tokio::test]
async fn claims_come_from_verified_tokens_and_compare_as_text() {
    let proxy = verifying_proxy(
        r#"
keys:
  org: { jwt: org, show: true }
  tier: { jwt: plan.tier }
  admin: { jwt: "https://shop.test/admin" }
limits:
  - name: org
    per: [org]
    sliding_window: { limit: 2, window: 1h }
    overrides:
      - { match: { keys: { tier: 3 } }, sliding_window: { limit: 5, window: 1h } }
      - { match: { keys: { admin: true } }, unlimited: true }"#,
    )
    .await;
    let workers = proxy.workers().await;
    let cases = [
        (json!({ "org": "acme" }), 2),
        (json!({ "org": "acme", "sub": "another user" }), 0),
        (json!({ "org": "8 letter" }), 2),
        (json!({ "org": 1_234_567_890_123_u64 }), 2),
        (json!({ "org": "1234567890123" }), 0),
        (json!({ "org": "big", "plan": { "tier": 3 } }), 5),
        (json!({ "org": "acme", "https://shop.test/admin": true }), 8),
        (json!({ "sub": "no org" }), 2),
    ];
    for (claims, passed) in cases {
        let call = as_bearer("/", claims.clone());
        assert_eq!(passing(&workers, &call, 8).await, passed, "{claims}");
    }
    assert_eq!(passing(&workers, &Call::get("/"), 8).await, 0);

    let forged = token(b"another secret", &json!({ "org": "victim" }));
    let forged = Call::get("/").header("authorization", forged);
    assert_eq!(proxy.send(&forged).await.status, 401);
    let victim = as_bearer("/", json!({ "org": "victim" }));
    assert_eq!(passing(&workers, &victim, 8).await, 2);

    let callers = &settled(&proxy, "org", 72).await["callers"];
    assert_eq!(named(callers, "caller", "org:1234567890123")["admitted"], 2);
}

#[tokio::test]
async fn a_token_is_verified_under_the_common_spellings_of_its_scheme() {
    let proxy = verifying_proxy(
        "
keys: { org: { jwt: org } }
limits: [{ name: org, per: org, sliding_window: { limit: 1, window: 1h } }]",
    )
    .await;
    let token = token(SECRET, &json!({ "org": "acme" }));
    let calls = ["Bearer ", "bearer ", "BEARER ", "Bearer  "]
        .map(|scheme| Call::get("/").header("authorization", token.replace("Bearer ", scheme)));
    assert_eq!(statuses(&proxy, &calls).await, [200, 429, 429, 429]);
}

#[tokio::test]
async fn a_peer_is_the_name_in_its_certificate() {
    let mut plan = Plan::new(
        "
limits:
  - name: peer
    per: [peer]
    sliding_window: { limit: 1, window: 1h }
    overrides: [{ match: { keys: { peer: 'spiffe://shop.test/billing' } }, unlimited: true }]",
    )
    .await;
    let authority = Authority::new();
    plan.listener()["filter_chains"][0]["transport_socket"] = extension(
        "envoy.transport_sockets.tls",
        "transport_sockets.tls.v3.DownstreamTlsContext",
        json!({ "common_tls_context": authority.tls_context(), "require_client_certificate": true }),
    );
    let proxy = plan.start().await;
    let dir = proxy.envoy.dir();
    fs::write(dir.join("authority.pem"), authority.pem()).unwrap();

    let uri = |name| {
        vec![SanType::URI(
            format!("spiffe://shop.test/{name}").try_into().unwrap(),
        )]
    };
    let dns = |name: &str| vec![SanType::DnsName(name.try_into().unwrap())];
    for (subject, names, status) in [
        ("one", uri("cart"), "200"),
        ("renewed", uri("cart"), "429"),
        ("one", uri("search"), "200"),
        ("one", uri("billing"), "200"),
        ("one", uri("billing"), "200"),
        ("one", dns("a.shop.test"), "200"),
        ("renewed", dns("a.shop.test"), "429"),
        ("one", vec![], "200"),
        ("one", vec![], "429"),
        ("two", vec![], "200"),
    ] {
        let client = authority.issue(subject, names.clone());
        fs::write(dir.join("client.pem"), client.certificate + &client.key).unwrap();
        let mut curl = Command::new("curl");
        curl.current_dir(dir)
            .args(["-sS", "-o", "body", "-w", "%{http_code}"])
            .args(["--cacert", "authority.pem", "--cert", "client.pem"])
            .arg(format!("https://{}/", proxy.address));
        assert_eq!(output(&mut curl).await, status, "{subject} {names:?}");
    }
}
