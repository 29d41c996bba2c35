//! Stores that release 0.1.0 wrote, and proxies and ledgers of different releases.
//!
//! That release's `weir run` and `weir ledger` made the stores in `stores/`, by admitting 240 requests
//! to each limit of `POLICY`.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use flate2::read::GzDecoder;
use tempfile::TempDir;
use tokio::process::Command;
use weir_e2e::ledger_client::lease_call;
use weir_e2e::{Call, Ledger, Run, Script, Upstream, Valkey, eventually, tools};

use crate::support::output;

const POLICY: &str = "
name: shop
fleet: { cluster: ledger, timeout: 2s }
keys: { user: { header: x-user } }
limits:
  - { name: fixed, match: { path: /fixed }, per: user, fixed_window: { limit: 1000, window: 24mo } }
  - { name: sliding, match: { path: /sliding }, per: user, sliding_window: { limit: 1000, window: 1000d } }
  - { name: bucket, match: { path: /bucket }, per: user, token_bucket: { rate: 1/1000d, burst: 1000 } }
  - { name: closed, match: { path: /closed }, per: user, on_failure: closed, fixed_window: { limit: 1000, window: 1mo } }
";
/// In days since the Unix epoch: when the stores were written, and when their fixed window ends.
const WRITTEN: u64 = 20_820;
const WINDOW_END: u64 = 21_184;

fn store(name: &str) -> PathBuf {
    tools::checkout()
        .join("dev/weir-e2e/tests/envoy/stores")
        .join(name)
}

fn call(limit: &str) -> Call {
    Call::get(&format!("/{limit}")).header("x-user", "ann")
}

async fn assert_usage_is_kept(ledger: Ledger) {
    let upstream = Upstream::start().await;
    let mut proxy = Run::in_fleet(POLICY, &ledger, upstream.address(), &[]).await;
    // The ledger goes by the real clock, so usage ends when its window does.
    let today = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() / 86_400;
    let periods = today.saturating_sub(WRITTEN) / 1000;
    let kept = [
        ("fixed", if today < WINDOW_END { 240 } else { 0 }),
        ("sliding", if periods == 0 { 240 } else { 0 }),
        ("bucket", 240 - periods),
    ];
    for (limit, used) in kept {
        assert_eq!(
            proxy.send(&call(limit)).await.remaining(limit),
            Some(999 - used)
        );
    }
    proxy.stop().await.unwrap();
    assert_eq!(
        ledger.usage(POLICY, "fixed", "ann").await,
        (kept[0].1 + 1, 0)
    );
}

#[tokio::test]
async fn a_file_of_version_1_opens_with_its_usage() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("ledger.redb");
    let mut packed = GzDecoder::new(File::open(store("version-1.redb.gz")).unwrap());
    io::copy(&mut packed, &mut File::create(&path).unwrap()).unwrap();
    assert_usage_is_kept(Ledger::start(path.to_str().unwrap()).await).await;
}

#[tokio::test]
async fn a_valkey_of_version_1_opens_with_its_usage() {
    let valkey = Valkey::start("").await;
    let commands = fs::read_to_string(store("version-1.valkey")).unwrap();
    assert_eq!(
        valkey.ask(&commands).await.matches("+OK").count(),
        commands.lines().count()
    );
    assert_usage_is_kept(Ledger::start(&valkey.url()).await).await;
}

#[tokio::test]
async fn a_ledger_names_the_version_that_it_cannot_read() {
    let mut ledger = Ledger::start("ledger.redb").await;
    let reply = lease_call(vec![1, 0]).send(ledger.address).await;
    assert_eq!(reply.status, 400);
    let words = format!(
        "version 1, and this release reads version {}",
        weir_core::wire::VERSION
    );
    ledger.process.until_it_says(&words).await.unwrap();
}

#[tokio::test]
async fn a_proxy_says_that_its_ledger_is_of_another_release_and_follows_on_failure() {
    let (upstream, old_ledger) = (Upstream::start().await, Upstream::start().await);
    old_ledger.answer(|seen| match &*seen.path {
        "/healthz" => Script::ok(),
        _ => Script::status(400)
            .data("the request is not from a filter that this ledger understands\n"),
    });
    let mut proxy = Run::start(POLICY, upstream.address(), |weir| {
        weir.args(["--workers=1", &format!("--ledger={}", old_ledger.address())]);
        weir.env("WEIR_DIGEST_KEY", Ledger::DIGEST_KEY);
    })
    .await;
    assert_eq!(proxy.send(&call("closed")).await.status, 503);
    assert_eq!(proxy.send(&call("fixed")).await.status, 200);
    proxy
        .process
        .until_it_says("run the same release")
        .await
        .unwrap();
    let mut top = Command::new(tools::weir());
    top.args(["top", &format!("--report={}", proxy.report_address)]);
    eventually("the cause in `weir top`", async || {
        output(&mut top).await.contains("run the same release")
    })
    .await;
}
