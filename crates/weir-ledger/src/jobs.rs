//! The ledger's side of `weir_jobs`: the store that it is given, and the proxies' calls to it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use tokio::time::timeout;
use weir_core::jobs::wire::{Answer, Call, TIMEOUT, decode, encode};
use weir_jobs::Jobs;
use weir_jobs::store::{File, Store, Valkey};

use crate::log::log;
use crate::metrics::{Metrics, Rejection};
use crate::store::{StoreOptions, blocking_connection};

/// The most that a policy's `max_body` allows, with the headers.
const MAX_CALL: usize = (256 + 1) << 20;

/// Jobs can start later than their ledger, since `weir run` learns its proxy's address only then.
#[derive(Clone)]
pub struct JobSlot {
    store: StoreOptions,
    jobs: Arc<OnceLock<Jobs>>,
}

/// The file of jobs that goes with a file of records.
pub fn jobs_file(store: &str) -> PathBuf {
    format!("{store}.jobs").into()
}

impl JobSlot {
    pub(crate) fn new(store: StoreOptions) -> Self {
        let jobs = Arc::default();
        Self { store, jobs }
    }

    pub fn get(&self) -> Option<&Jobs> {
        self.jobs.get()
    }

    /// It blocks, and does nothing the second time.
    pub fn start(&self, options: weir_jobs::Options) -> Result<()> {
        if self.get().is_none() {
            let store: Box<dyn Store> = match self.store.location.contains("://") {
                true => Box::new(Valkey::new(blocking_connection(self.store.clone())?)),
                false => Box::new(File::open(jobs_file(&self.store.location))?),
            };
            _ = self
                .jobs
                .set(Jobs::start(options, store, |line| log(line))?);
        }
        Ok(())
    }

    pub(crate) async fn answer(
        &self,
        body: Incoming,
        metrics: &Metrics,
    ) -> Result<Vec<u8>, Rejection> {
        let answer = async {
            let call = Limited::new(body, MAX_CALL).collect().await;
            let call = call.map_err(|error| match error.downcast_ref() {
                Some(LengthLimitError { .. }) => Rejection::TooLarge,
                None => Rejection::Malformed,
            })?;
            let Some(jobs) = self.get() else {
                if let Some(Call::Submit(..)) = decode(&call.to_bytes()) {
                    metrics.record_rejection(Rejection::NoJobs);
                }
                return Ok(encode(&Answer::Disabled));
            };
            let answer = jobs.answer(call.to_bytes()).await;
            answer
                .or(Err(Rejection::StoreFailed))?
                .ok_or(Rejection::Malformed)
        };
        // Sooner than the proxy gives up, so that a job is seldom stored after its caller was refused.
        let answered = timeout(std::time::Duration::from_micros(TIMEOUT.0 * 4 / 5), answer).await;
        answered.unwrap_or(Err(Rejection::TimedOut))
    }
}
