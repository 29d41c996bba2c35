//! What is stored, besides the encrypted requests and responses. A change needs a migration.

use serde::{Deserialize, Serialize};
use weir_core::jobs::wire::{Counts, JobKey, QueueName, State};
use weir_policy::Span;

/// Times are since the Unix epoch, on the store's clock.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub queue: u128,
    /// Its order in the queue.
    pub number: u64,
    pub state: State,
    /// When it came into that state.
    pub since: Span,
    /// When its wait, its lease or its keeping ends.
    pub timer: Span,
    /// It does not start after this.
    pub deadline: Span,
    pub keep: Span,
    pub fingerprint: u64,
    /// How many more times it may be sent after a start whose outcome is unknown.
    pub resends: u8,
    /// That of the ticket under which it started.
    pub nonce: u128,
    /// The size of its request, and then of its response.
    pub bytes: u64,
}

/// It lasts for as long as any of its jobs is kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Queue {
    pub name: QueueName,
    pub counts: Counts,
    pub(crate) next_number: u64,
    /// Its first job, and the nonce of the ticket that was sent with it.
    pub(crate) offer: Option<(JobKey, u128)>,
    /// When to offer its first job, or to take an offer for lost.
    pub(crate) due: Option<Span>,
    /// The recent time from one start to the next, while jobs were waiting.
    pub(crate) pace: Option<Span>,
    pub(crate) last_start: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// By the names of a policy and a limit.
    pub limits: Vec<(String, String, Counts)>,
    /// Of the jobs that wait or run, and of those that have ended.
    pub open_bytes: u64,
    pub ended_bytes: u64,
    /// Tells which key the jobs are encrypted under.
    pub key_check: u64,
}

impl Totals {
    /// About what a job's records take, besides its request or response.
    const OVERHEAD: u64 = 512;

    /// Adds a job, or with a `sign` of -1 takes it away.
    pub(crate) fn count(&mut self, name: &QueueName, job: &Job, sign: i64) {
        let is_own = |it: &(String, String, Counts)| it.0 == name.policy && it.1 == name.limit;
        let place = self.limits.iter().position(is_own).unwrap_or_else(|| {
            (self.limits).push((name.policy.clone(), name.limit.clone(), Counts::default()));
            self.limits.len() - 1
        });
        let count = self.limits[place].2.of(job.state);
        *count = count.saturating_add_signed(sign);
        if self.limits[place].2 == Counts::default() {
            self.limits.remove(place);
        }
        let bytes = match job.state.has_ended() {
            true => &mut self.ended_bytes,
            false => &mut self.open_bytes,
        };
        *bytes = bytes.saturating_add_signed(sign * (job.bytes + Self::OVERHEAD) as i64);
    }
}
