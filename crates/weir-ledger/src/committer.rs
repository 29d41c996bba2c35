//! The one task that touches the store. Requests that arrive during a commit share the next, so
//! batches grow with load and a ledger never conflicts with itself.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use weir_core::wire::{Answer, Item};

use crate::batch::{Batch, Entry, Unanswered};
use crate::log::log;
use crate::metrics::{Metrics, Rejection};
use crate::store::Store;

/// The longest `fleet.timeout`: no proxy waits for a later answer.
pub const DEADLINE: Duration = Duration::from_secs(2);
const MAX_WAITING_REQUESTS: usize = 4096;
/// A batch takes no further request once it has this many items.
const FULL_BATCH: usize = 2048;
/// After this long without work, the store is checked and swept.
const IDLE: Duration = Duration::from_secs(1);

struct Job {
    items: Vec<Item>,
    reply: oneshot::Sender<Vec<Answer>>,
}

pub struct CommitQueue(mpsc::Sender<Job>);

impl CommitQueue {
    /// Returns once the items are committed.
    pub async fn submit(&self, items: Vec<Item>) -> Result<Vec<Answer>, Rejection> {
        let (reply, outcome) = oneshot::channel();
        let queued = self.0.try_send(Job { items, reply });
        queued.map_err(|_| Rejection::Overloaded)?;
        outcome.await.map_err(|_| Rejection::StoreFailed)
    }
}

/// The future ends when the queue is dropped.
pub fn start(store: Store, metrics: Arc<Metrics>) -> (CommitQueue, impl Future<Output = ()>) {
    let (queue, jobs) = mpsc::channel(MAX_WAITING_REQUESTS);
    (CommitQueue(queue), Committer { store, metrics }.work(jobs))
}

struct Committer {
    store: Store,
    metrics: Arc<Metrics>,
}

impl Committer {
    async fn work(mut self, mut jobs: mpsc::Receiver<Job>) {
        loop {
            match timeout(IDLE, jobs.recv()).await {
                Ok(Some(first)) => self.commit(first, &mut jobs).await,
                Ok(None) => return,
                Err(_) => drop(track_health(self.store.maintain(), &self.metrics).await),
            }
        }
    }

    async fn commit(&mut self, first: Job, jobs: &mut mpsc::Receiver<Job>) {
        let (mut batch, mut replies) = (Batch::default(), Vec::new());
        let waiting = std::iter::from_fn(|| jobs.try_recv().ok());
        // A lease for a proxy that has given up would only occupy capacity.
        let wanted = |job: &Job| !job.reply.is_closed();
        for job in [first].into_iter().chain(waiting).filter(wanted) {
            replies.push((job.items.len(), job.reply));
            batch.add(job.items);
            if batch.len() >= FULL_BATCH {
                break;
            }
        }
        if replies.is_empty() {
            return;
        }
        let commit = self.store.commit(batch, &self.metrics.conflicts);
        let Some(batch) = track_health(commit, &self.metrics).await else {
            return;
        };
        self.metrics.commits.inc();
        self.metrics.items.inc_by(batch.len() as u64);
        let mut entries = batch.into_entries();
        for (count, reply) in replies {
            let own = entries.by_ref().take(count);
            let _ = reply.send(own.map(|entry| self.answer(entry)).collect());
        }
    }

    fn answer(&self, entry: Entry) -> Answer {
        let answer = entry.answer.unwrap_or_else(|why| {
            self.metrics.record_rejection(match why {
                Unanswered::Unreadable => Rejection::UnreadableRecord,
                Unanswered::Uncommitted => Rejection::NodeFailed,
            });
            Answer::Unavailable
        });
        if let (Some(policy), Some(membership)) = (entry.item.policy(), answer.fleet()) {
            self.metrics.record_fleet(policy, membership);
        }
        answer
    }
}

/// Keeps the ledger's health up to date. A write to a disk that hangs cannot be cancelled, but the
/// health check must fail meanwhile, so that proxies use another ledger.
async fn track_health<T>(work: impl Future<Output = Result<T>>, metrics: &Metrics) -> Option<T> {
    let note = |result: Result<T>| {
        if metrics.record_store_result(result.is_ok()) {
            match &result {
                Ok(_) => log("The store works again."),
                Err(error) => log(format_args!("error: the store failed: {error:#}")),
            }
        }
        result.ok()
    };
    let mut work = pin!(work);
    match timeout(DEADLINE, &mut work).await {
        Ok(result) => note(result),
        Err(_) => {
            note(Err(anyhow!("it has not answered in {DEADLINE:?}")));
            note(work.await)
        }
    }
}
