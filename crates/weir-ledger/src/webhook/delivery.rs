//! Finds the records that have notices, and posts each until it is taken. All that must outlive the
//! ledger is in the records.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;
use weir_core::wire::{RecordId, policy_id};
use weir_ledger_core::Draft;
use weir_policy::Span;

use super::message::{Endpoint, WebhookOptions};
use crate::committer::CommitQueue;
use crate::log::log;
use crate::metrics::Rejection;
use crate::store::Scan;

const CONCURRENT_POSTS: usize = 16;
/// More wait in the store for the next search.
const MAX_FOLLOWED: usize = 50_000;
/// How often the store is searched for notices that a ledger has left behind.
const SEARCH_INTERVAL: Duration = Duration::from_secs(900);
const STORE_RETRY: Duration = Duration::from_secs(5);

pub struct Webhook {
    endpoint: Endpoint,
    posts: Semaphore,
    is_failing: AtomicBool,
}

impl Webhook {
    pub fn new(options: WebhookOptions) -> Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(options)?,
            posts: Semaphore::new(CONCURRENT_POSTS),
            is_failing: AtomicBool::new(false),
        })
    }

    pub async fn run(self, queue: CommitQueue, mut raised: mpsc::Receiver<RecordId>) {
        let (webhook, (sender, mut found)) = (Arc::new(self), mpsc::channel(1));
        let mut tasks = JoinSet::new();
        tasks.spawn(keep_searching(queue.clone(), sender));
        // For each record that has a task, whether it has been named again since that began.
        let mut followed = HashMap::new();
        loop {
            let record = tokio::select! {
                Some(record) = raised.recv() => record,
                Some(record) = found.recv() => record,
                Some(Ok(record)) = tasks.join_next() => match followed.remove(&record) {
                    Some(true) => record,
                    _ => continue,
                },
                else => return,
            };
            if let Some(is_named_again) = followed.get_mut(&record) {
                *is_named_again = true;
            } else if followed.len() < MAX_FOLLOWED {
                followed.insert(record, false);
                tasks.spawn(Arc::clone(&webhook).follow(queue.clone(), record));
            }
        }
    }

    /// Ends when the record has no more notices.
    async fn follow(self: Arc<Self>, queue: CommitQueue, record: RecordId) -> RecordId {
        loop {
            match self.attempt(&queue, record).await {
                Ok(None) => return record,
                Ok(Some(pause)) => sleep(Duration::from_micros(pause.0)).await,
                Err(_) => sleep(STORE_RETRY).await,
            }
        }
    }

    /// Posts the notice that is due, if any is, and returns the time until the next.
    async fn attempt(
        self: &Arc<Self>,
        queue: &CommitQueue,
        record: RecordId,
    ) -> Result<Option<Span>, Rejection> {
        let pause = |draft: &mut Draft<'_>| Some(draft.next_notice()? - draft.now());
        let _permit = self.posts.acquire().await;
        let claim = queue.edit(record, move |draft| (draft.claim_notice(), pause(draft)));
        let (notice, label) = match claim.await? {
            (Some(claimed), _) => claimed,
            (None, pause) => return Ok(pause),
        };
        let catalog = RecordId::catalog(policy_id(&notice.policy));
        let name = move |draft: &mut Draft<'_>| {
            let catalog = draft.catalog().ok()??;
            Some(
                catalog
                    .limit(record.budget)?
                    .caller(record.key, label.as_ref()),
            )
        };
        // Without the catalog nothing says which keys are secret.
        let caller = queue.edit(catalog, name).await?;
        let caller = caller.unwrap_or_else(|| format!("#{:014x}", record.key));
        let (webhook, posted) = (Arc::clone(self), notice.clone());
        let post = spawn_blocking(move || webhook.endpoint.post(record, &posted, &caller));
        let outcome = post.await.unwrap_or_else(|error| Err(error.into()));
        let was_delivered = outcome.is_ok();
        match (
            self.is_failing.swap(!was_delivered, Ordering::Relaxed),
            outcome,
        ) {
            (false, Err(error)) => log(format_args!(
                "error: the webhook failed, and will be tried again: {error:#}"
            )),
            (true, Ok(())) => log("The webhook works again."),
            _ => {}
        }
        let conclude = move |draft: &mut Draft<'_>| {
            draft.record_attempt(&notice, was_delivered);
            pause(draft)
        };
        queue.edit(record, conclude).await
    }
}

async fn keep_searching(queue: CommitQueue, found: mpsc::Sender<RecordId>) -> RecordId {
    loop {
        let searched = search(&queue, &found).await;
        if let Err(error) = &searched {
            log(format_args!(
                "error: cannot search the store for notices: {error:#}"
            ));
        }
        sleep(searched.map_or(STORE_RETRY * 12, |()| SEARCH_INTERVAL)).await;
    }
}

async fn search(queue: &CommitQueue, found: &mpsc::Sender<RecordId>) -> Result<()> {
    let mut scan = Scan::of(None);
    while !scan.is_done {
        let records;
        (scan, records) = queue.scan(scan).await?;
        for (id, record) in records {
            // Any time will do to see that there is one.
            if id.is_budget()
                && Draft::new(Some(&record), Span::ZERO)
                    .next_notice()
                    .is_some()
            {
                found.send(id).await?;
            }
        }
    }
    Ok(())
}
