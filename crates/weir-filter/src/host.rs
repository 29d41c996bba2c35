//! A root context's calls.

use std::cell::RefCell;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weir_core::store::Pages;
use weir_core::{Instant, StatKind};
use weir_envoy::{Call, Envoy, LogLevel, StatName};
use weir_policy::Span;

use crate::shared_data::EnvoyData;
use crate::{abi, headers, system};

thread_local! {
    /// Every stat that this VM has defined. Envoy keeps each definition for good, even a repeated
    /// one, so a reload must not make them again.
    static DEFINED: RefCell<FxHashMap<String, Option<u32>>> = RefCell::default();
}

#[derive(Default)]
pub struct Host {
    /// The id of each call, by Envoy's token.
    pub calls: FxHashMap<u32, u64>,
    /// The streams that have an answer to handle.
    pub scheduled: VecDeque<u32>,
    /// Envoy's id for each mailbox's shared queue.
    queues: FxHashMap<u32, u32>,
}

impl Host {
    fn queue(&mut self, mailbox: u32) -> Option<u32> {
        if let Some(queue) = self.queues.get(&mailbox) {
            return Some(*queue);
        }
        let queue = abi::resolve_queue(&queue_name(mailbox))?;
        self.queues.insert(mailbox, queue);
        Some(queue)
    }
}

impl Envoy for Host {
    type Cells = Pages<EnvoyData>;

    /// Envoy nests the replies of one callback on its native stack, which a few hundred overflow.
    const ANSWERS_PER_CALL: Option<usize> = Some(48);

    fn monotonic_time() -> Instant {
        Instant(system::micros(wasi::CLOCKID_MONOTONIC))
    }

    fn wall_time() -> Span {
        Span(system::micros(wasi::CLOCKID_REALTIME))
    }

    fn log(level: LogLevel, message: &str) {
        abi::log(level as u32, message);
    }

    fn define_stat(&mut self, name: StatName<'_>, kind: StatKind) -> Option<u32> {
        let is_gauge = matches!(kind, StatKind::Gauge(_));
        DEFINED.with_borrow_mut(|defined| {
            *defined
                .entry(name.to_string())
                .or_insert_with_key(|name| abi::define_metric(is_gauge, name))
        })
    }

    fn add_to_counter(&mut self, id: u32, added: u64) {
        abi::increment_metric(id, added.try_into().unwrap_or(i64::MAX));
    }

    fn set_gauge(&mut self, id: u32, level: u64) {
        abi::record_metric(id, level);
    }

    fn call(&mut self, id: u64, call: Call<'_>) -> bool {
        let pairs = call.headers.iter();
        let map =
            headers::serialise(pairs.map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        let token = abi::http_call(call.cluster, &map, &call.body, millis(call.timeout));
        self.calls.extend(token.map(|token| (token, id)));
        token.is_some()
    }

    fn listen(&mut self, mailbox: u32) {
        // Registering again takes the queue over. Envoy calls once for each new message, so any that
        // the last owner left unread would make every later one late.
        if let Some(queue) = abi::register_queue(&queue_name(mailbox)) {
            while abi::dequeue(queue).is_some() {}
            self.queues.insert(mailbox, queue);
        }
    }

    fn wake(&mut self, mailbox: u32, line: u64) {
        if let Some(queue) = self.queue(mailbox) {
            abi::enqueue(queue, &line.to_le_bytes());
        }
    }

    fn set_timer(&mut self, after: Option<Span>) {
        abi::set_tick_period(after.map_or(0, millis));
    }

    fn schedule(&mut self, stream: u64) {
        self.scheduled.push_back(stream as u32);
    }
}

/// Takes the next message that [`Host::wake`] put in a shared queue.
pub fn read_wake(queue: u32) -> Option<u64> {
    Some(u64::from_le_bytes(abi::dequeue(queue)?.try_into().ok()?))
}

/// Never zero, which to Envoy means no timer at all.
fn millis(span: Span) -> u32 {
    span.ceil_millis().clamp(1, u32::MAX.into()) as u32
}

fn queue_name(mailbox: u32) -> String {
    format!("weir/mailbox/{mailbox}")
}
