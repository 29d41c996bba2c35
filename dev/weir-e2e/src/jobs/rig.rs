//! One ledger on a file or two on Valkey, and proxies that keep their addresses when restarted.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::sleep;

use crate::{Call, Ledger, Plan, Proxy, Reply, StoreKind, Upstream, Valkey, eventually, tools};

pub const JOB_KEY: &str = "the key that the tests' jobs are under";
pub const STATE: &str = "weir-job-state";

/// Tests add limits to its end.
pub const POLICY: &str = "
name: shop
fleet: { cluster: ledger, timeout: 2s }
max_body: 2MiB
keys: { user: { header: x-user } }
limits:
  - name: bulk
    match: { prefix: /bulk }
    concurrency: { limit: 10 }
    defer: { when: always, fair: user, size: 10000 }
";

pub struct JobRig {
    pub proxies: Vec<Proxy>,
    pub ledgers: Vec<Ledger>,
    pub upstream: Upstream,
    pub valkey: Vec<Valkey>,
    pub addresses: Vec<SocketAddr>,
    policy: String,
}

impl JobRig {
    pub async fn start(store: StoreKind, policy: &str, proxies: usize) -> Self {
        let address = |_| SocketAddr::from(([127, 0, 0, 1], tools::free_port()));
        let addresses = Vec::from_iter((0..proxies).map(address));
        let (valkey, location) = store.start("", "").await;
        let mut ledgers = Vec::new();
        for _ in 0..1 + usize::from(!valkey.is_empty()) {
            let ledger = Ledger::start_with(&location, |weir| {
                weir.args(addresses.iter().map(|it| format!("--jobs-proxy={it}")));
                weir.env("WEIR_JOB_KEY", JOB_KEY);
            });
            ledgers.push(ledger.await.expect("a ledger"));
        }
        let mut rig = Self {
            proxies: Vec::new(),
            ledgers,
            upstream: Upstream::start().await,
            valkey,
            addresses,
            policy: policy.into(),
        };
        for index in 0..proxies {
            rig.start_proxy(index).await;
        }
        rig
    }

    async fn start_proxy(&mut self, index: usize) {
        let mut plan = Plan::in_fleet(&self.policy, &self.ledgers, self.upstream.address()).await;
        plan.listener()["address"]["socket_address"]["port_value"] =
            self.addresses[index].port().into();
        plan.launch.workers = 2;
        self.proxies.insert(index, plan.start().await);
    }

    /// After SIGKILL.
    pub async fn restart_proxy(&mut self, index: usize) {
        drop(self.proxies.remove(index));
        self.start_proxy(index).await;
    }

    pub async fn send(&self, call: &Call) -> Reply {
        call.send(self.addresses[0]).await
    }

    /// Returns the job's location.
    pub async fn submit(&self, call: &Call) -> String {
        let reply = self.send(call).await;
        assert_eq!(reply.status, 202, "{}", reply.text());
        reply.header("location").expect("a location").into()
    }

    pub async fn poll(&self, user: &str, location: &str) -> Reply {
        self.send(&Call::get(location).header("x-user", user)).await
    }

    /// Polls until the job has ended, or is not found.
    pub async fn outcome(&self, user: &str, location: &str) -> Reply {
        let mut ended = None;
        eventually("a job to end", async || {
            let reply = self.poll(user, location).await;
            match (reply.header(STATE), reply.status) {
                (Some("waiting" | "running"), _) | (None, 429 | 503) => {
                    sleep(Duration::from_millis(50)).await
                }
                _ => ended = Some(reply),
            }
            ended.is_some()
        })
        .await;
        ended.expect("an outcome")
    }

    /// As the first ledger counts them.
    pub async fn jobs(&self, limit: &str, state: &str) -> usize {
        let name = format!(r#"jobs{{limit="{limit}",policy="shop",state="{state}"}}"#);
        self.ledgers[0].metric(&name).await.unwrap_or_default() as usize
    }

    /// It fails only if they stop ending.
    pub async fn until_idle(&self, limit: &str) {
        let open = async || self.jobs(limit, "waiting").await + self.jobs(limit, "running").await;
        while let before @ 1.. = open().await {
            sleep(Duration::from_millis(250)).await;
            eventually("jobs to end", async || open().await < before).await;
        }
    }
}
