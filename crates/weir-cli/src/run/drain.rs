//! Stopping without cutting requests or losing a fleet's counts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use weir_core::report::{FleetReport, Report};
use weir_deploy::REPORT_LISTENER;

use super::envoy::Envoy;
use crate::{http, output};

const POLL: Duration = Duration::from_millis(100);
/// Leases go back within 3 s of their last use. They get this long however late requests end.
const HAND_BACK: Duration = Duration::from_secs(5);
const HINT: &str = "A second signal stops at once.";

/// Returns when Envoy can be ended, or when `signal` is raised again. Fails if counts are lost.
pub fn run(envoy: &mut Envoy, has_fleet: bool, limit: Duration, signal: &AtomicBool) -> Result<()> {
    let started = Instant::now();
    let is_over = |limit| started.elapsed() >= limit || signal.load(Ordering::Relaxed);
    envoy.stop_accepting()?;

    let mut in_flight = envoy.requests_in_flight()?;
    if in_flight > 0 {
        let requests = output::counted(in_flight as usize, "request");
        output::note(format_args!("Stopping: finishing {requests}. {HINT}"));
    }
    while (in_flight > 0 || envoy.has_unsent_bytes()?) && !is_over(limit) {
        thread::sleep(POLL);
        envoy.ensure_running()?;
        in_flight = envoy.requests_in_flight()?;
    }

    let limit = limit.max(started.elapsed() + HAND_BACK);
    let fleet = has_fleet.then(|| hand_back(envoy, || is_over(limit)));
    let cut = envoy.requests_in_flight()?;
    if cut > 0 {
        let requests = output::counted(cut as usize, "request");
        output::note(format_args!("warning: cut off {requests} in flight"));
    }
    match fleet.transpose()? {
        Some(fleet) if fleet.open_leases > 0 => bail!(
            "{} could not be handed back{}. What was admitted on them since the ledger last \
             answered is not counted as used, and what was lent stays held.",
            output::counted(fleet.open_leases as usize, "lease"),
            match (fleet.ledger_incompatible, fleet.ledger_reachable) {
                (true, _) => ", because the ledger is of another release",
                (_, false) => ", because the ledger is unreachable",
                (_, true) => " in time",
            }
        ),
        _ => Ok(()),
    }
}

/// Returns the last report. The filter hands back an idle lease by itself.
fn hand_back(envoy: &mut Envoy, is_over: impl Fn() -> bool) -> Result<FleetReport> {
    let address = envoy.listener(REPORT_LISTENER)?;
    let mut last_note = "";
    loop {
        envoy.ensure_running()?;
        // A connection that was idle may still bring one request.
        let is_idle = envoy.requests_in_flight()? == 0;
        let report: Report = serde_json::from_str(&http::get(&address, "/", &[])?)?;
        let fleet = report.fleet.context("the report has no fleet")?;
        if (is_idle && fleet.open_leases == 0) || is_over() {
            return Ok(fleet);
        }
        let note = match fleet.ledger_reachable {
            true => "handing back leases",
            false => "waiting for the ledger, to report what was used",
        };
        if fleet.open_leases > 0 && std::mem::replace(&mut last_note, note) != note {
            output::note(format_args!("Stopping: {note}. {HINT}"));
        }
        thread::sleep(POLL);
    }
}
