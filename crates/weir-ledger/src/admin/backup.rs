//! Copying a running ledger's store, and putting a copy back.
//!
//! A backup is lines of JSON. Its records are opaque, so it fits any store, and a later release reads
//! them as it would from its own.

use std::io;
use std::sync::mpsc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Frame, Incoming};
use serde::{Deserialize, Serialize};
use weir_core::wire::RecordId;
use weir_ledger_core::Write;
use weir_policy::Span;

use super::api::Problem;
use super::problem::Result;
use crate::batch::Work;
use crate::committer::CommitQueue;
use crate::server::{self, Response};
use crate::store::Scan;

pub const PATH: &str = "/v1/backup";
/// The first line, with the format's version.
pub const HEAD: &str = r#"{"weir_backup":1}"#;
/// A call that restores takes at most this many lines and bytes.
pub const MAX_LINES: usize = 1000;
pub const MAX_BYTES: usize = 32 << 20;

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
}

pub(super) async fn stream(queue: CommitQueue) -> Result<Response> {
    // The first page is read now, so that a store that refuses scans gets a message.
    let first = page(&queue, Scan::with_expiries()).await;
    let (first, scan) =
        first.map_err(|error| Problem::new(503, format!("cannot search the store: {error:#}")))?;
    let rest = stream::try_unfold((queue, scan), |(queue, scan)| async move {
        if scan.is_done {
            return Ok(None);
        }
        let (lines, scan) = page(&queue, scan).await.map_err(io::Error::other)?;
        Ok(Some((lines, (queue, scan))))
    });
    let pages = stream::iter([Ok(format!("{HEAD}\n").into_bytes()), Ok(first)]).chain(rest);
    let frames = pages.map(|page| page.map(|bytes| Frame::data(bytes.into())));
    Ok(server::stream("application/jsonl", frames.boxed()))
}

async fn page(queue: &CommitQueue, scan: Scan) -> anyhow::Result<(Vec<u8>, Scan)> {
    let (mut scan, records) = queue.scan(scan).await?;
    let mut lines = Vec::new();
    for ((id, record), expires) in records.into_iter().zip(scan.take_expiries()) {
        let line = Line::Record {
            id: format!("{:016x}{:016x}", id.budget, id.key),
            expires: expires.0,
            data: BASE64_STANDARD.encode(record),
        };
        serde_json::to_writer(&mut lines, &line)?;
        lines.push(b'\n');
    }
    Ok((lines, scan))
}

pub(super) async fn restore(
    queue: &CommitQueue,
    query: Option<&str>,
    body: Incoming,
) -> Result<(Mode, Restored)> {
    let mode = Mode::of(query).ok_or(Problem::invalid("`mode` is check, add or replace"))?;
    let too_large = || Problem::new(413, "a call takes at most 1,000 lines and 32 MiB");
    let body = Limited::new(body, MAX_BYTES).collect().await;
    let body = body.map_err(|_| too_large())?.to_bytes();
    let (mut work, mut outcomes) = (Vec::new(), Vec::new());
    for line in serde_json::Deserializer::from_slice(&body).into_iter() {
        if work.len() == MAX_LINES {
            return Err(too_large());
        }
        let (id, expires, record) = read(line).map_err(|error| {
            Problem::invalid(format!("a line of the backup cannot be read: {error}"))
        })?;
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
    Ok((mode, restored))
}

fn read(line: serde_json::Result<Line>) -> anyhow::Result<(RecordId, Span, Vec<u8>)> {
    let Line::Record { id, expires, data } = line?;
    let id = u128::from_str_radix(&id, 16)?;
    let (budget, key) = ((id >> 64) as u64, id as u64);
    let record = BASE64_STANDARD.decode(data)?;
    Ok((RecordId { budget, key }, Span(expires), record))
}
