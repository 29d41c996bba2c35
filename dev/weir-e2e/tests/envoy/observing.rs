//! Stats, the access log and the report, and what none of them may hold.

use weir_e2e::{Call, Plan, Proxy, Script};

use crate::support::{named, passing, settled};

#[tokio::test]
async fn refusals_reach_the_stats_the_access_log_and_the_report() {
    let proxy = Proxy::start(
        r#"
name: shop
keys: { tenant: { header: x-tenant, show: true }, user: { header: x-user, show: true } }
limits:
  - { name: user-rate, per: [tenant, user], cost: 2, sliding_window: { limit: 6, window: 1h } }
  - { name: trial, per: [ip], shadow: true, sliding_window: { limit: 4, window: 1h } }"#,
    )
    .await;
    let workers = proxy.workers().await;
    for (user, calls) in [("ann", 8), ("bo b", 3)] {
        let call = Call::get("/")
            .header("x-tenant", "acme")
            .header("x-user", user);
        assert_eq!(passing(&workers, &call, calls).await, 3);
    }

    let mut expected_lines = Vec::new();
    for (limit, stat, value) in [
        ("user-rate", "admitted", 6),
        ("user-rate", "refused", 5),
        ("user-rate", "cost", 12),
        ("user-rate", "evictions", 0),
        ("trial", "would_refuse", 2),
    ] {
        proxy.until_stat(limit, stat, value).await;
        expected_lines.push((
            format!("weir_{stat}{{"),
            format!("limit=\"{limit}\""),
            format!("}} {value}"),
        ));
    }
    let prometheus = proxy
        .envoy
        .admin("/stats/prometheus?filter=weir")
        .await
        .text();
    for (name, label, value) in expected_lines {
        let fits =
            |line: &str| line.starts_with(&name) && line.contains(&label) && line.ends_with(&value);
        let line = prometheus.lines().find(|line| fits(line));
        assert!(
            line.is_some_and(|it| it.contains("policy=\"shop\"")),
            "{name}\n{prometheus}"
        );
    }

    let log = proxy.access_log(11).await;
    let count = |words: &str| log.iter().filter(|line| line.contains(words)).count();
    assert_eq!(
        count("verdict=refused limit=user-rate caller=tenant:acme,user:ann retry_ms=3"),
        5
    );
    assert_eq!(
        count("verdict=would_refuse limit=trial caller=ip:127.0.0.1"),
        2
    );

    let report = settled(&proxy, "user-rate", 11).await;
    let ann = named(&report["callers"], "caller", "tenant:acme,user:ann");
    assert_eq!(
        (&ann["refused"], &ann["budget"]["used"]),
        (&5.into(), &6.0.into())
    );
    assert_eq!(
        named(&report["tenants"], "caller", "tenant:acme")["cost"]["total"],
        12.0
    );

    for path in ["/", "/weir", "/weir-report"] {
        let call = Call::get(path).host(&proxy.report_address.to_string());
        assert_eq!(proxy.exchange(&call, Script::json("{}")).await.text(), "{}");
    }
}

#[tokio::test]
async fn an_api_key_appears_in_no_log_stat_reply_or_report() {
    const SECRET: &str = "Zq81sEcretKey";
    let mut plan = Plan::new(
        r#"
keys:
  header: { header: x-api-key }
  bearer: { header: authorization }
  query: { query: key }
  cookie: { cookie: key }
  hook: { path_param: hook }
limits:
  - name: key
    match: { prefix: "/hooks/{hook}" }
    per: [header, bearer, query, cookie, hook]
    sliding_window: { limit: 2, window: 1h }
    queue: { fair: header }
  - { name: trial, per: [header], shadow: true, sliding_window: { limit: 1, window: 1h } }"#,
    )
    .await;
    let digest_key = ("WEIR_DIGEST_KEY".into(), format!("digest-{SECRET}"));
    plan.launch.env.push(digest_key);
    let proxy = plan.start().await;
    let call = Call::get(&format!("/hooks/{SECRET}?key={SECRET}"))
        .header("x-api-key", SECRET)
        .header("authorization", format!("Bearer {SECRET}"))
        .header("cookie", format!("key={SECRET}"));
    let repeated = call.clone().header("x-api-key", format!("{SECRET}2"));

    let mut places = Vec::new();
    for (call, status) in [(&call, 200), (&call, 200), (&call, 429), (&repeated, 400)] {
        let reply = proxy.send(call).await;
        assert_eq!(reply.status, status);
        places.push(format!("{reply:?}"));
    }
    settled(&proxy, "key", 3).await;
    let report = proxy.report().await.to_string();
    let log = proxy.access_log(4).await.join("\n");
    assert!(report.contains("header:#") && log.contains("header:#"));
    places.extend([report, log, proxy.envoy.log()]);
    for path in ["/stats", "/stats/prometheus", "/config_dump"] {
        places.push(proxy.envoy.admin(path).await.text());
    }
    for text in places {
        assert!(
            !text.to_lowercase().contains(&SECRET.to_lowercase()),
            "{text}"
        );
    }
}

#[tokio::test]
async fn proxies_name_a_caller_alike_only_if_they_share_a_digest_key() {
    let caller_under = async |digest_key: &str| {
        let mut plan = Plan::new(
            "
keys: { key: { header: x-key } }
limits: [{ name: key, per: [key], token_bucket: { rate: 5/s } }]",
        )
        .await;
        plan.launch.workers = 1;
        plan.launch
            .env
            .push(("WEIR_DIGEST_KEY".into(), digest_key.into()));
        let proxy = plan.start().await;
        proxy.send(&Call::get("/").header("x-key", "a")).await;
        settled(&proxy, "key", 1).await["callers"][0]["caller"].clone()
    };
    const KEY: &str = "a digest key that two proxies share";
    let (a, b, c, d) = tokio::join!(
        caller_under(KEY),
        caller_under(KEY),
        caller_under(""),
        caller_under("")
    );
    assert_eq!(a, b);
    assert_ne!(c, d);
}
