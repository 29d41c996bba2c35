//! Workers that really run at once, on sharded memory and on shared data that also fails swaps for no reason.

use std::sync::{Arc, Mutex};

use weir_core::store::{CellStore, EntryId, MemoryData, Pages, SharedData, Version};
use weir_core::{Decision, Instant, MemoryCells, Now};

use crate::rig::*;

#[derive(Clone)]
struct Contended(MemoryData, Arc<Mutex<fastrand::Rng>>);

impl SharedData for Contended {
    fn read(&self, entry: EntryId) -> (Vec<u8>, Version) {
        let found = self.0.read(entry);
        std::thread::yield_now();
        found
    }

    fn swap(&self, entry: EntryId, expected: Version, bytes: &[u8]) -> bool {
        let is_tried = self.1.lock().unwrap().bool();
        is_tried && self.0.swap(entry, expected, bytes)
    }
}

/// Both stores must give the same result.
fn race(policy: &str) -> (usize, u64) {
    let data = Contended(
        MemoryData::default(),
        Arc::new(fastrand::Rng::with_seed(1).into()),
    );
    let (on_pages, cells) = (
        race_on(policy, &|| Pages::new(data.clone())),
        MemoryCells::default(),
    );
    assert_eq!(race_on(policy, &|| cells.clone()), on_pages);
    on_pages
}

/// Sends 250 requests on each of 4 threads. Returns how many passed, and what the first limit has left.
fn race_on<S: CellStore>(policy: &str, store: &(impl Fn() -> S + Sync)) -> (usize, u64) {
    let now = Now {
        monotonic: Instant(1),
        wall: NEW_YEAR,
    };
    let worker = |seed: usize| limiter(policy, seed, store());
    let passed = std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|seed| {
            scope.spawn(move || {
                let mut limiter = worker(seed);
                (0..250)
                    .filter(|&id| {
                        matches!(
                            limiter.handle_request(now, id, &user("a")),
                            Decision::Admit(_)
                        )
                    })
                    .count()
            })
        });
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    });
    (
        passed,
        worker(4).peek(now, &user("a"))[0].remaining.whole_units(),
    )
}

#[test]
fn racing_workers_admit_exactly_the_limit_on_a_new_key() {
    for kind in [
        "token_bucket: { rate: 100/h, burst: 100 }",
        "fixed_window: { limit: 100, window: 1h }",
        "sliding_window: { limit: 100, window: 1h }",
        "concurrency: { limit: 100 }",
    ] {
        assert_eq!(
            race(&only(&format!("per: [user], {kind}"))),
            (100, 0),
            "{kind}"
        );
    }
}

#[test]
fn a_race_lost_on_the_last_page_is_undone_on_the_first() {
    let policy = "keys: { user: { header: x-user } }
limits:
  - { name: own, per: [user], token_bucket: { rate: 1/h, burst: 500 } }
  - { name: site, sliding_window: { limit: 100, window: 1h } }";
    for _ in 0..5 {
        assert_eq!(race(policy), (100, 400));
    }
}
