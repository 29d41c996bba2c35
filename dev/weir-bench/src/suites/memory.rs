//! How Envoy's resident memory grows with the number of keys.

use serde_json::json;

use crate::compare::Runner;
use crate::contender::Contender;
use crate::load::Load;
use crate::nginx::Nginx;
use crate::policies::{PLENTY, per_key, policy};
use crate::table::Table;

const COLUMNS: [&str; 4] = ["", "Keys", "Growth", "Bytes/key"];

pub async fn per_key_cost() {
    let mut table = Table::new("Memory for each key", &COLUMNS);
    measure(&mut table, "Wasm", &weir(), &[1_000_000]).await;
    measure(&mut table, "Native", &weir().native(), &[1_000_000]).await;
    // Its cost is the same for each key, so fewer will do.
    let envoy = Contender::local_ratelimit(PLENTY, 1, "3600s");
    measure(&mut table, "`local_ratelimit`", &envoy, &[250_000]).await;
    table.print();
}

pub async fn flood() {
    let mut table = Table::new("Memory past `max_keys`", &COLUMNS);
    let stops = [1, 2, 3, 5, 10].map(|millions| millions * 1_000_000);
    measure(&mut table, "Weir", &weir(), &stops).await;
    table.print();
}

/// A bucket so slow that no key's entry expires during the run.
fn weir() -> Contender {
    let bucket = json!({ "rate": "1/h", "burst": PLENTY });
    Contender::Weir(policy([per_key("token_bucket", bucket)]))
}

async fn measure(table: &mut Table, name: &str, contender: &Contender, stops: &[u64]) {
    let nginx = Nginx::start(&[]).await;
    let mut runner = Runner::start(contender, &nginx, 1).await;
    // Connections, buffers and compiled code are in the baseline.
    runner
        .round(Load {
            keys: 1,
            ..Load::default()
        })
        .await;
    runner.answered = 0;
    let baseline = runner.proxy.envoy.resident_bytes();

    let every_key_new = Load {
        keys: 100_000_000,
        ..Load::default()
    };
    for &keys in stops {
        while runner.answered < keys {
            assert_eq!(
                runner.round(every_key_new).await.sent.refused,
                0,
                "{name} refused new keys"
            );
        }
        let growth = runner.proxy.envoy.resident_bytes().saturating_sub(baseline) as f64;
        table.row([
            name.into(),
            runner.answered.to_string(),
            format!("{:.1} MB", growth / 1e6),
            format!("{:.0}", growth / runner.answered as f64),
        ]);
    }
}
