//! The dashboard, the alert rules and the docs name the metrics that Envoy really serves.

use std::collections::BTreeSet;

use serde_json::Value;
use weir_e2e::{Call, Ledger, Plan, Upstream};

fn metrics(text: &str) -> BTreeSet<&str> {
    let words =
        text.split(|character: char| character != '_' && !character.is_ascii_alphanumeric());
    words.filter(|word| word.starts_with("weir_")).collect()
}

#[tokio::test]
async fn every_metric_that_is_used_exists_and_every_one_that_exists_is_documented() {
    let policy = "
name: weir
fleet: { cluster: ledger }
costs: { tokens: { response_header: x-tokens } }
limits:
  - { name: pool, scope: proxy, cost: tokens, concurrency: { limit: 9 }, queue: {} }
  - { name: rate, per: [ip], token_bucket: { rate: 9/s }, defer: {} }
  - { name: fuse, breaker: {} }";
    let (ledgers, upstream) = (
        [Ledger::start("ledger.redb").await],
        Upstream::start().await,
    );
    let plan = Plan::in_fleet(policy, &ledgers, upstream.address()).await;
    let proxy = plan.start().await;
    proxy.send(&Call::get("/")).await;
    proxy.until_stat("fuse", "admitted", 1).await;
    let text = proxy.envoy.admin("/stats/prometheus").await.text();
    let labelled = |line: &&str| line.contains("policy=\"weir\"") && line.contains("limit=\"");
    let samples = Vec::from_iter(text.lines().filter(labelled)).join("\n");
    let served = metrics(&samples);

    for file in [
        include_str!("../../../../monitoring/dashboard.json"),
        include_str!("../../../../monitoring/alerts.yaml"),
    ] {
        let used = metrics(file);
        assert!(
            !used.is_empty() && used.is_subset(&served),
            "{:?}",
            &used - &served
        );
    }
    let relabelling: Value =
        serde_saphyr::from_str(include_str!("../../../../monitoring/relabel.yaml")).unwrap();
    let regex = relabelling["metric_relabel_configs"][0]["regex"]
        .as_str()
        .unwrap();
    let stats = regex
        .trim_end_matches(')')
        .rsplit_once('(')
        .unwrap()
        .1
        .split('|');
    let relabelled = Vec::from_iter(stats.map(|stat| format!("weir_{stat}"))).join(" ");
    assert_eq!(metrics(&relabelled), served, "see monitoring/relabel.yaml");
    let page = include_str!("../../../../docs/observe.md");
    assert_eq!(metrics(page.split_once("## Metrics").unwrap().1), served);
}
