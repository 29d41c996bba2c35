//! Checks what reached the upstream against what each limit promises.
//!
//! A decision fell somewhere between a request's sending and its arrival. Every check takes the
//! reading most favourable to the limit, so a slow machine cannot break a promise that Weir kept.

use std::collections::BTreeMap;

use super::traffic::SERVICE;

/// Times are wall-clock seconds.
#[derive(Clone, Copy)]
pub struct Admitted {
    pub route: &'static str,
    pub key: u8,
    pub sent: f64,
    pub arrived: f64,
    /// Its caller did not hang up, so it was in flight for the whole service time.
    pub patient: bool,
}

/// The share of a promise that was used at worst; above 1, the promise was broken.
type Check = fn(&[Admitted]) -> f64;

/// Each promise with the greatest share of it that any of its budgets used.
pub fn greatest_use(record: &[Admitted]) -> Vec<(&'static str, f64)> {
    let promises: [(_, _, bool, Check); 7] = [
        ("`token_bucket`", "/token", true, |run| {
            over_spans(run, |t| 10.0 + 5.0 * t)
        }),
        ("`leaky_bucket`", "/leaky", false, |run| {
            over_spans(run, |t| 1.0 + 20.0 * (t + LEAKY_TICK))
        }),
        ("`fixed_window`", "/fixed", true, |run| {
            fullest_window(run, 7.0) / 20.0
        }),
        ("`sliding_window`", "/sliding", true, |run| {
            over_spans(run, |t| 20.0 * (t / 7.0).ceil())
        }),
        ("`concurrency`", "/bulkhead", false, |run| {
            most_in_flight(run) / 4.0
        }),
        ("`concurrency` per key", "/bulkhead", true, |run| {
            most_in_flight(run) / 2.0
        }),
        ("`adaptive`", "/adaptive", false, |run| {
            most_in_flight(run) / 8.0
        }),
    ];
    let worst = |(name, route, per_key, check): (_, &str, bool, Check)| {
        let mut budgets = BTreeMap::<_, Vec<_>>::new();
        for request in record.iter().filter(|request| request.route == route) {
            budgets
                .entry(per_key.then_some(request.key))
                .or_default()
                .push(*request);
        }
        (
            name,
            budgets.values().map(|run| check(run)).fold(0.0, f64::max),
        )
    };
    promises.into_iter().map(worst).collect()
}

/// A leaky bucket spaces requests evenly only to within a tick of the filter's timer.
const LEAKY_TICK: f64 = 0.01;

/// Looks at every short stretch of the run, which is in order of arrival, and at the whole of it.
fn over_spans(run: &[Admitted], allowed: fn(f64) -> f64) -> f64 {
    const STRETCH: usize = 200;
    let worst_from = |start: usize| {
        let length = if start == 0 { run.len() } else { STRETCH };
        let mut first_sent = f64::INFINITY;
        let shares = run[start..]
            .iter()
            .take(length)
            .zip(1..)
            .map(|(request, count)| {
                first_sent = first_sent.min(request.sent);
                f64::from(count) / allowed(request.arrived - first_sent)
            });
        shares.fold(0.0, f64::max)
    };
    (0..run.len()).map(worst_from).fold(0.0, f64::max)
}

fn fullest_window(run: &[Admitted], length: f64) -> f64 {
    let window = |time: f64| (time / length) as u64;
    // Leaves room for the filter's reading of the wall clock to differ from ours.
    let certain =
        |request: &&Admitted| window(request.sent - 0.005) == window(request.arrived + 0.005);
    let mut counts = BTreeMap::<_, f64>::new();
    for request in run.iter().filter(certain) {
        *counts.entry(window(request.sent)).or_default() += 1.0;
    }
    counts.into_values().fold(0.0, f64::max)
}

fn most_in_flight(run: &[Admitted]) -> f64 {
    let starts: Vec<_> = run
        .iter()
        .filter(|request| request.patient)
        .map(|request| request.arrived)
        .collect();
    let beside = |(index, start): (usize, &f64)| {
        starts[index..].partition_point(|later| later - start < SERVICE.as_secs_f64())
    };
    starts.iter().enumerate().map(beside).max().unwrap_or(0) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn use_of(promise: &str, route: &'static str, count: usize) -> f64 {
        let request = Admitted {
            route,
            key: 0,
            sent: 1.0,
            arrived: 1.001,
            patient: true,
        };
        let shares = greatest_use(&vec![request; count]);
        shares
            .into_iter()
            .find(|(name, _)| *name == promise)
            .unwrap()
            .1
    }

    #[test]
    fn one_request_too_many_breaks_each_promise() {
        for (promise, route, most) in [
            ("`token_bucket`", "/token", 10),
            ("`leaky_bucket`", "/leaky", 1),
            ("`fixed_window`", "/fixed", 20),
            ("`sliding_window`", "/sliding", 20),
            ("`concurrency`", "/bulkhead", 4),
            ("`concurrency` per key", "/bulkhead", 2),
            ("`adaptive`", "/adaptive", 8),
        ] {
            assert!(use_of(promise, route, most) <= 1.0, "{promise}");
            assert!(use_of(promise, route, most + 1) > 1.0, "{promise}");
        }
    }
}
