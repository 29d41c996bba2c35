//! Reading one caller's usage, and exporting every caller's.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::time::Instant;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use hyper::body::Frame;
use weir_core::wire::{BILLED_PERIOD, CatalogLimit, RecordId};
use weir_ledger_core::{Draft, Period};
use weir_policy::{Kind, Span, Window};

use super::api::{EXPECTED_ROWS, Problem, Row};
use super::callers::{Caller, shared_limits};
use super::policy::StoredPolicy;
use super::problem::Result;
use super::rows::{self, Format};
use crate::committer::CommitQueue;
use crate::server::{self, Response};
use crate::store::Scan;

/// A caller's records under a limit: that of the limit's own terms, and then its overrides'.
pub fn records(caller: &Caller<'_>, limit: &CatalogLimit) -> Result<Vec<(RecordId, u64)>> {
    let (budget, key) = (limit.budget.unwrap_or_default(), caller.record_key(limit)?);
    let masks = [0]
        .into_iter()
        .chain(limit.own_budgets.iter().map(|own| own.1));
    Ok(masks
        .map(|mask| {
            (
                RecordId {
                    budget,
                    key: key ^ mask,
                },
                mask,
            )
        })
        .collect())
}

pub async fn read(policy: &StoredPolicy, caller: &Caller<'_>) -> Result<Vec<Row>> {
    let limits = caller.limits()?.into_iter();
    let rows = try_join_all(limits.map(|limit| read_limit(policy, caller, limit))).await?;
    Ok(rows.concat())
}

async fn read_limit(
    policy: &StoredPolicy,
    caller: &Caller<'_>,
    limit: &CatalogLimit,
) -> Result<Vec<Row>> {
    let kind = limit.kind;
    let budgets = records(caller, limit)?
        .into_iter()
        .map(async |(record, mask)| {
            let figures = policy
                .queue
                .edit(record, move |draft| draft.figures(kind))
                .await??;
            Result::Ok((mask, figures))
        });
    let blocks = caller
        .block_ids(&limit.per)
        .into_iter()
        .map(|id| policy.block(id));
    let (budgets, blocks) = tokio::try_join!(try_join_all(budgets), try_join_all(blocks))?;
    let used = budgets
        .iter()
        .filter(|(mask, figures)| *mask == 0 || figures.kind.is_some());
    let row = |(mask, figures): &_| Row {
        blocked: !limit.is_shadow && blocks.iter().any(Option::is_some),
        ..rows::row(limit, caller.label(&limit.per).caller, *mask, figures)
    };
    Ok(used.map(row).collect())
}

/// Streams a row for each caller that has used anything.
pub async fn export(
    policy: StoredPolicy,
    name: Option<&str>,
    period: Option<Period>,
    is_csv: bool,
) -> Result<Response> {
    let limits = match period {
        Some(period) => billed_limits(&policy, name, period)?,
        None => shared_limits(&policy.catalog.current, name)?,
    };
    let format = Format::new(is_csv, limits.iter().copied());
    let mut export = Export {
        limits: limits.into_iter().cloned().collect(),
        scan: None,
        period,
        blocked: policy
            .blocks()
            .await?
            .into_iter()
            .map(|it| it.caller)
            .collect(),
        started: (policy.now, Instant::now()),
        queue: policy.queue,
        expected: 0,
        format,
    };
    // The first page is read now, so that a store that refuses scans gets a message.
    let mut first = export.format.start();
    let page = export.next_page().await;
    first.extend(
        page.map_err(|error| Problem::new(503, format!("cannot search the store: {error:#}")))?,
    );
    let (media_type, end) = (export.format.media_type(), export.format.end());
    let expected = export.expected;
    let rest = stream::try_unfold(export, |mut export| async move {
        if export.limits.is_empty() {
            return Ok(None);
        }
        let page = export.next_page().await.map_err(io::Error::other)?;
        Ok(Some((page, export)))
    });
    let pages = stream::iter([Ok(first)])
        .chain(rest)
        .chain(stream::iter([Ok(end.to_vec())]));
    let frames = pages.map(|page| page.map(|bytes| Frame::data(bytes.into())));
    let mut response = server::stream(media_type, frames.boxed());
    response
        .headers_mut()
        .insert(EXPECTED_ROWS, expected.into());
    Ok(response)
}

/// Those that keep closed periods, with what the policy had under such a name before.
fn billed_limits<'a>(
    policy: &'a StoredPolicy,
    name: Option<&str>,
    period: Period,
) -> Result<Vec<&'a CatalogLimit>> {
    let former = policy.catalog.former.iter();
    let mut limits: Vec<_> = former
        .filter(|it| name.is_none_or(|name| it.name == name))
        .collect();
    match shared_limits(&policy.catalog.current, name) {
        Ok(current) => drop(limits.splice(..0, current)),
        Err(problem) if limits.is_empty() => return Err(problem),
        Err(_) => {}
    }
    limits.retain(|limit| match limit.kind {
        Kind::FixedWindow {
            window: Window::Every(length),
            ..
        } => length >= BILLED_PERIOD,
        Kind::FixedWindow { .. } => matches!(period, Period::Month(_)),
        _ => false,
    });
    match limits.is_empty() {
        true => Err(Problem::invalid(
            "a period needs a fixed window of a day or more, and a window of months needs a month",
        )),
        false => Ok(limits),
    }
}

struct Export {
    queue: CommitQueue,
    /// Those that are left, and the place in the first.
    limits: VecDeque<CatalogLimit>,
    scan: Option<Scan>,
    period: Option<Period>,
    blocked: HashSet<String>,
    /// The store's time, and when that was.
    started: (Span, Instant),
    expected: u64,
    format: Format,
}

impl Export {
    async fn next_page(&mut self) -> anyhow::Result<Vec<u8>> {
        let Some(limit) = self.limits.front() else {
            return Ok(Vec::new());
        };
        let scan = self.scan.take().unwrap_or_else(|| Scan::of(limit.budget));
        let (scan, records) = self.queue.scan(scan).await?;
        let now = self.started.0 + Span(self.started.1.elapsed().as_micros() as u64);
        let mut rows = Vec::with_capacity(records.len());
        for (id, record) in &records {
            let mut draft = Draft::new(Some(record), now).with_history(self.queue.history);
            let figures = draft.figures(limit.kind)?;
            rows.extend(rows::exported(limit, id.key, &figures, self.period));
        }
        for row in rows
            .iter_mut()
            .filter(|_| !self.blocked.is_empty() && !limit.is_shadow)
        {
            let mut names = row.caller.split(',').chain([&*row.caller]);
            row.blocked = names.any(|name| self.blocked.contains(name));
        }
        self.expected = scan.expected.unwrap_or_default() * self.limits.len() as u64;
        match scan.is_done {
            true => drop(self.limits.pop_front()),
            false => self.scan = Some(scan),
        }
        let mut page = Vec::with_capacity(200 * rows.len());
        self.format.write(&rows, &mut page)?;
        Ok(page)
    }
}
