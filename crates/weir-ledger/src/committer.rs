//! The one task that touches the store. Requests that arrive during a commit share the next, so
//! batches grow with load and a ledger never conflicts with itself.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval, timeout};
use weir_core::wire::{Answer, Item, RecordId};
use weir_ledger_core::Draft;
use weir_policy::Span;

use crate::batch::{Batch, Entry, Unanswered, Work};
use crate::log::log;
use crate::metrics::{Metrics, Rejection};
use crate::store::{Records, Scan, Store};

/// The longest `fleet.timeout`: no proxy waits for a later answer.
pub const DEADLINE: Duration = Duration::from_secs(2);
const MAX_WAITING_REQUESTS: usize = 4096;
/// A batch takes no further request once it has this many items.
const FULL_BATCH: usize = 2048;
/// How often the store is checked and swept.
const UPKEEP: Duration = Duration::from_secs(1);

struct Job {
    work: Vec<Work>,
    reply: oneshot::Sender<Vec<Answer>>,
}

struct ScanJob {
    scan: Scan,
    reply: oneshot::Sender<Result<(Scan, Records)>>,
}

#[derive(Clone)]
pub struct CommitQueue {
    jobs: mpsc::Sender<Job>,
    scans: mpsc::Sender<ScanJob>,
    /// How long closed periods are kept.
    pub history: Span,
}

impl CommitQueue {
    /// Returns once the items are committed.
    pub async fn submit(&self, items: Vec<Item>) -> Result<Vec<Answer>, Rejection> {
        self.commit(items.into_iter().map(Work::Item).collect())
            .await
    }

    async fn commit(&self, work: Vec<Work>) -> Result<Vec<Answer>, Rejection> {
        let (reply, outcome) = oneshot::channel();
        let queued = self.jobs.try_send(Job { work, reply });
        queued.map_err(|_| Rejection::Overloaded)?;
        outcome.await.map_err(|_| Rejection::StoreFailed)
    }

    /// Fails unless all of the ledger's own work is committed.
    pub async fn commit_all(&self, work: Vec<Work>) -> Result<(), Rejection> {
        let answers = self.commit(work).await?;
        let is_committed = answers
            .iter()
            .all(|answer| matches!(answer, Answer::Stored));
        is_committed.then_some(()).ok_or(Rejection::NodeFailed)
    }

    /// Reads or changes one record, and returns what the try that was committed gave.
    pub async fn edit<R: Send + 'static>(
        &self,
        record: RecordId,
        mut edit: impl FnMut(&mut Draft<'_>) -> R + Send + 'static,
    ) -> Result<R, Rejection> {
        let (sender, results) = std::sync::mpsc::channel();
        let work = Work::Edit(record, Box::new(move |draft| _ = sender.send(edit(draft))));
        let answers = timeout(DEADLINE, self.commit(vec![work])).await;
        let is_committed = matches!(answers.or(Err(Rejection::TimedOut))??[..], [Answer::Stored]);
        let result = results.try_iter().last().filter(|_| is_committed);
        result.ok_or(Rejection::NodeFailed)
    }

    /// Reads a scan's next records, between two commits.
    pub async fn scan(&self, scan: Scan) -> Result<(Scan, Records)> {
        let (reply, outcome) = oneshot::channel();
        // If the ledger is stopping, the reply is dropped with the job.
        let _ = self.scans.send(ScanJob { scan, reply }).await;
        outcome.await?
    }
}

pub struct Committer {
    pub store: Store,
    pub metrics: Arc<Metrics>,
    pub history: Span,
    /// Takes the records that have a notice for the webhook.
    pub notices: mpsc::Sender<RecordId>,
}

impl Committer {
    /// The future ends when the queue is dropped.
    pub fn start(self) -> (CommitQueue, impl Future<Output = ()>) {
        let (jobs, job_receiver) = mpsc::channel(MAX_WAITING_REQUESTS);
        let (scans, scan_receiver) = mpsc::channel(1);
        let history = self.history;
        let queue = CommitQueue {
            jobs,
            scans,
            history,
        };
        (queue, self.work(job_receiver, scan_receiver))
    }

    async fn work(mut self, mut jobs: mpsc::Receiver<Job>, mut scans: mpsc::Receiver<ScanJob>) {
        let mut upkeep = interval(UPKEEP);
        upkeep.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                job = jobs.recv() => match job {
                    Some(first) => self.commit(first, &mut jobs).await,
                    None => return,
                },
                Some(ScanJob { scan, reply }) = scans.recv() => {
                    let _ = reply.send(self.store.scan(scan).await);
                }
                _ = upkeep.tick() => drop(track_health(self.store.maintain(), &self.metrics).await),
            }
        }
    }

    async fn commit(&mut self, first: Job, jobs: &mut mpsc::Receiver<Job>) {
        let (mut batch, mut replies) = (Batch::new(self.history), Vec::new());
        let waiting = std::iter::from_fn(|| jobs.try_recv().ok());
        // A lease for a proxy that has given up would only occupy capacity.
        let wanted = |job: &Job| !job.reply.is_closed();
        for job in [first].into_iter().chain(waiting).filter(wanted) {
            replies.push((job.work.len(), job.reply));
            batch.add(job.work);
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
        if let Work::Item(item) = &entry.work
            && let (Some(policy), Some(membership)) = (item.policy(), answer.fleet())
        {
            self.metrics.record_fleet(policy, membership);
        }
        if entry.has_notice {
            // One that finds no room is found by the webhook's next search.
            let _ = self.notices.try_send(entry.record);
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
