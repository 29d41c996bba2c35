//! Each source of a key, and the spellings that must not win a second budget.

use serde_json::json;
use weir_e2e::{Call, Connection, Plan, Proxy};

use crate::support::{output, statuses};

/// `same` are spellings of one caller, who has one request; `other` is someone else.
async fn assert_one_caller(proxy: &Proxy, same: &[Call], other: Call) {
    let mut expected = vec![429; same.len() + 1];
    (expected[0], expected[same.len()]) = (200, 200);
    let found = statuses(proxy, same.iter().chain([&other])).await;
    assert_eq!(found, expected, "{same:?}");
}

#[tokio::test]
async fn every_source_tells_callers_apart() {
    let mut plan = Plan::new(
        r#"
keys:
  header: { header: X-Key }
  second: { header: x-second }
  query: { query: key }
  cookie: { cookie: sid }
  shop: { path_param: shop }
  agent: { attribute: request.useragent }
  team: { attribute: 'xds.route_metadata.filter_metadata["owner"].team' }
limits:
  - { name: a, match: { prefix: /header }, per: [header], sliding_window: &one { limit: 1, window: 1h } }
  - { name: b, match: { prefix: /query }, per: [query], sliding_window: *one }
  - { name: c, match: { prefix: /cookie }, per: [cookie], sliding_window: *one }
  - { name: d, match: { prefix: "/shops/{shop}" }, per: [shop], sliding_window: *one }
  - { name: e, match: { prefix: /agent }, per: [agent], sliding_window: *one }
  - { name: f, match: { prefix: /method }, per: [method], sliding_window: *one }
  - { name: g, match: { host: "*.shop.test" }, per: [host], sliding_window: *one }
  - { name: h, match: { prefix: /path }, per: [path], sliding_window: *one }
  - { name: i, match: { route: [red, blue] }, per: [route], sliding_window: *one }
  - { name: j, match: { route: [seven, eight] }, per: [team], sliding_window: *one }
  - { name: k, match: { prefix: /pair }, per: [header, second], sliding_window: *one }"#,
    )
    .await;
    for (name, team) in [("red", 0), ("blue", 0), ("seven", 7), ("eight", 8)] {
        plan.add_route(json!({
            "name": name,
            "match": { "prefix": format!("/{name}") },
            "route": { "cluster": "upstream" },
            "metadata": { "filter_metadata": { "owner": { "team": team } } },
        }));
    }
    let proxy = plan.start().await;
    let get = Call::get;
    let keyed = |value| get("/header").header("x-key", value);
    let cookie = |line| get("/cookie").header("cookie", line);
    let agent = |name| get("/agent").header("user-agent", name);
    let host = |name| get("/").host(name);
    let pair = |a, b| get("/pair").header("x-key", a).header("x-second", b);
    let cases = [
        ([keyed("a"), keyed("a").header("x-key", "a")], keyed("b")),
        (
            [get("/query?key=a+b"), get("/query?x=1&k%65y=%61%20b")],
            get("/query?key=c"),
        ),
        (
            [cookie("sid=a"), cookie("x=1; sid=a; y=2")],
            cookie("sid=b; xsid=a"),
        ),
        (
            [get("/shops/a/cart"), get("/shops/%61")],
            get("/shops/b/cart"),
        ),
        ([agent("a"), agent("a")], agent("b")),
        (
            [get("/method/1"), get("/method/2")],
            Call::post("/method/1", ""),
        ),
        (
            [host("a.shop.test"), host("A.Shop.Test:8443")],
            host("b.shop.test"),
        ),
        ([get("/path/a"), get("/path/./%61?x=1")], get("/path/b")),
        ([get("/red/1"), get("/red/2")], get("/blue/1")),
        ([get("/seven/1"), get("/seven/2")], get("/eight/1")),
        ([pair("ab", "c"), pair("ab", "c")], pair("a", "bc")),
    ];
    for (same, other) in cases {
        assert_one_caller(&proxy, &same, other).await;
    }
}

#[tokio::test]
async fn a_missing_or_odd_key_is_still_limited() {
    let proxy = Proxy::start(
        "
keys: { user: { header: x-user, show: true }, session: { cookie: sid }, token: { query: t } }
limits: [{ name: user, per: [user, session, token], sliding_window: { limit: 1, window: 1h } }]",
    )
    .await;
    let workers = proxy.workers().await;
    let from = |value: &[u8]| Call::get("/").header("x-user", value);
    assert_one_caller(&proxy, &[Call::get("/"), from(b"")], from(b"a")).await;
    let long = |last| from(&[&[b'k'; 8191][..], &[last]].concat());
    assert_one_caller(&proxy, &[long(b'1'), long(b'1')], long(b'2')).await;

    let odd = [
        from(b"\xff\xfe\x80"),
        Call::get("/").header("cookie", b"sid=\xc3\x28%"),
        Call::get("/%ff%?t=%ff%").header("user-agent", b"\xff"),
    ];
    for call in odd {
        for (worker, status) in [200, 429, 429, 429].into_iter().enumerate() {
            assert_eq!(workers.nth(worker).send(&call).await.status, status);
        }
    }
    assert_eq!(proxy.report().await["limits"][0]["name"], "user");

    let repeated = [
        from(b"x").header("x-user", "y"),
        Call::get("/?t=x&t=y"),
        Call::get("/")
            .header("cookie", "sid=x")
            .header("cookie", "sid=y"),
    ];
    assert_eq!(statuses(&proxy, &repeated).await, [400; 3]);
}

