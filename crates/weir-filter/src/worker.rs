//! A limiter, and the carrying out of what it asks for.

use std::time::Duration;

use proxy_wasm::hostcalls;
use proxy_wasm::types::{LogLevel, MapType};
use rustc_hash::FxHashMap;
use weir_core::{Action, Admission, End, Instant, Now, Refusal, Request};
use weir_policy::KeyId;

use crate::ledger::Ledger;
use crate::shared_data::Limiter;
use crate::stats::Stats;
use crate::system::{self, Clock};

pub struct Worker {
    pub limiter: Limiter,
    pub clock: Clock,
    /// The time of the latest event.
    pub recently: Now,
    /// The admissions of held streams, until each stream's next callback collects its own.
    pub released: FxHashMap<u32, Admission>,
    /// Empty unless the VM's environment asks for keys in the access log.
    logged_keys: Vec<KeyId>,
    root: u32,
    timer: Option<Instant>,
    /// The host's id for each mailbox's queue.
    queues: FxHashMap<u32, u32>,
    stats: Stats,
    ledger: Option<Ledger>,
    /// Why the last call to the ledger failed, so that an outage is logged once.
    ledger_fault: Option<String>,
}

impl Worker {
    pub fn new(root: u32, mut limiter: Limiter) -> Self {
        let mut stats = Stats::default();
        stats.publish(&mut limiter);
        Self {
            clock: Clock::default(),
            ledger: limiter.policy().fleet.as_ref().map(Ledger::new),
            ledger_fault: None,
            recently: Now::default(),
            logged_keys: match system::variable("WEIR_LOG_KEYS").as_deref() {
                Some(b"1") => limiter.policy().keys_to_log(),
                _ => Vec::new(),
            },
            limiter,
            released: FxHashMap::default(),
            root,
            timer: None,
            queues: FxHashMap::default(),
            stats,
        }
    }

    pub fn log_keys(&self, request: &impl Request) {
        if !self.logged_keys.is_empty() {
            let label = self.limiter.label(&self.logged_keys, request);
            let _ = hostcalls::set_property(vec!["weir_keys"], Some(label.as_bytes()));
        }
    }

    pub fn tick(&mut self) {
        let now = self.clock.now();
        self.limiter.handle_tick(now);
        self.stats.publish(&mut self.limiter);
        self.timer = None;
        self.follow_up(now);
        if self.timer.is_none() {
            let _ = hostcalls::set_tick_period(Duration::ZERO);
        }
    }

    /// The host calls once for each message.
    pub fn read_mailbox(&mut self, queue: u32) {
        let message = hostcalls::dequeue_shared_queue(queue).ok().flatten();
        if let Some(line) = message.and_then(|bytes| bytes.try_into().ok()) {
            let now = self.clock.now();
            self.limiter.handle_wake(now, u64::from_le_bytes(line));
            self.follow_up(now);
        }
    }

    pub fn read_ledger_answer(&mut self, token: u32, header_count: usize, length: usize) {
        if let Some((id, answer)) = self
            .ledger
            .as_mut()
            .and_then(|it| it.answer(token, header_count, length))
        {
            let now = self.clock.now();
            self.conclude_call(now, id, answer);
            self.follow_up(now);
        }
    }

    fn conclude_call(&mut self, now: Now, id: u64, answer: Result<Vec<u8>, String>) {
        self.limiter
            .handle_ledger_reply(now, id, answer.as_deref().ok());
        let fault = answer.err();
        if let Some(fault) = fault.as_ref().filter(|_| fault != self.ledger_fault) {
            let _ = hostcalls::log(
                LogLevel::Warn,
                &format!("weir: a call to the ledger failed: {fault}"),
            );
        }
        self.ledger_fault = fault;
    }

    pub fn retire(&mut self) {
        self.limiter.retire(self.clock.now());
        self.stats.publish(&mut self.limiter);
        let _ = hostcalls::set_tick_period(Duration::ZERO);
    }

    /// Must follow every event given to the limiter.
    pub fn follow_up(&mut self, now: Now) {
        self.recently = now;
        while let Some(action) = self.limiter.poll_action() {
            self.carry_out(now, action);
        }
        // Setting the timer is a host call, so a tick that has become needless is left to fire.
        if let Some(next) = self
            .limiter
            .next_tick()
            .filter(|next| self.timer.is_none_or(|set| *next < set))
        {
            let millis = (next - now.monotonic).ceil_millis().max(1);
            let _ = hostcalls::set_tick_period(Duration::from_millis(millis));
            self.timer = Some(next);
        }
    }

    fn carry_out(&mut self, now: Now, action: Action) {
        match action {
            Action::Release { id, admission } => {
                let resume = || {
                    prepare_upstream(&admission);
                    let _ = hostcalls::resume_http_request();
                };
                if self.in_stream(id, resume) {
                    self.released.insert(id as u32, admission);
                } else {
                    self.limiter.handle_end(now, admission, End::HungUp);
                }
            }
            Action::Refuse { id, refusal } => {
                self.in_stream(id, || self.send(&refusal));
            }
            Action::Call { id, body } => {
                if !self
                    .ledger
                    .as_mut()
                    .is_some_and(|ledger| ledger.call(id, &body))
                {
                    self.conclude_call(
                        now,
                        id,
                        Err("its cluster is unknown or has no healthy host".into()),
                    );
                }
            }
            Action::Listen { mailbox } => {
                // Registering again takes the queue over. What its last owner left unread goes, or
                // every later message would be read one call late.
                if let Ok(queue) = hostcalls::register_shared_queue(&queue_name(mailbox)) {
                    while let Ok(Some(_)) = hostcalls::dequeue_shared_queue(queue) {}
                    self.queues.insert(mailbox, queue);
                }
            }
            Action::Wake { mailbox, line } => {
                if let Some(queue) = self.queue(mailbox) {
                    let _ = hostcalls::enqueue_shared_queue(queue, Some(&line.to_le_bytes()));
                }
            }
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

    /// Says whether the stream still exists.
    fn in_stream(&self, id: u64, action: impl FnOnce()) -> bool {
        let exists = hostcalls::set_effective_context(id as u32).is_ok();
        if exists {
            action();
            let _ = hostcalls::set_effective_context(self.root);
        }
        exists
    }

    /// Answers the current stream.
    pub fn send(&self, refusal: &Refusal) {
        log(refusal.log());
        let reply = self.limiter.reply(refusal);
        let headers = reply
            .headers
            .iter()
            .map(|(name, value)| (*name, value.as_str()))
            .collect();
        let _ = hostcalls::send_http_response(
            reply.status.into(),
            headers,
            Some(reply.body.as_bytes()),
        );
    }
}

fn queue_name(mailbox: u32) -> String {
    format!("weir/mailbox/{mailbox}")
}

/// Readies the current stream's request to go on.
pub fn prepare_upstream(admission: &Admission) {
    log(admission.log());
    for (name, value) in admission.request_headers() {
        let _ = hostcalls::set_map_value(MapType::HttpRequestHeaders, name, Some(&value));
    }
}

/// Leaves a line for the access log, as `%FILTER_STATE(wasm.weir:PLAIN)%`.
fn log(line: Option<&str>) {
    if let Some(line) = line {
        let _ = hostcalls::set_property(vec!["weir"], Some(line.as_bytes()));
    }
}
