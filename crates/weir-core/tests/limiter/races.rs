//! Workers that really run at once, on a store that also fails swaps for no reason.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use weir_core::{Decision, EntryId, Instant, Now, Store, Version};

use crate::rig::*;

type Entries = HashMap<EntryId, (Version, Vec<u8>)>;

struct Contended {
    entries: Arc<Mutex<Entries>>,
    random: fastrand::Rng,
}

impl Store for Contended {
    fn read(&mut self, entry: EntryId, bytes: &mut Vec<u8>) -> Version {
        let version;
        (version, *bytes) = self
            .entries
            .lock()
            .unwrap()
            .get(&entry)
            .cloned()
            .unwrap_or_default();
        std::thread::yield_now();
        version
    }

    fn swap(&mut self, entry: EntryId, expected: Version, bytes: &[u8]) -> bool {
        let mut entries = self.entries.lock().unwrap();
        let stored = entries.entry(entry).or_default();
        let swaps = stored.0 == expected && self.random.bool();
        if swaps {
            *stored = (Some(expected.unwrap_or(0) + 1), bytes.to_vec());
        }
        swaps
    }
}

/// Sends 250 requests on each of 4 threads. Returns how many passed, and what the first limit has left.
fn race(policy: &str) -> (usize, u64) {
    let entries = Arc::default();
    let now = Now {
        monotonic: Instant(1),
        wall: NEW_YEAR,
    };
    let worker = |seed: usize| {
        let random = fastrand::Rng::with_seed(seed as u64);
        limiter(
            policy,
            seed,
            Contended {
                entries: Arc::clone(&entries),
                random,
            },
        )
    };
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
