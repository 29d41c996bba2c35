//! `weir run`, as a user runs it.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use serde_json::Value;
use tokio::time::sleep;
use weir_e2e::{Call, Connection, Envoy, Launch, Run, Upstream, eventually, tools};

use crate::support::{ms, output};

async fn start(policy: &str, upstream: &Upstream) -> (Run, SocketAddr) {
    let run = Run::start(policy, upstream.address(), |weir| {
        _ = weir.arg("--workers=4")
    })
    .await;
    let address = run.address;
    (run, address)
}

/// Stops it, and returns the access log.
async fn access_log(run: &mut Run) -> String {
    run.stop().await.unwrap();
    fs::read_to_string(run.process.dir().join("access.log")).unwrap()
}

fn per_ip(limit: u32) -> String {
    format!("limits: [{{ name: ip, per: [ip], sliding_window: {{ limit: {limit}, window: 1h }} }}]")
}

#[tokio::test]
async fn a_save_reloads_and_a_bad_save_changes_nothing() {
    let upstream = Upstream::start().await;
    let (mut run, address) = start(&per_ip(2), &upstream).await;
    let (connection, call) = (Connection::http1(address).await, Call::get("/"));
    assert_eq!(connection.send(&call).await.remaining("ip"), Some(1));

    run.save(&per_ip(50).replace("window:", "widow:"));
    run.process.until_it_says("widow").await.unwrap();
    run.process.until_it_says("Not reloaded").await.unwrap();
    assert_eq!(connection.send(&call).await.remaining("ip"), Some(0));
    assert_eq!(connection.send(&call).await.status, 429);

    run.save(&per_ip(5));
    run.process.until_it_says("Reloaded ").await.unwrap();
    assert_eq!(connection.send(&call).await.remaining("ip"), Some(2));

    drop(run);
    assert!(std::net::TcpStream::connect(address).is_err());
}

#[tokio::test]
async fn a_caller_cannot_choose_its_own_address() {
    let upstream = Upstream::start().await;
    let (_run, address) = start(&per_ip(1), &upstream).await;
    assert_eq!(Call::get("/").send(address).await.status, 200);
    for claimed in [
        "192.0.2.1",
        "192.0.2.8, 192.0.2.9",
        "2001:db8::1",
        "rubbish",
        "",
    ] {
        let call = Call::get("/").header("x-forwarded-for", claimed);
        let call = call.header("x-envoy-external-address", claimed);
        assert_eq!(call.send(address).await.status, 429, "{claimed}");
    }
    if cfg!(target_os = "linux") {
        let neighbour = Connection::http1_from([127, 0, 0, 2].into(), address).await;
        assert_eq!(neighbour.send(&Call::get("/")).await.status, 200);
    }
}

#[tokio::test]
async fn an_editor_may_remove_the_file_and_rename_another_into_place() {
    let upstream = Upstream::start().await;
    let (mut run, address) = start(&per_ip(2), &upstream).await;
    let [policy, draft] = ["policy.yaml", "draft"].map(|name| run.process.dir().join(name));
    fs::remove_file(&policy).unwrap();
    run.process
        .until_it_says("cannot read policy.yaml")
        .await
        .unwrap();
    assert_eq!(Call::get("/").send(address).await.remaining("ip"), Some(1));

    let secret_query = format!("keys: {{ token: {{ query: token }} }}\n{}", per_ip(9));
    fs::write(&draft, secret_query).unwrap();
    fs::rename(draft, policy).unwrap();
    run.process.until_it_says("Reloaded ").await.unwrap();
    let reply = Call::get("/a?token=s3cret").send(address).await;
    assert_eq!(reply.remaining("ip"), Some(7));

    // The access log has followed the policy.
    let log = access_log(&mut run).await;
    assert!(
        log.contains("GET /a HTTP") && !log.contains("s3cret"),
        "{log}"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn envoy_ends_even_if_weir_is_killed_outright() {
    let upstream = Upstream::start().await;
    let (mut run, address) = start(&per_ip(1), &upstream).await;
    run.process.kill();
    eventually("Envoy's end", async || {
        std::net::TcpStream::connect(address).is_err()
    })
    .await;
}

#[tokio::test]
async fn replaying_its_access_log_gives_the_same_refusals() {
    let policy = "
keys: { tenant: { header: x-tenant, show: true }, user: { cookie: id } }
costs: { shards: { request_header: x-shards } }
limits:
  - { name: rate, per: [ip, tenant, user], token_bucket: { rate: 4/s, burst: 50 } }
  - { name: search, match: { path: /search }, cost: shards, sliding_window: { limit: 99, window: 1h } }";
    let upstream = Upstream::start().await;
    let (mut run, address) = start(policy, &upstream).await;
    let connection = Connection::http1(address).await;
    let mut refused = 0_u64;
    for n in 0..3_000 {
        let call = Call::get(["/", "/a?b", "//search"][n % 3]).header("x-shards", "4");
        let call = call.header("x-tenant", ["acme", "birch"][n % 2]);
        let call = call.header("cookie", format!("id=s3cret{}", n % 5));
        refused += u64::from(connection.send(&call).await.status == 429);
        if n % 30 == 0 {
            sleep(ms(10)).await;
        }
    }

    let log = access_log(&mut run).await;
    assert!(!log.contains("s3cret"));
    let mut replay = tokio::process::Command::new(tools::weir());
    replay
        .current_dir(run.process.dir())
        .args(["replay", "policy.yaml", "access.log", "--json"]);
    let report: Value = serde_json::from_str(&output(&mut replay).await).unwrap();
    assert_eq!([&report["requests"], &report["skipped"]], [3_000, 0]);
    let replayed = report["refused"].as_u64().unwrap();
    println!("Envoy refused {refused}, and the replay {replayed}");
    assert!(refused > 900 && replayed.abs_diff(refused) * 100 <= refused);
}

#[tokio::test]
async fn the_exported_files_are_enough_to_run_envoy() {
    let (upstream, launch) = (Upstream::start().await, Launch::default());
    let [policy, filter] = ["policy.yaml", "filter.wasm"].map(|name| launch.dir.path().join(name));
    fs::write(&policy, per_ip(1)).unwrap();
    let export = Command::new(tools::weir())
        .args(["export", "filter"])
        .output()
        .unwrap();
    fs::write(&filter, export.stdout).unwrap();

    let mut export = tokio::process::Command::new(tools::weir());
    export
        .args(["export", "envoy", "--listen=0", "--report=0"])
        .arg(policy)
        .arg("--filter")
        .arg(filter);
    export.arg(format!(
        "--upstream=localhost:{}",
        upstream.address().port()
    ));
    let bootstrap = serde_saphyr::from_str(&output(&mut export).await).unwrap();
    let envoy = Envoy::start(&bootstrap, launch).await;
    let address = envoy.listener(weir_deploy::TRAFFIC_LISTENER).await;
    for status in [200, 429] {
        assert_eq!(Call::get("/").send(address).await.status, status);
    }
}
