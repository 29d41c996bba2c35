//! Answers proxies' calls, and sees each job that is offered through to its outcome.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use weir_core::Headers;
use weir_core::jobs::Ticket;
use weir_core::jobs::wire::{Answer, Call, JobKey, State, StoredRequest, decode, encode};
use weir_jobs_core::{self as core, Offer, Outcome, Queues};

use crate::cipher::{Cipher, Part};
use crate::committer::{Deliver, Status, Step};
use crate::send::{self, Held, Reply};

/// After this, a job's outcome is taken to be unknown.
const LONGEST_SEND: Duration = Duration::from_secs(3600 + 240);
const STORE_RETRY: Duration = Duration::from_millis(250);

pub struct Service {
    pub cipher: Cipher,
    pub steps: SyncSender<Step>,
    pub status: Arc<Status>,
    pub proxies: Vec<String>,
    pub next_proxy: AtomicUsize,
    /// So that an outage is logged once.
    pub is_proxy_down: AtomicBool,
    pub log: fn(&str),
}

/// What the store's thread must know of a step.
#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write {
        bytes: usize,
    },
    /// A write after which the ticket with this nonce is no longer on offer.
    Ticket {
        nonce: u128,
        bytes: usize,
    },
}

impl Service {
    /// Returns once the step is committed.
    pub async fn step<R: Send + 'static>(
        &self,
        access: Access,
        step: impl FnOnce(&mut Queues<'_>) -> core::Result<R> + Send + 'static,
    ) -> Result<R> {
        let (deliver, delivered) = oneshot::channel();
        let (writes, bytes, starts) = match access {
            Access::Read => (false, 0, None),
            Access::Write { bytes } => (true, bytes, None),
            Access::Ticket { nonce, bytes } => (true, bytes, Some(nonce)),
        };
        let apply = Box::new(move |queues: &mut Queues<'_>| -> core::Result<Deliver> {
            // A proxy that has stopped waiting has refused the request, which must then not run.
            if deliver.is_closed() {
                return Ok(Box::new(|| ()));
            }
            let result = step(queues)?;
            Ok(Box::new(move || _ = deliver.send(result)))
        });
        let queued = self.steps.try_send(Step {
            apply,
            writes,
            bytes,
            starts,
        });
        queued.map_err(|_| anyhow!("too many calls are waiting for the store"))?;
        delivered.await.map_err(|_| anyhow!("the store failed"))
    }

    pub async fn answer(&self, call: Call) -> Result<Answer> {
        let known = |status: Option<_>| status.map_or(Answer::Unknown, Answer::Status);
        Ok(match call {
            Call::Submit(job, request) => {
                let stored = (self.cipher).encrypt(job.key, Part::Request, encode(&request))?;
                drop(request);
                let access = Access::Write {
                    bytes: stored.len(),
                };
                self.step(access, move |it| it.submit(job, stored))
                    .await?
                    .into()
            }
            Call::Find(job) => known(self.step(Access::Read, move |it| it.status(job)).await?),
            Call::Read(job) => self.read(job).await?,
            Call::Cancel(job) => {
                (self.step(Access::Write { bytes: 0 }, move |it| it.cancel(job))).await?
            }
            Call::Start { job, nonce } => {
                let access = Access::Ticket { nonce, bytes: 0 };
                match self.step(access, move |it| it.start(job, nonce)).await? {
                    true => Answer::Started,
                    false => Answer::Unknown,
                }
            }
            Call::Count { policy } => Answer::Counts(
                self.step(Access::Read, move |it| Ok(it.counts(&policy)))
                    .await?,
            ),
        })
    }

    async fn read(&self, job: JobKey) -> Result<Answer> {
        let read = move |queues: &mut Queues<'_>| {
            Ok(match queues.status(job)? {
                Some(it) if matches!(it.state, State::Done | State::Refused) => {
                    (Some(it), Some(queues.response(job)?))
                }
                status => (status, None),
            })
        };
        Ok(match self.step(Access::Read, read).await? {
            // Another ledger may have removed it between the two reads.
            (None, _) | (_, Some(None)) => Answer::Unknown,
            (Some(status), None) => Answer::Status(status),
            (Some(mut status), Some(Some(stored))) => {
                let response = self.cipher.decrypt(job, Part::Response, &stored);
                match response.as_deref().and_then(decode) {
                    Some(response) => Answer::Response(status.state, response),
                    None => {
                        status.state = State::Unreadable;
                        Answer::Status(status)
                    }
                }
            }
        })
    }

    /// The store's thread renews the job's lease for as long as `withdrawn` lives.
    pub async fn run(self: Arc<Self>, offer: Offer, mut withdrawn: oneshot::Receiver<()>) {
        let (job, nonce) = (offer.job, offer.nonce);
        let mut held = Held::new(&self.status.send_bytes);
        let outcome = tokio::select! {
            sent = timeout(LONGEST_SEND, self.send(offer, &mut held)) => {
                Some(sent.unwrap_or(Outcome::Failed(State::Interrupted)))
            }
            _ = &mut withdrawn => None,
        };
        // A response is kept here for as long as the store is out.
        while let Some(outcome) = outcome.clone() {
            let bytes = match &outcome {
                Outcome::Response { stored, .. } => stored.len(),
                _ => 0,
            };
            let finish = move |queues: &mut Queues<'_>| queues.finish(job, nonce, outcome);
            match self.step(Access::Ticket { nonce, bytes }, finish).await {
                Ok(()) => break,
                Err(_) => sleep(STORE_RETRY).await,
            }
        }
        self.status.sends.fetch_sub(1, Ordering::Relaxed);
    }

    async fn send(&self, offer: Offer, held: &mut Held<'_>) -> Outcome {
        let (job, nonce) = (offer.job, offer.nonce);
        held.add(offer.request.len());
        let Some(request) = self.request(offer) else {
            return Outcome::Failed(State::Unreadable);
        };
        let first = self.next_proxy.fetch_add(1, Ordering::Relaxed);
        let connected = send::connect(&self.proxies, first).await;
        match (
            self.is_proxy_down
                .swap(connected.is_err(), Ordering::Relaxed),
            &connected,
        ) {
            (false, Err(error)) => (self.log)(&format!("warning: jobs must wait: {error:#}")),
            (true, Ok(_)) => (self.log)("Jobs reach a proxy again."),
            _ => {}
        }
        match async { send::exchange(connected?, request, nonce, held).await }.await {
            Err(_) => Outcome::Broken,
            Ok(Reply::NotRun(retry)) => Outcome::NotRun(retry),
            Ok(Reply::TooLarge) => Outcome::Failed(State::TooLarge),
            Ok(Reply::Response(response)) => {
                let status = response.first(":status");
                let is_transient = matches!(status, Some(b"408" | b"429" | [b'5', ..]));
                match self.cipher.encrypt(job, Part::Response, encode(&response)) {
                    Ok(stored) => Outcome::Response {
                        stored,
                        is_transient,
                    },
                    Err(_) => Outcome::Broken,
                }
            }
        }
    }

    fn request(
        &self,
        offer: Offer,
    ) -> Option<hyper::Request<http_body_util::Full<hyper::body::Bytes>>> {
        let stored = self
            .cipher
            .decrypt(offer.job, Part::Request, &offer.request)?;
        let StoredRequest { voucher, message } = decode(&stored)?;
        let ticket = Ticket {
            voucher,
            nonce: offer.nonce,
            hold: offer.hold,
            patience: offer.patience,
        };
        send::request(message, &ticket)
    }
}
