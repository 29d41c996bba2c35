//! The core's stats as Envoy's.

use rustc_hash::FxHashMap;
use weir_core::{Limiter, StatKind};

use crate::calls::{Envoy, StatName};

#[derive(Default)]
pub struct Stats {
    ids: FxHashMap<(usize, &'static str), Option<u32>>,
}

impl Stats {
    pub fn publish<E: Envoy>(&mut self, limiter: &mut Limiter<E::Cells>, envoy: &mut E) {
        while let Some(stat) = limiter.poll_stat() {
            let define = || {
                let name = StatName {
                    policy: limiter.name(),
                    limit: &limiter.policy().limits.get(stat.limit)?.name,
                    name: stat.name,
                };
                envoy.define_stat(name, stat.kind)
            };
            let id = self.ids.entry((stat.limit, stat.name));
            match (*id.or_insert_with(define), stat.kind) {
                // Envoy rejects an increment of zero.
                (Some(id), StatKind::Counter(added @ 1..)) => envoy.add_to_counter(id, added),
                (Some(id), StatKind::Gauge(Some(level))) => envoy.set_gauge(id, level),
                _ => {}
            }
        }
    }
}
