//! An API with paying customers: three Envoys, one ledger and its operator.

use std::collections::HashMap;

use futures_util::future::join_all;
use serde_json::Value;

use crate::{Call, Connection, Ledger, Operator, Plan, Proxy, Upstream, Valkey, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoreKind {
    File,
    Valkey,
    Cluster,
}

impl StoreKind {
    /// Its servers, and its location for a ledger. `login` is empty, or `user:password@`.
    pub async fn start(self, config: &str, login: &str) -> (Vec<Valkey>, String) {
        let (servers, scheme) = match self {
            Self::File => return (Vec::new(), "ledger.redb".into()),
            Self::Valkey => (vec![Valkey::start(config).await], "redis"),
            Self::Cluster => (Valkey::cluster(config).await, "redis+cluster"),
        };
        let location = format!("{scheme}://{login}127.0.0.1:{}", servers[0].port);
        (servers, location)
    }
}

pub struct Shop {
    pub proxies: Vec<Proxy>,
    pub connections: Vec<Connection>,
    pub ledger: Ledger,
    pub operator: Operator,
    pub servers: Vec<Valkey>,
    pub upstream: Upstream,
}

impl Shop {
    pub const POLICY: &str = "
name: shop
fleet: { cluster: ledger, timeout: 2s, on_failure: closed }
keys:
  account: { header: x-account, show: true }
  quota: { header: x-quota }
  since: { header: x-since }
  api_key: { header: x-api-key }
limits:
  - name: monthly
    per: [account]
    fixed_window:
      limit: { key: quota, default: 5, max: 10000000 }
      window: 1mo
      starts: { key: since }
    notify: [0.8, 1]
  - name: keys
    match: { prefix: /keyed }
    per: [account, api_key]
    sliding_window: { limit: 100, window: 1d }
";
    /// What the docs say that a ledger's user needs.
    pub const RIGHTS: &str = "~weir:* +eval +time +mget +set +select +ping +role +cluster|slots +asking +scan +dbsize +pttl";
    pub const WEBHOOK_SECRET: &str = "whsec_dHdlbnR5LWZvdXIgYnl0ZXMgb2Yga2V5";

    pub async fn start(store: StoreKind, flags: &[&str]) -> Self {
        let user = format!("user weir on >secret {}", Self::RIGHTS);
        let (servers, location) = store.start(&user, "weir:secret@").await;
        let ledger = Ledger::start_with(&location, |weir| {
            weir.args(flags).envs(Operator::ENVIRONMENT);
            weir.env("WEIR_WEBHOOK_SECRET", Self::WEBHOOK_SECRET);
        });
        let (ledgers, upstream) = ([ledger.await.expect("a ledger")], Upstream::start().await);
        let start = async |()| {
            let mut plan = Plan::in_fleet(Self::POLICY, &ledgers, upstream.address()).await;
            plan.launch.workers = 2;
            plan.start().await
        };
        let proxies = join_all([(); 3].map(start)).await;
        let [ledger] = ledgers;
        Self {
            connections: join_all(proxies.iter().map(|it| Connection::http2(it.address))).await,
            operator: Operator::of(ledger.address, Self::POLICY).await,
            proxies,
            ledger,
            servers,
            upstream,
        }
    }

    pub fn call(account: &str) -> Call {
        Call::get("/").header("x-account", account)
    }

    /// The status from one of the proxies. A 503 says only that the machine is busy, so it is tried again.
    pub async fn send(&self, turn: usize, call: &Call) -> u16 {
        let mut status = 0;
        eventually("the ledger to be reached", async || {
            status = self.connections[turn % 3].send(call).await.status;
            status != 503
        })
        .await;
        status
    }

    /// Has customers with limits and billing days of their own send requests, some past their limits.
    /// Returns the upstream's count for each.
    pub async fn serve_customers(&self, customers: usize) -> HashMap<String, u64> {
        let customer = async |n: usize| {
            let call = Self::call(&format!("c-{n}"))
                .header("x-quota", (2 + n % 5).to_string())
                .header("x-since", format!("2024-01-{:02}", 1 + n % 31));
            for turn in 0..=n % 7 {
                let status = self.send(n + turn, &call).await;
                assert!([200, 429].contains(&status), "{status}");
            }
        };
        for first in (0..customers).step_by(100) {
            join_all((first..customers.min(first + 100)).map(&customer)).await;
        }
        let mut counts = HashMap::new();
        for seen in self.upstream.take_seen() {
            let account = seen.header("x-account").expect("an account");
            *counts.entry(account.to_owned()).or_default() += 1;
        }
        counts
    }

    /// Every caller's row, once proxies hold nothing.
    pub async fn export(&self) -> Vec<Value> {
        let mut rows = Vec::new();
        eventually("leases to come back", async || {
            rows = self.operator.rows("usage --limit monthly").await;
            rows.iter().all(|row| row["held"] == 0)
        })
        .await;
        rows
    }

    /// What each account has used.
    pub fn used(rows: &[Value]) -> HashMap<String, u64> {
        let entry = |row: &Value| {
            Some((
                row["keys"]["account"].as_str()?.to_owned(),
                row["used"].as_u64()?,
            ))
        };
        let used: HashMap<_, _> = rows.iter().filter_map(entry).collect();
        assert_eq!(used.len(), rows.len(), "a row is unnamed or repeated");
        used
    }
}
