//! A ledger's jobs: it keeps them encrypted, sends each back through a proxy, and keeps the response.
//!
//! `weir_jobs_core` has the rules. All the work is done on two threads of its own, so that however
//! many jobs there are, no lease waits for them.

mod cipher;
mod committer;
mod send;
mod service;
pub mod store;

use std::sync::atomic::Ordering;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use hyper::body::Bytes;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{mpsc, oneshot};
use weir_core::jobs::wire::{decode, encode};
pub use weir_jobs_core::{Queue, Totals};

use self::cipher::Cipher;
use self::committer::{Committer, Status};
use self::service::{Access, Service};
use self::store::Store;

const MOST_WAITING_STEPS: usize = 8192;
const PAGE: usize = 256;

pub struct Options {
    /// The secrets that jobs are encrypted under, with commas between. New jobs use the first.
    pub keys: String,
    /// Each as `HOST:PORT`. Jobs go to these in turn, and nowhere else.
    pub proxies: Vec<String>,
    /// The bytes that all requests and responses may take together.
    pub capacity: u64,
}

/// When it is dropped, the jobs that are running are cut off.
pub struct Jobs {
    service: Arc<Service>,
    runtime: Handle,
    // Dropped in this order: the store's thread ends once nothing is left that can reach it.
    _stop: oneshot::Sender<()>,
    _threads: Threads,
}

struct Threads(Vec<JoinHandle<()>>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|thread| _ = thread.join());
    }
}

impl Jobs {
    /// It blocks while it checks the store.
    pub fn start(options: Options, store: Box<dyn Store>, log: fn(&str)) -> Result<Self> {
        let (cipher, status) = (Cipher::new(&options.keys)?, Arc::<Status>::default());
        let (offers, mut offered) = mpsc::unbounded_channel();
        let committer = Committer::new(
            store,
            options.capacity,
            cipher.checks(),
            offers,
            status.clone(),
        )?;
        let (steps, queued) = sync_channel(MOST_WAITING_STEPS);
        let service = Arc::new(Service {
            cipher,
            steps,
            status,
            proxies: options.proxies,
            next_proxy: 0.into(),
            is_proxy_down: false.into(),
            log,
        });
        let (runtime, sender) = (
            Builder::new_current_thread().enable_all().build()?,
            service.clone(),
        );
        let (handle, (stop, mut stopped)) = (runtime.handle().clone(), oneshot::channel());
        let send = async move {
            loop {
                tokio::select! {
                    Some((offer, withdrawn)) = offered.recv() => {
                        tokio::spawn(sender.clone().run(offer, withdrawn));
                    }
                    _ = &mut stopped => return,
                }
            }
        };
        let threads = vec![
            thread::spawn(move || runtime.block_on(send)),
            thread::spawn(move || committer.run(queued, log)),
        ];
        Ok(Self {
            service,
            runtime: handle,
            _stop: stop,
            _threads: Threads(threads),
        })
    }

    /// The answer to a proxy's call, or `None` if the call cannot be read. A call that is dropped
    /// before its turn does nothing.
    pub async fn answer(&self, call: Bytes) -> Result<Option<Vec<u8>>> {
        let (service, (mut deliver, delivered)) = (self.service.clone(), oneshot::channel());
        let answer = async move {
            let Some(decoded) = decode(&call) else {
                return Ok(None);
            };
            drop(call);
            Ok(Some(encode(&service.answer(decoded).await?)))
        };
        self.runtime.spawn(async move {
            tokio::select! {
                answer = answer => drop(deliver.send(answer)),
                () = deliver.closed() => {}
            }
        });
        delivered.await?
    }

    /// As the store last had them.
    pub fn totals(&self) -> Totals {
        let totals = self.service.status.totals.lock();
        totals.unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Those of all the queues that are `wanted`.
    pub async fn queues(&self, wanted: impl Fn(&Queue) -> bool) -> Result<Vec<Queue>> {
        let (mut found, mut next) = (Vec::new(), Some(0));
        while let Some(start) = next {
            let page;
            (page, next) = (self
                .service
                .step(Access::Read, move |it| it.page(start, PAGE)))
            .await?;
            found.extend(page.into_iter().filter(&wanted));
        }
        Ok(found)
    }

    /// A page of a backup, and where the next starts. The first starts at 0.
    pub async fn save(&self, start: u64) -> Result<(Vec<Vec<u8>>, Option<u64>)> {
        self.service
            .step(Access::Read, move |it| it.save(start))
            .await
    }

    /// Puts back an entry of [`Self::save`]. False if the store has that job.
    pub async fn restore(&self, entry: Vec<u8>) -> Result<bool> {
        let (checks, bytes) = (self.service.cipher.checks(), entry.len());
        let restore = (self.service).step(Access::Write { bytes }, move |it| {
            it.restore(&entry, &checks)
        });
        Ok(restore.await??)
    }

    /// From now on no job is sent, and those that have not started are taken back.
    pub fn stop_sending(&self) {
        self.service
            .status
            .is_stopping
            .store(true, Ordering::Relaxed);
    }

    /// Stops sending, and blocks until every outcome is stored, for at most `patience`.
    pub fn drain(&self, patience: Duration) {
        self.stop_sending();
        let started = Instant::now();
        while self.service.status.sends.load(Ordering::Relaxed) > 0 && started.elapsed() < patience
        {
            thread::sleep(Duration::from_millis(20));
        }
    }
}
