//! The core's stats as Envoy's.

use std::cell::RefCell;

use proxy_wasm::hostcalls;
use proxy_wasm::types::MetricType;
use rustc_hash::FxHashMap;
use weir_core::{Stat, StatKind};

use crate::shared_data::Limiter;

thread_local! {
    /// Every stat that this VM has defined. Envoy keeps each definition for good, even a repeated
    /// one, so a reload must not make them again.
    static DEFINED: RefCell<FxHashMap<String, Option<u32>>> = RefCell::default();
}

#[derive(Default)]
pub struct Stats {
    ids: FxHashMap<(usize, &'static str), Option<u32>>,
}

impl Stats {
    pub fn publish(&mut self, limiter: &mut Limiter) {
        while let Some(stat) = limiter.poll_stat() {
            let id = *self
                .ids
                .entry((stat.limit, stat.name))
                .or_insert_with(|| define(limiter, &stat));
            let _ = match (id, stat.kind) {
                // Envoy rejects an increment of zero.
                (Some(id), StatKind::Counter(added @ 1..)) => {
                    hostcalls::increment_metric(id, added.try_into().unwrap_or(i64::MAX))
                }
                (Some(id), StatKind::Gauge(Some(level))) => hostcalls::record_metric(id, level),
                _ => Ok(()),
            };
        }
    }
}

fn define(limiter: &Limiter, stat: &Stat) -> Option<u32> {
    // A plugin's name, which stands in for a policy's, may hold dots; they would break the labels.
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
    let policy = limiter.name().replace(|letter| !is_plain(letter), "_");
    let limit = &limiter.policy().limits.get(stat.limit)?.name;
    let kind = match stat.kind {
        StatKind::Counter(_) => MetricType::Counter,
        StatKind::Gauge(_) => MetricType::Gauge,
    };
    let name = format!("weir.policy.{policy}.limit.{limit}.{}", stat.name);
    DEFINED.with_borrow_mut(|defined| {
        *defined
            .entry(name)
            .or_insert_with_key(|name| hostcalls::define_metric(kind, name).ok())
    })
}
