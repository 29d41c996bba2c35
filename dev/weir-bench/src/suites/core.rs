//! One keyed token-bucket decision, natively: beside the `governor` crate, and on two threads.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use governor::{Quota, RateLimiter};
use serde_json::json;
use weir_core::{Decision, End, Limiter, MemoryCells, Now, PlainRequest, Setup};
use weir_policy::Span;

use crate::policies::{per_key, policy};
use crate::table::{Table, median};

const DECISIONS: usize = 1_000_000;
/// With one token a minute coming back, no key is ever forgotten or refused.
const BURST: u32 = 100_000_000;

pub fn run(rounds: usize) {
    let columns = ["Keys", "`governor`", "Weir", "Weir ÷ `governor`"];
    let mut table = Table::new("One native decision", &columns);
    for count in [1, 10_000, 1_000_000] {
        let keys: Vec<_> = (0..count).map(|n| format!("user-{n:08}")).collect();
        let (mut peer, mut own) = (governor(), weir(MemoryCells::default(), 1));
        // The first round fills the tables.
        let times: Vec<_> = (0..=rounds)
            .map(|_| (time(&keys, &mut peer), time(&keys, &mut own)))
            .skip(1)
            .collect();
        table.row([
            count.to_string(),
            format!("{:.0} ns", median(times.iter().map(|(peer, _)| *peer))),
            format!("{:.0} ns", median(times.iter().map(|(_, own)| *own))),
            format!("{:.1}", median(times.iter().map(|(peer, own)| own / peer))),
        ]);
    }
    table.print();
    threads(rounds);
}

/// Each thread has 10,000 keys of its own, in the same cells, as the native module's workers do.
fn threads(rounds: usize) {
    let columns = ["One thread", "Two threads", "Two ÷ one"];
    let mut table = Table::new(
        "Millions of decisions a second, on different keys",
        &columns,
    );
    let cells = MemoryCells::default();
    let rate = |threads: usize| {
        let barrier = Barrier::new(threads);
        let run = |thread: usize| {
            let keys = Vec::from_iter((0..10_000).map(|n| format!("user-{thread}-{n:06}")));
            let mut admits = weir(cells.clone(), thread as u128 + 1);
            time(&keys, &mut admits);
            barrier.wait();
            time(&keys, &mut admits)
        };
        let slowest = thread::scope(|scope| {
            let all = Vec::from_iter((0..threads).map(|thread| scope.spawn(move || run(thread))));
            let times = all.into_iter().map(|it| it.join().expect("no refusal"));
            times.fold(0.0, f64::max)
        });
        threads as f64 * 1e3 / slowest
    };
    let rates = Vec::from_iter((0..rounds).map(|_| (rate(1), rate(2))));
    table.row([
        format!("{:.1}", median(rates.iter().map(|(one, _)| *one))),
        format!("{:.1}", median(rates.iter().map(|(_, two)| *two))),
        format!("{:.2}", median(rates.iter().map(|(one, two)| two / one))),
    ]);
    table.print();
}

/// Nanoseconds for each decision.
fn time(keys: &[String], admits: &mut impl FnMut(&String) -> bool) -> f64 {
    let started = Instant::now();
    for key in keys.iter().cycle().take(DECISIONS) {
        assert!(admits(black_box(key)), "{key} was refused");
    }
    started.elapsed().as_nanos() as f64 / DECISIONS as f64
}

fn governor() -> impl FnMut(&String) -> bool {
    let burst = NonZeroU32::new(BURST).expect("a burst");
    let limiter = RateLimiter::keyed(Quota::per_minute(NonZeroU32::MIN).allow_burst(burst));
    move |key| limiter.check_key(key).is_ok()
}

/// Includes reading the clock, as `governor` does, and finding the key among the request's headers.
fn weir(cells: MemoryCells, seed: u128) -> impl FnMut(&String) -> bool {
    let text = policy([per_key(
        "token_bucket",
        json!({ "rate": "1/m", "burst": BURST }),
    )]);
    let policy = weir_policy::parse(&text.to_string()).expect("a valid policy");
    let setup = Setup {
        default_name: "bench",
        digest_key: None,
        seed,
        ..Setup::default()
    };
    let mut limiter = Limiter::new(policy, setup, cells);
    let headers = vec![("x-key".into(), String::new())];
    let mut request = PlainRequest {
        headers,
        ..PlainRequest::default()
    };
    let started = Instant::now();
    move |key| {
        request.headers[0].1.clone_from(key);
        let micros = started.elapsed().as_micros() as u64;
        let now = Now {
            monotonic: weir_core::Instant(micros),
            wall: Span(micros),
        };
        let Decision::Admit(admission) = limiter.handle_request(now, 0, &request) else {
            return false;
        };
        limiter.handle_end(now, admission, End::Complete);
        true
    }
}
