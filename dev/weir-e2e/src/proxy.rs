//! Envoy with Weir, in front of a scripted upstream.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use futures_util::future::join_all;
use serde_json::Value;
use weir_deploy::{Options, REPORT_LISTENER, TRAFFIC_LISTENER, WATCHED_FILTERS};

use crate::plan::{ACCESS_LOG, deploy};
use crate::{Call, Connection, Envoy, Plan, Reply, Script, Upstream, eventually};

pub struct Proxy {
    pub envoy: Envoy,
    pub upstream: Upstream,
    /// The traffic listener.
    pub address: SocketAddr,
    pub report_address: SocketAddr,
    options: Options,
}

impl Proxy {
    /// With the generated configuration as it is. Use a [`Plan`] to change that.
    pub async fn start(policy: &str) -> Self {
        Plan::new(policy).await.start().await
    }

    pub(crate) async fn new(envoy: Envoy, upstream: Upstream, options: Options) -> Self {
        Self {
            address: envoy.listener(TRAFFIC_LISTENER).await,
            report_address: envoy.listener(REPORT_LISTENER).await,
            envoy,
            upstream,
            options,
        }
    }

    /// On a new connection, which any worker may take.
    pub async fn send(&self, call: &Call) -> Reply {
        call.send(self.address).await
    }

    /// Sends a call that the upstream answers with `script`.
    pub async fn exchange(&self, call: &Call, script: Script) -> Reply {
        self.send(&self.upstream.script(call.clone(), script)).await
    }

    /// An HTTP/2 connection to each worker. Open no others meanwhile.
    pub async fn workers(&self) -> Workers {
        let pattern = "listener.*worker_.*downstream_cx_total";
        let mut found = BTreeMap::new();
        let mut before = self.envoy.stats(pattern).await;
        while found.len() < self.envoy.workers() {
            let connection = Connection::http2(self.address).await;
            let mut after = BTreeMap::new();
            eventually("a worker to accept", async || {
                after = self.envoy.stats(pattern).await;
                after != before
            })
            .await;
            let worker = after.iter().find(|&(name, n)| before.get(name) != Some(n));
            found.insert(worker.expect("a changed count").0.clone(), connection);
            before = after;
        }
        Workers(found.into_values().collect())
    }

    /// Returns once every worker has the new policy.
    pub async fn reload(&self, policy: &str) {
        let files = deploy(policy, self.options.clone()).watched_files();
        for (name, (path, content)) in WATCHED_FILTERS.iter().zip(files) {
            let stat = format!("extension_config_discovery.http_filter.{name}.config_reload");
            let before = self.envoy.stat(&stat).await;
            let content = content.to_string();
            if std::fs::read_to_string(&path).is_ok_and(|old| old == content) {
                continue;
            }
            self.envoy.replace_file(path.as_ref(), &content);
            eventually("a reload", async || self.envoy.stat(&stat).await > before).await;
        }
    }

    /// What `weir top` reads.
    pub async fn report(&self) -> Value {
        Call::get("/").send(self.report_address).await.json()
    }

    /// One of a limit's stats as last flushed.
    pub async fn stat(&self, limit: &str, stat: &str) -> u64 {
        let pattern = format!("wasmcustom.weir.policy.*[.]limit[.]{limit}[.]{stat}$");
        self.envoy.stats(&pattern).await.values().sum()
    }

    pub async fn until_stat(&self, limit: &str, stat: &str, value: u64) {
        let what = format!("{stat} of {limit} to be {value}");
        eventually(&what, async || self.stat(limit, stat).await == value).await;
    }

    /// The access log, once it has this many lines.
    pub async fn access_log(&self, lines: usize) -> Vec<String> {
        let read = || self.envoy.read(ACCESS_LOG);
        let has_lines = async || read().matches('\n').count() >= lines;
        eventually("the access log", has_lines).await;
        read().lines().map(String::from).collect()
    }
}

/// One connection to each worker.
#[derive(Clone)]
pub struct Workers(Vec<Connection>);

impl Workers {
    /// Counts round and round the workers.
    pub fn nth(&self, n: usize) -> &Connection {
        &self.0[n % self.0.len()]
    }

    /// Sends all the calls at once, dealt out among the workers.
    pub async fn send_all(&self, calls: impl IntoIterator<Item = Call>) -> Vec<Reply> {
        let send = |(n, call)| async move { self.nth(n).send(&call).await };
        join_all(calls.into_iter().enumerate().map(send)).await
    }
}
