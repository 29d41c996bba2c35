//! `weir run` and `weir export envoy --dir` with TLS, filters of the user's own, and reloads.

use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;
use weir_deploy::TRAFFIC_LISTENER;
use weir_e2e::{Call, Connection, Envoy, Gate, Launch, Run, Script, Upstream, eventually, tools};

use crate::support::certificates::Authority;
use crate::support::https::Https;
use crate::support::output;

/// The status that curl gets, which is 000 if a handshake fails.
async fn curl(dir: &Path, port: u16, flags: &str) -> String {
    let mut curl = Command::new("curl");
    curl.current_dir(dir).args(flags.split(' '));
    curl.args([
        "-q",
        "-s",
        "--noproxy",
        "*",
        "-o",
        "body",
        "-w",
        "%{http_code}",
        "-H",
        "x-plan: gold",
    ]);
    let output = curl
        .arg(format!("https://localhost:{port}/a"))
        .output()
        .await;
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[tokio::test]
async fn tls_on_both_sides_is_verified_and_an_earlier_filter_supplies_a_key() {
    let policy = "
keys: { plan: { attribute: metadata.filter_metadata.shop.plan, show: true } }
limits:
  - name: callers
    match: { keys: { plan: gold } }
    per: peer
    count: { status: 2xx }
    sliding_window: { limit: 1, window: 1h }";
    let filter = "
name: plan
typed_config:
  '@type': type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
  request_rules: [{ header: x-plan, on_header_present: { metadata_namespace: shop, key: plan } }]";
    let (files, authority, stranger) =
        (TempDir::new().unwrap(), Authority::new(), Authority::new());
    let dir = files.path();
    for (name, text) in [
        ("ca", authority.pem()),
        ("renewed-ca", stranger.pem()),
        ("filter", filter.into()),
    ] {
        fs::write(dir.join(name), text).unwrap();
    }
    for name in ["localhost", "ada", "bob"] {
        authority.server(name).save(dir, name);
    }
    stranger.server("ada").save(dir, "forged");
    let upstream = Upstream::start().await;
    let https = Https::start(&stranger.server("localhost"), upstream.address()).await;
    let mut run = Run::start(policy, https.url(), |weir| {
        for (flag, file) in [
            ("--tls-cert", "localhost.crt"),
            ("--tls-key", "localhost.key"),
            ("--client-ca", "ca"),
            ("--upstream-ca", "ca"),
            ("--filter-before", "filter"),
        ] {
            weir.arg(flag).arg(dir.join(file));
        }
        weir.arg("--workers=1");
    })
    .await;
    let port = run.address.port();
    let status = async |name: &str, more: &str| {
        curl(
            dir,
            port,
            &format!("--cert {name}.crt --key {name}.key --cacert {more}"),
        )
        .await
    };

    assert_eq!(curl(dir, port, "--cacert ca").await, "000");
    assert_eq!(status("forged", "ca").await, "000");
    // The upstream's certificate is from a stranger, and then for another name.
    assert_eq!(status("ada", "ca").await, "503");
    https.present(&authority.server("other.test"));
    assert_eq!(status("ada", "ca").await, "503");
    assert!(upstream.take_seen().is_empty());

    https.present(&authority.server("localhost"));
    assert_eq!(status("ada", "ca --http2").await, "200");
    assert_eq!(status("ada", "ca --http1.1").await, "429");
    let host = format!("localhost:{}", https.port);
    assert_eq!(upstream.take_seen()[0].header("host"), Some(&*host));
    assert_eq!(*https.names.lock().unwrap(), [Some("localhost".to_owned())]);

    stranger.server("localhost").save(dir, "localhost");
    eventually("the renewal", async || {
        status("bob", "renewed-ca").await == "200"
    })
    .await;
    run.stop().await.unwrap();
    // The log has the host that the caller named, so that a replay matches as Weir did.
    let log = fs::read_to_string(run.process.dir().join("access.log")).unwrap();
    assert!(
        log.contains(&format!("\"localhost:{port}\"")) && log.contains("HTTP/2"),
        "{log}"
    );
}

#[tokio::test]
async fn the_openai_sdk_reaches_a_provider_that_the_system_trusts_and_no_other() {
    let (dir, authority, upstream) = (
        TempDir::new().unwrap(),
        Authority::new(),
        Upstream::start().await,
    );
    let usage = json!({ "prompt_tokens": 7, "completion_tokens": 5 });
    let reply = json!({ "choices": [{ "message": { "content": "Hello" } }], "usage": usage });
    upstream.answer(move |_| Script::json(&reply));
    let https = Https::start(&Authority::new().server("localhost"), upstream.address()).await;
    let system = dir.path().join("authorities");
    fs::write(&system, authority.pem()).unwrap();
    let policy = include_str!("../../../../envoy/llm-gateway.yaml");
    let mut run = Run::start(policy, https.url(), |weir| {
        _ = weir.arg("--workers=1").env("SSL_CERT_FILE", &system)
    })
    .await;
    let mut sdk = Command::new(tools::python());
    sdk.arg(tools::checkout().join("dev/weir-e2e/tests/envoy/clients/chat_with_openai.py"));
    sdk.arg(run.address.to_string());

    let refused = output(&mut sdk).await;
    assert!(
        refused.starts_with("503") && upstream.take_seen().is_empty(),
        "{refused}"
    );
    https.present(&authority.server("localhost"));
    assert_eq!(output(&mut sdk).await, "Hello\n");
    assert_eq!(
        upstream.take_seen()[0].header("authorization"),
        Some("Bearer sk-test")
    );
    run.stop().await.unwrap();
    let log = fs::read_to_string(run.process.dir().join("access.log")).unwrap();
    assert!(log.contains("tokens:12"), "{log}");
}

#[tokio::test]
async fn exporting_to_a_directory_again_keeps_usage_listeners_and_streams() {
    let (upstream, mut launch) = (Upstream::start().await, Launch::default());
    launch.workers = 1;
    let dir = launch.dir.path().to_owned();
    let export = async |keys: &str, limit: u32| {
        let limits = format!("[{{ name: all, sliding_window: {{ limit: {limit}, window: 1h }} }}]");
        fs::write(
            dir.join("policy"),
            format!("{{ keys: {keys}, limits: {limits} }}"),
        )
        .unwrap();
        let mut weir = Command::new(tools::weir());
        weir.current_dir(&dir)
            .arg("export")
            .arg("envoy")
            .arg("policy");
        weir.args(["--dir=out", "--listen=0", "--report=0"]);
        weir.args(tools::host_flag());
        output(weir.arg(format!("--upstream={}", upstream.address()))).await;
        fs::read_to_string(dir.join("out/envoy.yaml")).unwrap()
    };
    let bootstrap = export("{}", 2).await;
    // Its first comment holds the command to run, with any variables.
    let command = bootstrap.split('`').nth(1).unwrap().split(' ');
    let variables = command.filter_map(|word| word.split_once('='));
    (launch.env).extend(variables.map(|(name, value)| (name.into(), value.into())));
    let envoy = Envoy::start(&serde_saphyr::from_str(&bootstrap).unwrap(), launch).await;
    let address = envoy.listener(TRAFFIC_LISTENER).await;
    let gate = Gate::default();
    let events = Script::event_stream().data("one").wait(&gate).data("two");
    let streaming = Connection::http1(address).await;
    let stream = streaming
        .open(&upstream.script(Call::get("/"), events))
        .await;
    let connection = Connection::http1(address).await;
    assert_eq!(
        connection
            .send(&Call::get("/?token=open"))
            .await
            .remaining("all"),
        Some(0)
    );

    assert_eq!(export("{ token: { query: token } }", 5).await, bootstrap);
    let reloads = "extension_config_discovery.http_filter.weir.config_reload";
    eventually("a reload", async || envoy.stat(reloads).await == 2).await;
    let reply = connection.send(&Call::get("/after?token=s3cret")).await;
    assert_eq!(
        (reply.remaining("all"), reply.header("connection")),
        (Some(2), None)
    );
    let changes = envoy
        .stats("listener_manager.*(modified|draining|in_place)")
        .await;
    assert!(
        changes.len() > 2 && changes.values().all(|count| *count == 0),
        "{changes:?}"
    );
    gate.open();
    assert_eq!(stream.finish().await.text(), "onetwo");

    eventually("the log", async || {
        envoy.read("stdout.log").contains("GET /after HTTP")
    })
    .await;
    let log = envoy.read("stdout.log");
    assert!(
        log.contains("token=open") && !log.contains("s3cret"),
        "{log}"
    );
}
