//! The state that a root context shares with its streams.

use proxy_wasm::hostcalls;
use weir_core::Request;
use weir_core::host::Worker;
use weir_policy::KeyId;

use crate::host::Envoy;
use crate::shared_data::{Cells, Limiter};
use crate::stats::Stats;
use crate::system::{self, Clock};

pub struct Plugin {
    pub worker: Worker<Cells>,
    pub envoy: Envoy,
    pub clock: Clock,
    stats: Stats,
    /// Empty unless the VM's environment asks for keys in the access log.
    logged_keys: Vec<KeyId>,
}

impl Plugin {
    pub fn new(root: u32, limiter: Limiter) -> Self {
        let mut plugin = Self {
            envoy: Envoy::new(root, limiter.policy()),
            clock: Clock::default(),
            stats: Stats::default(),
            logged_keys: match system::variable("WEIR_LOG_KEYS").as_deref() {
                Some(b"1") => limiter.policy().keys_to_log(),
                _ => Vec::new(),
            },
            worker: Worker::new(limiter),
        };
        plugin.publish_stats();
        plugin
    }

    pub fn publish_stats(&mut self) {
        self.stats.publish(&mut self.worker.limiter);
    }

    pub fn log_keys(&self, request: &impl Request) {
        if !self.logged_keys.is_empty() {
            let label = self.worker.limiter.label(&self.logged_keys, request);
            let _ = hostcalls::set_property(vec!["weir_keys"], Some(label.as_bytes()));
        }
    }
}