#[tokio::test]
async fn spellings_of_a_path_count_together_whether_or_not_envoy_normalises() {
    for normalises in [true, false] {
        let mut plan = Plan::new(
            "
exempt: { prefix: /public }
limits: [{ name: login, match: { path: /login }, sliding_window: { limit: 1, window: 1h } }]",
        )
        .await;
        plan.manager()["normalize_path"] = normalises.into();
        plan.manager()["merge_slashes"] = normalises.into();
        let spellings = [
            "/login",
            "/login?x=1",
            "//login",
            "/a/../login",
            "/%6cogin",
            "/LOGIN/",
            "/public/../login",
            "/public/%2e%2e/login",
        ];
        let proxy = plan.start().await;
        assert_one_caller(&proxy, &spellings.map(Call::get), Call::get("/loginx")).await;
    }
}

#[tokio::test]
async fn another_scheme_method_or_path_spelling_wins_no_second_budget() {
    let proxy = Proxy::start(
        "
keys: { token: { header: authorization }, tenant: { header: x-tenant } }
limits:
  - { name: a, match: { path: /token }, per: token, sliding_window: &one { limit: 1, window: 1h } }
  - { name: b, match: { path: /read, method: GET }, sliding_window: *one }
  - { name: c, match: { keys: { tenant: { glob: trial-* } } }, sliding_window: *one }
  - { name: d, match: { path: { glob: /login.* } }, sliding_window: *one }
  - name: e
    match: { prefix: [/admin, /static] }
    sliding_window: *one
    overrides: [{ match: { prefix: /static }, cost: 0 }]",
    )
    .await;
    let get = Call::get;
    let token = |value| get("/token").header("authorization", value);
    let tenant = |name| get("/").header("x-tenant", name);
    for (same, other) in [
        ([token("Bearer k1"), token("bearer k1")], token("Bearer K1")),
        ([token("Bearer k2"), token("Bearer  k2")], token("Basic k2")),
        (
            [get("/read"), Call::new("HEAD", "/read")],
            Call::post("/read", ""),
        ),
        ([tenant("trial-a"), tenant("trial-b")], tenant("paid")),
        ([get("/login.json"), get("/LOGIN.xml")], get("/login")),
        (
            [get("/admin"), get("/static/..%2Fadmin")],
            get("/static/a.css"),
        ),
    ] {
        assert_one_caller(&proxy, &same, other).await;
    }
}

#[tokio::test]
async fn preflights_skip_a_limit_for_each_user_and_count_against_the_others() {
    let proxy = Proxy::start(
        "
keys: { user: { header: x-user } }
limits:
  - { name: user, per: user, sliding_window: { limit: 3, window: 1m } }
  - { name: ip, per: ip, sliding_window: { limit: 11, window: 1m } }",
    )
    .await;
    let preflight = Call::new("OPTIONS", "/")
        .header("origin", "https://shop.test")
        .header("access-control-request-method", "PUT");
    let http2 = Connection::http2(proxy.address).await;
    for _ in 0..4 {
        assert_eq!(proxy.send(&preflight).await.status, 200);
        assert_eq!(http2.send(&preflight).await.status, 200);
    }
    let bare = Call::new("OPTIONS", "/");
    assert_eq!(statuses(&proxy, [&bare; 3]).await, [200; 3]);
    let refusal = proxy.send(&preflight).await;
    assert_eq!(
        (
            refusal.status,
            refusal.remaining("ip"),
            refusal.remaining("user")
        ),
        (429, Some(0), None)
    );
}

#[tokio::test]
async fn a_request_with_a_body_is_no_preflight() {
    let proxy = Proxy::start(
        "
keys: { user: { header: x-user } }
limits: [{ name: user, per: user, sliding_window: { limit: 0, window: 1m } }]",
    )
    .await;
    // Envoy drops `transfer-encoding`, so no header tells of this body.
    for (body, status) in [
        (&[][..], "200"),
        (
            &[
                "-H",
                "transfer-encoding: chunked",
                "-H",
                "content-type:",
                "-d",
                "x",
            ],
            "429",
        ),
    ] {
        let mut curl = tokio::process::Command::new("curl");
        curl.args([
            "-sS",
            "-o",
            "/dev/null",
            "-w",
            "%{http_code}",
            "-X",
            "OPTIONS",
        ])
        .args([
            "-H",
            "origin: https://shop.test",
            "-H",
            "access-control-request-method: PUT",
        ])
        .args(body)
        .arg(format!("http://{}/", proxy.address));
        assert_eq!(output(&mut curl).await, status);
    }
}
