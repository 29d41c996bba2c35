//! The core's actions as proxy-wasm host calls.

use std::time::Duration;

use proxy_wasm::hostcalls;
use proxy_wasm::types::MapType;
use rustc_hash::FxHashMap;
use weir_core::host::Host;
use weir_core::{Admission, Refusal};
use weir_policy::{Policy, Span};

use crate::ledger::Ledger;
use crate::shared_data::{Cells, Limiter};

pub struct Envoy {
    /// The admissions of held streams, until each stream's next callback collects its own.
    pub released: FxHashMap<u32, Admission>,
    pub ledger: Option<Ledger>,
    root: u32,
    /// Envoy's id for each mailbox's shared queue.
    queues: FxHashMap<u32, u32>,
}

impl Envoy {
    pub fn new(root: u32, policy: &Policy) -> Self {
        Self {
            released: FxHashMap::default(),
            ledger: policy.fleet.as_ref().map(Ledger::new),
            root,
            queues: FxHashMap::default(),
        }
    }

    fn queue(&mut self, mailbox: u32) -> Option<u32> {
        if let Some(queue) = self.queues.get(&mailbox) {
            return Some(*queue);
        }
        // An empty `vm_id` means this VM's own.
        let queue = hostcalls::resolve_shared_queue("", &queue_name(mailbox)).ok()??;
        self.queues.insert(mailbox, queue);
        Some(queue)
    }

    /// Runs `action` in a stream's context. Returns false if the stream no longer exists.
    fn in_stream(&self, id: u64, action: impl FnOnce()) -> bool {
        let exists = hostcalls::set_effective_context(id as u32).is_ok();
        if exists {
            action();
            let _ = hostcalls::set_effective_context(self.root);
        }
        exists
    }
}

impl Host<Cells> for Envoy {
    fn release(&mut self, id: u64, admission: Admission) -> Option<Admission> {
        let resume = || {
            prepare_upstream(&admission);
            let _ = hostcalls::resume_http_request();
        };
        if !self.in_stream(id, resume) {
            return Some(admission);
        }
        self.released.insert(id as u32, admission);
        None
    }

    fn refuse(&mut self, id: u64, refusal: Refusal, limiter: &Limiter) {
        self.in_stream(id, || send_refusal(&refusal, limiter));
    }

    fn call_ledger(&mut self, id: u64, body: Vec<u8>) -> bool {
        (self.ledger.as_mut()).is_some_and(|ledger| ledger.call(id, &body))
    }

    fn listen(&mut self, mailbox: u32) {
        // Registering again takes the queue over. Envoy calls once for each new message, so any that
        // the last owner left unread would make every later one late.
        if let Ok(queue) = hostcalls::register_shared_queue(&queue_name(mailbox)) {
            while let Ok(Some(_)) = hostcalls::dequeue_shared_queue(queue) {}
            self.queues.insert(mailbox, queue);
        }
    }

    fn wake(&mut self, mailbox: u32, line: u64) {
        if let Some(queue) = self.queue(mailbox) {
            let _ = hostcalls::enqueue_shared_queue(queue, Some(&line.to_le_bytes()));
        }
    }

    fn set_timer(&mut self, after: Option<Span>) {
        // A period of zero stops the timer.
        let millis = after.map_or(0, |after| after.ceil_millis().max(1));
        let _ = hostcalls::set_tick_period(Duration::from_millis(millis));
    }
}

/// Takes the next message that [`Envoy::wake`] put in a shared queue.
pub fn read_wake(queue: u32) -> Option<u64> {
    let message = hostcalls::dequeue_shared_queue(queue).ok()??;
    Some(u64::from_le_bytes(message.try_into().ok()?))
}

fn queue_name(mailbox: u32) -> String {
    format!("weir/mailbox/{mailbox}")
}

/// Edits the current stream's request before it goes upstream.
pub fn prepare_upstream(admission: &Admission) {
    log(admission.log());
    for (name, value) in admission.request_headers() {
        let _ = hostcalls::set_map_value(MapType::HttpRequestHeaders, name, Some(&value));
    }
}

/// Answers the current stream.
pub fn send_refusal(refusal: &Refusal, limiter: &Limiter) {
    log(refusal.log());
    let reply = limiter.reply(refusal);
    let headers = reply.headers.iter();
    let headers = headers.map(|(name, value)| (*name, value.as_str()));
    let body = Some(reply.body.as_bytes());
    let _ = hostcalls::send_http_response(reply.status.into(), headers.collect(), body);
}

/// Leaves a line for the access log, as `%FILTER_STATE(wasm.weir:PLAIN)%`.
fn log(line: Option<&str>) {
    if let Some(line) = line {
        let _ = hostcalls::set_property(vec!["weir"], Some(line.as_bytes()));
    }
}
