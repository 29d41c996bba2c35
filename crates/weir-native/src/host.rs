//! The calls of one configuration on one worker. Any thread may make them, under the worker's lock.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustc_hash::FxHashMap;
use weir_core::{Instant, MemoryCells, StatKind};
use weir_envoy::{Call, Envoy, LogLevel, Plugin, StatName};
use weir_policy::Span;
use weir_threads::{Effect, Task};

use crate::abi::{self, ConfigHandle, ConfigScheduler, Scheduler};

/// Whatever falls due within it takes one tick, as on Wasm.
const SHORTEST_TIMER: Span = Span::millis(1);

/// What a configuration's workers share.
pub struct Shared {
    pub envoy: ConfigHandle,
    /// Only the main thread can make a call that belongs to no stream.
    pub main_thread: ConfigScheduler,
    pub unsent: Sender<Unsent>,
}

pub struct Unsent {
    pub worker: usize,
    pub id: u64,
    pub cluster: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub timeout: Span,
}

pub struct Host {
    shared: Arc<Shared>,
    worker: usize,
    effects: Vec<Effect>,
    streams: u64,
    /// One for each stream that has been paused and has not ended.
    pub schedulers: FxHashMap<u64, Scheduler>,
}

impl Host {
    pub fn new(shared: Arc<Shared>, worker: usize) -> Self {
        Self {
            shared,
            worker,
            effects: Vec::new(),
            streams: 0,
            schedulers: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn next_stream_id(&mut self) -> u64 {
        self.streams += 1;
        self.streams
    }
}

impl Envoy for Host {
    type Cells = MemoryCells;

    /// The worker's own requests wait for its lock meanwhile.
    const ANSWERS_PER_CALL: Option<usize> = Some(256);

    #[inline]
    fn monotonic_time() -> Instant {
        let time = abi::monotonic_time();
        Instant(time.as_secs() * 1_000_000 + u64::from(time.subsec_micros()))
    }

    fn wall_time() -> Span {
        let time = SystemTime::now().duration_since(UNIX_EPOCH);
        Span(time.unwrap_or_default().as_micros() as u64)
    }

    fn log(level: LogLevel, message: &str) {
        abi::log(level as u32, message);
    }

    fn define_stat(&mut self, name: StatName<'_>, kind: StatKind) -> Option<u32> {
        let is_gauge = matches!(kind, StatKind::Gauge(_));
        let id = self.shared.envoy.define_stat(&name.to_string(), is_gauge)?;
        id.try_into().ok()
    }

    fn add_to_counter(&mut self, id: u32, added: u64) {
        self.shared.envoy.add_to_counter(id as usize, added);
    }

    fn set_gauge(&mut self, id: u32, level: u64) {
        self.shared.envoy.set_gauge(id as usize, level);
    }

    fn call(&mut self, id: u64, call: Call<'_>) -> bool {
        let headers = call.headers.iter();
        let unsent = Unsent {
            worker: self.worker,
            id,
            cluster: call.cluster.into(),
            headers: Vec::from_iter(headers.map(|&(name, value)| (name.into(), value.into()))),
            body: call.body,
            timeout: call.timeout,
        };
        let shared = self.shared.clone();
        let post = move || shared.main_thread.commit();
        self.effects.push(Effect::Unlocked(Box::new(post)));
        self.shared.unsent.send(unsent).is_ok()
    }

    fn listen(&mut self, mailbox: u32) {
        self.effects.push(Effect::Listen { mailbox });
    }

    fn wake(&mut self, mailbox: u32, line: u64) {
        self.effects.push(Effect::Wake { mailbox, line });
    }

    fn set_timer(&mut self, after: Option<Span>) {
        let after = after.map(|after| Duration::from_micros(after.max(SHORTEST_TIMER).0));
        let due = after.map(|after| abi::monotonic_time() + after);
        self.effects.push(Effect::Timer(due));
    }

    fn schedule(&mut self, stream: u64) {
        if let Some(scheduler) = self.schedulers.get(&stream) {
            scheduler.commit();
        }
    }
}

pub struct PluginTask(pub Plugin<Host>);

pub type Worker = weir_threads::Worker<PluginTask>;

impl Task for PluginTask {
    fn now() -> Duration {
        abi::monotonic_time()
    }

    fn handle_tick(&mut self) {
        self.0.handle_tick();
    }

    fn handle_wake(&mut self, line: u64) {
        self.0.handle_wake(line);
    }

    #[inline]
    fn effects(&mut self) -> &mut Vec<Effect> {
        &mut self.0.envoy().effects
    }
}
