//! Ten callers' jobs against a bulkhead of ten. Each caller leaves all of its jobs before the next.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::rig::JobRig;
use crate::{Call, Gate, Script};

const CALLERS: usize = 10;
const BULKHEAD: usize = 10;

#[derive(Debug)]
pub struct Backlog {
    /// Requests that reached the upstream, and how many of them were different.
    pub runs: usize,
    pub distinct: usize,
    /// Jobs whose caller then read their own response.
    pub answered: usize,
    pub peak: usize,
    /// The share of the bulkhead's time that was spent serving.
    pub busy: f64,
    /// The most jobs of others that started between two of one caller's, or before its first.
    pub longest_gap: usize,
    /// Jobs that reached the upstream after a later job of their caller.
    pub out_of_order: usize,
}

pub async fn backlog(rig: &JobRig, each: usize, service: Duration) -> Backlog {
    // The first ten jobs fill the bulkhead until all the others wait.
    let gate = Gate::default();
    let shut = gate.clone();
    (rig.upstream).answer(move |seen| {
        Script::ok()
            .wait(&shut)
            .sleep(service)
            .data(seen.body.clone())
    });
    let mut jobs = Vec::new();
    for (caller, number) in (0..CALLERS).flat_map(|caller| (0..each).map(move |it| (caller, it))) {
        let (user, body) = (caller.to_string(), format!("{caller} {number}"));
        let location = rig
            .submit(&Call::post("/bulk", body.clone()).header("x-user", &user))
            .await;
        jobs.push((user, location, body));
    }
    rig.upstream.until_in_flight(BULKHEAD).await;
    let opened = Instant::now();
    gate.open();
    rig.until_idle("bulk").await;

    let mut answered = 0;
    for (user, location, body) in &jobs {
        answered += usize::from(rig.outcome(user, location).await.text() == *body);
    }
    let seen = rig.upstream.take_seen();
    let (mut longest_gap, mut out_of_order) = (0, 0);
    // For each caller, its latest job and when that started.
    let mut latest = [(0, BULKHEAD); CALLERS];
    for (at, run) in seen.iter().enumerate().skip(BULKHEAD) {
        let body = String::from_utf8_lossy(&run.body);
        let [caller, number] = [0, 1].map(|part| body.split(' ').nth(part)?.parse::<usize>().ok());
        let (latest, number) = (
            &mut latest[caller.expect("a caller")],
            number.expect("a number"),
        );
        out_of_order += usize::from(number < latest.0);
        longest_gap = longest_gap.max(at - latest.1);
        *latest = (number.max(latest.0), at + 1);
    }
    let elapsed = seen.last().expect("a job").at + service - opened;
    Backlog {
        runs: seen.len(),
        distinct: BTreeSet::from_iter(seen.iter().map(|it| &it.body)).len(),
        answered,
        peak: rig.upstream.take_peak(),
        busy: (service * seen.len() as u32).div_duration_f64(elapsed * BULKHEAD as u32),
        longest_gap,
        out_of_order,
    }
}
