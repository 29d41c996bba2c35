//! The reports of the proxies that are watched, at one moment.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use weir_core::report::Report;
use weir_deploy::Endpoint;

use super::sum::sum;
use crate::http;

pub struct Proxies<'a> {
    pub each: Vec<(&'a Endpoint, Result<Report>)>,
    asked: Instant,
}

/// What is known of one proxy apart from its counts.
#[derive(Serialize)]
pub struct Proxy<'a> {
    pub report: String,
    pub policy: Option<&'a str>,
    pub policy_hash: Option<&'a str>,
    pub ledger_reachable: Option<bool>,
    /// Why it gave no report.
    pub error: Option<String>,
}

impl<'a> Proxies<'a> {
    /// Asks them all at once, and keeps only the named limits, if any are named.
    pub fn ask(addresses: &'a [Endpoint], limits: &[String]) -> Result<Self> {
        let asked = Instant::now();
        let reports: Vec<_> = thread::scope(|scope| {
            let threads = Vec::from_iter(addresses.iter().map(|it| scope.spawn(move || fetch(it))));
            let ended = threads.into_iter().map(|thread| thread.join());
            ended
                .map(|it| it.unwrap_or_else(|_| Err(anyhow!("cannot read the report"))))
                .collect()
        });
        let mut each = Vec::from_iter(addresses.iter().zip(reports));
        if each.iter().all(|proxy| proxy.1.is_err()) {
            each.swap_remove(0).1?;
        }
        let mut reports = Vec::from_iter(each.iter_mut().flat_map(|proxy| &mut proxy.1));
        for name in limits {
            let mut known = reports.iter().flat_map(|report| &report.limits);
            ensure!(
                known.any(|limit| limit.name == *name),
                "the policy has no limit {name:?}"
            );
        }
        for report in reports.iter_mut().filter(|_| !limits.is_empty()) {
            report.limits.retain(|limit| limits.contains(&limit.name));
        }
        Ok(Self { each, asked })
    }

    pub fn total(&self) -> Result<Report> {
        sum(self.each.iter().flat_map(|proxy| &proxy.1)).context("no proxy gave a report")
    }

    /// The total that rates are measured from, and its age. A proxy that gave no report then, or
    /// has restarted since, counts as unchanged.
    pub fn baseline(&self, earlier: &Self) -> Option<(Report, Duration)> {
        let requests = |report: &Report| {
            let counts = report.limits.iter().map(|limit| limit.traffic.requests);
            counts.fold(0, u64::saturating_add)
        };
        let reports = self
            .each
            .iter()
            .zip(&earlier.each)
            .filter_map(|(now, before)| {
                let now = now.1.as_ref().ok()?;
                let before = before
                    .1
                    .iter()
                    .find(|it| it.policy == now.policy && requests(it) <= requests(now));
                Some(before.unwrap_or(now))
            });
        Some((sum(reports)?, self.asked - earlier.asked))
    }

    pub fn list(&self) -> Vec<Proxy<'_>> {
        let describe = |index: usize| {
            let (address, result) = &self.each[index];
            let report = result.as_ref().ok();
            Proxy {
                report: address.to_string(),
                policy: report.map(|it| it.policy.as_str()),
                policy_hash: report.and_then(|it| it.policy_hash.as_deref()),
                ledger_reachable: report.and_then(|it| Some(it.fleet.as_ref()?.ledger_reachable)),
                error: result.as_ref().err().map(|error| format!("{error:#}")),
            }
        };
        (0..self.each.len()).map(describe).collect()
    }
}

/// What a report of any version has.
#[derive(serde::Deserialize)]
struct Versioned {
    version: u32,
}

fn fetch(address: &Endpoint) -> Result<Report> {
    let body = http::get(address, "/", &[]).with_context(|| {
        format!("no report from {address}; pass the --report that `weir run` printed")
    })?;
    let not_a_report =
        || format!("{address} did not answer with Weir's report; is it the report listener?");
    let Versioned { version } = serde_json::from_str(&body)
        .ok()
        .with_context(not_a_report)?;
    ensure!(
        version == Report::VERSION,
        "the proxy's report has version {version}, and this weir reads version {}",
        Report::VERSION
    );
    serde_json::from_str(&body).with_context(not_a_report)
}
