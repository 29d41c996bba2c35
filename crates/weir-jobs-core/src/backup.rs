//! Jobs as entries of a backup. Their requests and responses stay encrypted.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use weir_core::jobs::wire::{JobKey, QueueName, decode, encode};

use crate::queues::{GRACE, HIGHEST_SCORE, Queues};
use crate::record::{Job, Queue};
use crate::store::{Error, Index, Key, Result};

const PAGE: usize = 256;
const PAGE_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct SavedJob {
    key: JobKey,
    job: Job,
    queue: QueueName,
    key_check: u64,
    /// Its request, or else its response.
    content: Option<ByteBuf>,
}

fn content_key(key: JobKey, job: &Job) -> Key {
    match job.state.has_ended() {
        true => Key::Response(key),
        false => Key::Request(key),
    }
}

impl Queues<'_> {
    /// Some of the jobs, and where the next page starts. The first starts at 0. A job that starts
    /// or ends between two pages may be missed, or come twice.
    pub fn save(&mut self, mut start: u64) -> Result<(Vec<Vec<u8>>, Option<u64>)> {
        let (mut saved, mut bytes) = (Vec::new(), 0);
        while saved.len() < PAGE && bytes < PAGE_BYTES {
            let Some((timer, _)) = self
                .store
                .range(Index::Timers, start, HIGHEST_SCORE, 1)?
                .pop()
            else {
                return Ok((saved, None));
            };
            for (_, key) in self
                .store
                .range(Index::Timers, timer, timer, i32::MAX as usize)?
            {
                if let Some((job, queue)) = self.load(key)? {
                    let entry = encode(&SavedJob {
                        key,
                        content: self.store.bytes(content_key(key, &job))?.map(ByteBuf::from),
                        job,
                        queue: queue.name,
                        key_check: self.totals.key_check,
                    });
                    bytes += entry.len();
                    saved.push(entry);
                }
            }
            start = timer + 1;
        }
        Ok((saved, Some(start)))
    }

    /// Puts a saved job back, unless the store has it. `checks` are those of the keys at hand.
    pub fn restore(
        &mut self,
        entry: &[u8],
        checks: &[u64],
    ) -> Result<std::result::Result<bool, Error>> {
        let Some(SavedJob {
            key,
            job,
            queue: name,
            key_check,
            content,
        }) = decode(entry)
        else {
            return Ok(Err(Error("a saved job cannot be read".into())));
        };
        if !checks.contains(&key_check) {
            return Ok(Err(Error(
                "a saved job was encrypted under another WEIR_JOB_KEY".into(),
            )));
        }
        if self.load(key)?.is_some() {
            return Ok(Ok(false));
        }
        let mut queue: Queue = self.store.get(Key::Queue(job.queue))?.unwrap_or_default();
        (queue.name, queue.next_number) = (name, queue.next_number.max(job.number + 1));
        if let Some(content) = content {
            let expires = job.timer.max(job.deadline) + GRACE;
            (self.store).put_until(content_key(key, &job), content.into_vec(), expires);
        }
        self.change(key, None, Some(&job), &mut queue);
        Ok(Ok(true))
    }
}
