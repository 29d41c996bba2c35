//! The relabelling for meshes, in Prometheus.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use weir_e2e::{Call, Plan, Process, eventually, tools};

#[tokio::test]
#[ignore = "needs Prometheus; run `cargo xtask verify prometheus`"]
async fn relabelled_stats_are_those_that_the_dashboard_and_alerts_read() {
    let policy = "
name: my_shop
limits:
  - { name: rate_limit_a, token_bucket: { rate: 9/s } }
  - { name: pool, concurrency: { limit: 9 }, queue: {} }
  - { name: fuse, breaker: {} }";
    let (tagged, mut bare) = (Plan::new(policy).await, Plan::new(policy).await);
    bare.bootstrap
        .as_object_mut()
        .unwrap()
        .remove("stats_config");
    let proxies = [tagged.start().await, bare.start().await];
    let relabelling: Value =
        serde_saphyr::from_str(include_str!("../../../../../monitoring/relabel.yaml")).unwrap();
    let mut jobs = Vec::new();
    for (name, proxy) in ["tagged", "bare"].iter().zip(&proxies) {
        proxy.send(&Call::get("/")).await;
        proxy.until_stat("fuse", "admitted", 1).await;
        let mut job = relabelling.clone();
        job["job_name"] = json!(name);
        job["metrics_path"] = json!("/stats/prometheus");
        job["static_configs"] = json!([{ "targets": [proxy.envoy.admin_address().to_string()] }]);
        jobs.push(job);
    }
    let alerts = tools::checkout().join("monitoring/alerts.yaml");
    let config = json!({ "global": { "scrape_interval": "1s" }, "rule_files": [alerts], "scrape_configs": jobs });
    let (dir, address) = (
        TempDir::new().unwrap(),
        ([127, 0, 0, 1], tools::free_port()).into(),
    );
    fs::write(dir.path().join("prometheus.yml"), config.to_string()).unwrap();
    let mut command = Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command.arg(format!("--web.listen-address={address}"));
    let mut prometheus = Process::spawn_in(command, dir);
    prometheus.until_it_says("ready to receive").await.unwrap();

    let series = async |job: &str| {
        let query = format!("/api/v1/query?query=%7Bjob=%22{job}%22,__name__=~%22weir_.*%22%7D");
        let found = Call::get(&query).send(address).await.json();
        let name = |it: &Value| {
            ["__name__", "policy", "limit"].map(|label| it["metric"][label].to_string())
        };
        BTreeSet::from_iter(found["data"]["result"].as_array().unwrap().iter().map(name))
    };
    for job in ["tagged", "bare"] {
        eventually("a scrape", async || series(job).await.len() > 20).await;
    }
    assert_eq!(series("bare").await, series("tagged").await);
}
