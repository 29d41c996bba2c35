//! The policies in `envoy/` do what their comments say.

use std::fs;
use std::iter::repeat_n;
use std::time::Instant;

use serde_json::json;
use weir_e2e::{Call, Connection, Envoy, Launch, Plan, Proxy, Script, tools};

use crate::support::tokens::{as_bearer, verifying_proxy};
use crate::support::{Occupants, Pending, ms, named, passing, settled, with_status};

fn example(name: &str) -> String {
    fs::read_to_string(tools::checkout().join("envoy").join(name)).unwrap()
}

#[tokio::test]
async fn public_api() {
    let proxy = verifying_proxy(&example("public-api.yaml")).await;
    let workers = proxy.workers().await;
    let on = |plan, path| as_bearer(path, json!({ "org": plan, "sub": "ann", "plan": plan }));
    for (call, burst, rate) in [
        (Call::get("/"), 10.0, 0.5),
        (on("free", "/"), 20.0, 2.0),
        (on("pro", "/"), 200.0, 50.0),
    ] {
        let began = Instant::now();
        let passed = passing(&workers, &call, 400).await as f64;
        let most = burst + rate * began.elapsed().as_secs_f64();
        assert!((burst..=most).contains(&passed), "{passed}");
    }
    assert_eq!(proxy.send(&Call::get("/healthz")).await.status, 200);

    let error = proxy
        .exchange(&on("unknown", "/"), Script::status(500))
        .await;
    assert_eq!(error.remaining("daily-quota"), Some(1000));
    let served = proxy.send(&on("unknown", "/")).await;
    assert_eq!(served.remaining("daily-quota"), Some(999));
    let unlimited = proxy.send(&on("enterprise", "/")).await;
    assert_eq!(
        (unlimited.status, unlimited.remaining("daily-quota")),
        (200, None)
    );

    let export = on("enterprise", "/exports/1");
    let running = Occupants::enter(&proxy, &workers, &export, 2).await;
    assert_eq!(proxy.send(&export).await.status, 429);
    running.leave().await;
}

#[tokio::test]
async fn search() {
    let proxy = Proxy::start(&example("search.yaml")).await;
    for (account, shards, served) in [("light", 1, 120), ("heavy", 64, 100)] {
        let reply = json!({ "took": 3, "_shards": { "total": shards }, "hits": { "total": 9000 } });
        let query = Call::post("/logs/_search", "{}").header("x-account", account);
        let query = proxy.upstream.script(query, Script::json(reply));
        // One worker settles each query before it sees the next.
        let connection = Connection::http2(proxy.address).await;
        let mut replies = Vec::new();
        for _ in 0..120 {
            replies.push(connection.send(&query).await);
        }
        assert_eq!(with_status(200, &replies), served, "{account}");
    }

    let hiding = Call::get("/_search?filter_path=hits").header("x-account", "hiding");
    proxy
        .exchange(&hiding, Script::json(json!({ "hits": {} })))
        .await;
    let callers = &settled(&proxy, "shard-budget", 241).await["callers"];
    assert_eq!(
        named(callers, "caller", "account:hiding")["cost"]["total"],
        64.0
    );
}

#[tokio::test]
async fn load_shedding() {
    // A longer wait keeps the queue still while it is looked at.
    let proxy = Proxy::start(&example("load-shedding.yaml").replace("wait: 1s", "wait: 1m")).await;
    let workers = proxy.workers().await;
    let reports = Occupants::enter(&proxy, &workers, &Call::get("/reports"), 4).await;
    assert_eq!(proxy.send(&Call::get("/reports")).await.status, 503);
    let others = Occupants::enter(&proxy, &workers, &Call::get("/products"), 96).await;

    let mut lowest = Pending::spread(&workers, &Call::get("/recommendations"), 50);
    proxy.until_stat("backend", "waiting", 50).await;
    let orders = Pending::spread(&workers, &Call::get("/checkout"), 20);
    for _ in 0..20 {
        assert_eq!(lowest.next().await.status, 503);
    }
    assert_eq!(proxy.send(&Call::get("/healthz")).await.status, 200);
    reports.leave().await;
    others.leave().await;
    assert_eq!(with_status(200, &orders.replies().await), 20);
}

#[tokio::test]
async fn egress() {
    let proxy = Proxy::start(&example("egress.yaml")).await;
    let workers = proxy.workers().await;
    let from = |service| Call::get("/").header("x-service", service);
    let began = Instant::now();
    let pause = Script::status(429).header("retry-after", "1");
    assert_eq!(proxy.exchange(&from("batch"), pause).await.status, 429);
    proxy.upstream.take_seen();

    let calls = repeat_n(from("batch"), 32).chain(repeat_n(from("checkout"), 8));
    assert_eq!(with_status(200, &workers.send_all(calls).await), 40);
    let seen = proxy.upstream.take_seen();
    for (earlier, call) in (0..).zip(&seen) {
        // A late turn may be made up, by 10 ms at most.
        assert!(call.at - began >= ms(990 + 50 * earlier), "{earlier}");
    }
    let last_order = seen
        .iter()
        .rposition(|it| it.header("x-service") == Some("checkout"));
    assert!(last_order < Some(30), "{last_order:?}");
}

#[tokio::test]
async fn cached() {
    let policy = example("cached.yaml");
    let plan = Plan::with(&policy, |options| options.trusted_hops = 2).await;
    let proxy = plan.start().await;
    let config = example("config/cache.yaml")
        .replace(
            "port_value: 10000",
            &format!("port_value: {}", proxy.address.port()),
        )
        .replace("port_value: 10001", "port_value: 0");
    let cache = Envoy::start(&serde_saphyr::from_str(&config).unwrap(), Launch::default()).await;
    let address = cache.listener("cache").await;
    let page = Script::json("{}").header("cache-control", "public, max-age=3600");
    proxy.upstream.answer(move |_| page.clone());

    let connection = Connection::http1(address).await;
    for _ in 0..100 {
        let reply = connection.send(&Call::get("/popular")).await;
        assert_eq!((reply.status, reply.header("ratelimit")), (200, None));
    }
    assert_eq!(proxy.upstream.take_seen().len(), 1);
    for n in 1..80 {
        let miss =
            Call::get(&format!("/popular?{n}")).header("x-forwarded-for", format!("192.0.2.{n}"));
        assert_eq!(
            connection.send(&miss).await.status,
            if n < 60 { 200 } else { 429 }
        );
    }
    assert_eq!(connection.send(&Call::get("/popular")).await.status, 200);
    if cfg!(target_os = "linux") {
        let neighbour = Connection::http1_from([127, 0, 0, 2].into(), address).await;
        assert_eq!(neighbour.send(&Call::get("/popular?79")).await.status, 200);
    }
}
