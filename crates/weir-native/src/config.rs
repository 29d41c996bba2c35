//! One configuration, with a plugin for each worker. Envoy destroys it once it has been replaced and
//! its streams have ended.

use std::os::unix::ffi::OsStringExt;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;
use std::{env, panic};

use rustc_hash::FxHashMap;
use weir_core::MemoryCells;
use weir_envoy::{CallReply, Envoy, LogLevel, Plugin, REPORT_FILTER, Settings};
use weir_policy::Span;
use weir_threads::Pool;

use crate::abi::{self, ConfigHandle, Header, hooks::guard};
use crate::host::{Host, PluginTask, Shared, Unsent, Worker};
use crate::stream::Stream;

/// A call that is later than this past its timeout shows that Envoy is shutting down.
const MAIN_THREAD_PATIENCE: Duration = Duration::from_secs(10);

/// What outlives a reload.
static PROCESS: LazyLock<Result<Process, String>> = LazyLock::new(Process::start);

struct Process {
    cells: MemoryCells,
    pool: Arc<Pool<PluginTask>>,
}

impl Process {
    fn start() -> Result<Self, String> {
        panic::set_hook(Box::new(|it| {
            Host::log(LogLevel::Error, &format!("weir: {it}"))
        }));
        let (cells, pool) = (MemoryCells::default(), Arc::<Pool<_>>::default());
        let timers = pool.clone();
        let thread = thread::Builder::new().name("weir:timer".into());
        match thread.spawn(move || {
            loop {
                timers.tick_next()
            }
        }) {
            Ok(_) => Ok(Self { cells, pool }),
            Err(error) => Err(format!("cannot start the timer's thread: {error}")),
        }
    }
}

pub struct Config {
    shared: Arc<Shared>,
    /// Never empty.
    workers: Vec<Arc<Worker>>,
    main_thread: ThreadId,
    calls: Mutex<Calls>,
    call_ended: Condvar,
}

struct Calls {
    unsent: Receiver<Unsent>,
    /// The worker of each and that one's id for it, by Envoy's id.
    sent: FxHashMap<u64, (usize, u64)>,
    longest_timeout: Span,
}

impl Config {
    /// Logs why, if it rejects the configuration.
    pub fn new(envoy: ConfigHandle, name: &[u8], text: &[u8]) -> Option<Self> {
        let (sender, unsent) = mpsc::channel();
        let mut config = Self {
            shared: Arc::new(Shared {
                main_thread: envoy.scheduler()?,
                envoy,
                unsent: sender,
            }),
            workers: Vec::new(),
            main_thread: thread::current().id(),
            calls: Mutex::new(Calls {
                unsent,
                sent: FxHashMap::default(),
                longest_timeout: Span::ZERO,
            }),
            call_ended: Condvar::new(),
        };
        if let Err(message) = config.start(&String::from_utf8_lossy(name), text) {
            Host::log(LogLevel::Error, &format!("weir: {message}"));
            config.retire();
            return None;
        }
        Some(config)
    }

    fn start(&mut self, name: &str, text: &[u8]) -> Result<(), String> {
        let process = PROCESS.as_ref()?;
        let serves_report = name == REPORT_FILTER;
        let variable = |name: &str| env::var_os(name).map(OsStringExt::into_vec);
        // The report is about the filter that has the usual name.
        let name = if serves_report { "weir" } else { name };
        let mut settings = Settings::read(text, name, serves_report, variable)?;
        settings.holds_headers = true;
        weir_envoy::native::check(settings.policy())?;
        for index in 0..abi::concurrency().max(1) {
            let mut seed = [0; 16];
            getrandom::fill(&mut seed).map_err(|error| format!("no random numbers: {error}"))?;
            let (seed, cells) = (u128::from_le_bytes(seed), process.cells.clone());
            let host = Host::new(self.shared.clone(), index);
            let plugin = Plugin::new(settings.clone(), seed, cells, host);
            (self.workers).push(Worker::new(&process.pool, PluginTask(plugin)));
        }
        // Only now, since a tick records stats, which Envoy cannot do while others are being defined.
        for worker in &self.workers {
            worker.run(|task| task.0.start());
        }
        Ok(())
    }

    #[inline]
    pub fn stream(&self, worker: usize) -> Stream<'_> {
        Stream::new(self.worker(worker))
    }

    /// On the main thread.
    pub fn make_calls(&self) {
        let unsent = Vec::from_iter(self.calls().unsent.try_iter());
        for call in unsent {
            let headers = call.headers.iter();
            let headers = Vec::from_iter(headers.map(|it| Header((&it.0).into(), (&it.1).into())));
            let millis = call.timeout.ceil_millis().max(1);
            match (self.shared.envoy).call(&call.cluster, &headers, &call.body, millis) {
                Some(id) => {
                    let mut calls = self.calls();
                    calls.sent.insert(id, (call.worker, call.id));
                    calls.longest_timeout = calls.longest_timeout.max(call.timeout);
                }
                None => drop(
                    self.worker(call.worker)
                        .run(|it| it.0.handle_unmade_call(call.id)),
                ),
            }
        }
    }

    pub fn handle_call_reply(&self, id: u64, reply: Option<CallReply>) {
        let sent = self.calls().sent.get(&id).copied();
        if let Some((worker, call)) = sent {
            guard(|| (self.worker(worker)).run(|task| task.0.handle_call_reply(call, reply)));
        }
        self.calls().sent.remove(&id);
        self.call_ended.notify_all();
    }

    /// On whichever thread was the last to use the configuration.
    pub fn retire(&self) {
        // Envoy would next cancel the main thread's calls from this one, and corrupt its connections.
        if thread::current().id() != self.main_thread {
            let calls = self.calls();
            let patience = Duration::from_micros(calls.longest_timeout.0) + MAIN_THREAD_PATIENCE;
            drop((self.call_ended).wait_timeout_while(calls, patience, |it| !it.sent.is_empty()));
        }
        for worker in &self.workers {
            guard(|| worker.retire(|task| task.0.retire()));
        }
        self.shared.envoy.close();
    }

    /// Threads that shared a worker would only wait for each other.
    #[inline]
    #[expect(clippy::indexing_slicing, reason = "there is at least one worker")]
    fn worker(&self, index: usize) -> &Worker {
        self.workers.get(index).unwrap_or_else(|| &self.workers[0])
    }

    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
