//! Copying a running ledger's store, and putting a copy back.
//!
//! A backup is lines of JSON. Its records and jobs are opaque, so it fits any store, and a later release reads
//! them as it would from its own.

use std::io;
use std::sync::mpsc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Frame, Incoming};
use serde::{Deserialize, Serialize};
use weir_core::wire::RecordId;
use weir_jobs::Jobs;
use weir_ledger_core::Write;
use weir_policy::Span;

use super::api::Problem;
use super::problem::Result;
use crate::batch::Work;
use crate::committer::CommitQueue;
use crate::jobs::JobSlot;
use crate::server::{self, Response};
use crate::store::Scan;

pub const PATH: &str = "/v1/backup";
/// The first line, with the format's version.
pub const HEAD: &str = r#"{"weir_backup":1}"#;
/// How the line of a job starts.
pub const JOB: &str = r#"{"job":"#;
/// A call that restores takes at most this many lines and bytes. One job may be nearly all of them.
pub const MAX_LINES: usize = 1000;
const MAX_BYTES: usize = 384 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Line {
    Record {
        /// In hexadecimal.
        id: String,
        /// In microseconds since the Unix epoch.
        expires: u64,
        /// In base64.
        data: String,
    },
    /// In base64, and still encrypted.
    Job(String),
}

/// What a call does with the lines that it is sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Only counts.
    Check,
    /// Writes what the store lacks.
    Add,
    Replace,
}

impl Mode {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Check => "check",
            Self::Add => "add",
            Self::Replace => "replace",
        }
    }

    fn of(query: Option<&str>) -> Option<Self> {
        let name = query?.strip_prefix("mode=")?;
        let all = [Self::Check, Self::Add, Self::Replace];
        all.into_iter().find(|mode| mode.name() == name)
    }
}

/// How many of the lines were of each sort.
#[derive(Default, Serialize, Deserialize)]
pub struct Restored {
    /// The store lacked them, or had the same.
    pub added: usize,
    /// The store had something else.
    pub differing: usize,
    pub expired: usize,
    /// Jobs that the store lacked. It keeps those that it has.
    pub jobs: usize,
}

/// Where a backup goes on.
enum Cursor {
    Records(Scan),
    Jobs(u64),
}

pub(super) async fn stream(queue: CommitQueue, jobs: JobSlot) -> Result<Response> {
    // The first page is read now, so that a store that refuses scans gets a message.
    let first = page(&queue, &jobs, Cursor::Records(Scan::with_expiries())).await;
    let (first, cursor) =
        first.map_err(|error| Problem::new(503, format!("cannot search the store: {error:#}")))?;
    let rest = stream::try_unfold((queue, jobs, cursor), |(queue, jobs, cursor)| async move {
        let Some(cursor) = cursor else {
            return Ok(None);
        };
        let (lines, cursor) = page(&queue, &jobs, cursor)
            .await
            .map_err(io::Error::other)?;
        Ok(Some((lines, (queue, jobs, cursor))))
    });
    let pages = stream::iter([Ok(format!("{HEAD}\n").into_bytes()), Ok(first)]).chain(rest);
    let frames = pages.map(|page| page.map(|bytes| Frame::data(bytes.into())));
    Ok(server::stream("application/jsonl", frames.boxed()))
}

async fn page(
    queue: &CommitQueue,
    jobs: &JobSlot,
    cursor: Cursor,
) -> anyhow::Result<(Vec<u8>, Option<Cursor>)> {
    let (lines, next): (Vec<_>, _) = match (cursor, jobs.get()) {
        (Cursor::Records(scan), _) => {
            let (mut scan, records) = queue.scan(scan).await?;
            let line = |((id, record), expires): ((RecordId, Vec<u8>), Span)| Line::Record {
                id: format!("{:016x}{:016x}", id.budget, id.key),
                expires: expires.0,
                data: BASE64_STANDARD.encode(record),
            };
            let lines = records
                .into_iter()
                .zip(scan.take_expiries())
                .map(line)
                .collect();
            let next = if scan.is_done {
                Cursor::Jobs(0)
            } else {
                Cursor::Records(scan)
            };
            (lines, Some(next))
        }
        (Cursor::Jobs(start), Some(jobs)) => {
            let (saved, next) = jobs.save(start).await?;
            let lines = saved
                .iter()
                .map(|job| Line::Job(BASE64_STANDARD.encode(job)));
            (lines.collect(), next.map(Cursor::Jobs))
        }
        (Cursor::Jobs(_), None) => (Vec::new(), None),
    };
    let mut text = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut text, &line)?;
        text.push(b'\n');
    }
    Ok((text, next))
}

pub(super) async fn restore(
    queue: &CommitQueue,
    jobs: Option<&Jobs>,
    query: Option<&str>,
    body: Incoming,
) -> Result<(Mode, Restored)> {
    let mode = Mode::of(query).ok_or(Problem::invalid("`mode` is check, add or replace"))?;
    let too_large = || Problem::new(413, "a call takes at most 1,000 lines and 384 MiB");
    let body = Limited::new(body, MAX_BYTES).collect().await;
    let body = body.map_err(|_| too_large())?.to_bytes();
    let (mut work, mut outcomes, mut saved_jobs) = (Vec::new(), Vec::new(), Vec::new());
    for line in serde_json::Deserializer::from_slice(&body).into_iter() {
        if work.len() + saved_jobs.len() == MAX_LINES {
            return Err(too_large());
        }
        let (id, expires, record) = match line.map_err(unreadable)? {
            Line::Record { id, expires, data } => {
                let id = u128::from_str_radix(&id, 16).map_err(unreadable)?;
                let (budget, key) = ((id >> 64) as u64, id as u64);
                let record = BASE64_STANDARD.decode(data).map_err(unreadable)?;
                (RecordId { budget, key }, Span(expires), record)
            }
            Line::Job(data) => {
                let jobs = jobs.ok_or(Problem::invalid(
                    "this ledger has no --jobs-proxy, so it takes no jobs",
                ))?;
                saved_jobs.push(jobs.restore(BASE64_STANDARD.decode(data).map_err(unreadable)?));
                continue;
            }
        };
        let (sender, outcome) = mpsc::channel();
        outcomes.push(outcome);
        let replace = move |stored: Option<&[u8]>, now: Span| {
            let is_live = expires > now;
            let differs = stored.is_some_and(|stored| stored != record);
            let _ = sender.send((is_live, differs));
            let is_wanted = mode == Mode::Replace || (mode == Mode::Add && stored.is_none());
            (is_live && is_wanted).then(|| Write {
                record: record.clone(),
                keep_for: expires - now,
            })
        };
        work.push(Work::Replace(id, Box::new(replace)));
    }
    queue.commit_all(work).await?;
    let mut restored = Restored::default();
    // After a conflict, the last try is the one that was committed.
    for outcome in outcomes.iter().filter_map(|tries| tries.try_iter().last()) {
        match outcome {
            (false, _) => restored.expired += 1,
            (true, false) => restored.added += 1,
            (true, true) => restored.differing += 1,
        }
    }
    if mode != Mode::Check {
        let added = try_join_all(saved_jobs).await;
        let added =
            added.map_err(|error| Problem::new(500, format!("cannot restore a job: {error:#}")))?;
        restored.jobs = added.into_iter().filter(|is_added| *is_added).count();
    }
    Ok((mode, restored))
}

fn unreadable(error: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("a line of the backup cannot be read: {error}"))
}
