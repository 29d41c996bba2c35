//! Reloads, and the bound on memory.

use weir_core::End;
use weir_policy::Span;

use crate::rig::*;

const KINDS: [&str; 3] = [
    "token_bucket: { rate: 1/h, burst: N }",
    "fixed_window: { limit: N, window: 1h }",
    "sliding_window: { limit: N, window: 1h }",
];

fn per_user(kind: &str, limit: u32, max_keys: u32) -> String {
    format!(
        "max_keys: {max_keys}\n{}",
        only(&format!(
            "per: [user], {}",
            kind.replace('N', &limit.to_string())
        ))
    )
}

#[test]
fn a_reload_keeps_usage() {
    for kind in KINDS {
        for (limit, left) in [(200, 100), (50, 0), (100, 0)] {
            let mut proxy = Proxy::new(&per_user(kind, 100, 1000));
            assert_eq!(proxy.burst(&user("a"), 100), 100);
            proxy.reload(&per_user(kind, limit, 1000));
            assert_eq!(proxy.burst(&user("a"), 150), left, "{kind} to {limit}");
        }
    }
}

#[test]
fn usage_survives_changes_of_max_keys() {
    let mut proxy = Proxy::new(&per_user(KINDS[0], 3, 200));
    let users: Vec<_> = (0..100).map(|number| user(&number.to_string())).collect();
    for (max_keys, passing) in [(5000, 1), (1_000_000, 1), (300, 1), (2_000_000, 0)] {
        assert!(users.iter().all(|user| proxy.burst(user, 1) == passing));
        proxy.reload(&per_user(KINDS[0], 3, max_keys));
    }
}

#[test]
fn a_changed_rate_applies_at_once_and_not_to_the_past() {
    let mut proxy = Proxy::new(&only("token_bucket: { rate: 1/h, burst: 10 }"));
    assert_eq!(proxy.burst(&get("/"), 10), 10);
    proxy.sleep(Span::secs(60));
    proxy.reload(&only("spread: 0s, token_bucket: { rate: 10/s }"));
    let wait = wait_of(&proxy.send(&get("/")).unwrap_err());
    assert!(wait <= Span::millis(100));
    proxy.sleep(wait);
    assert_eq!(proxy.burst(&get("/"), 10), 1);
}

#[test]
fn a_permit_outlives_its_configuration_and_is_released_once() {
    let mut proxy = Proxy::new(&only("concurrency: { limit: 2 }"));
    let old = proxy.open(&get("/")).unwrap();
    proxy.reload(&only("concurrency: { limit: 3 }"));
    let _new = proxy.open(&get("/")).unwrap();
    proxy.sleep(Span::secs(60));
    assert_eq!(proxy.remaining(&get("/")), 1.0);
    proxy.end(old, End::Complete);
    assert_eq!(proxy.remaining(&get("/")), 2.0);
}

#[test]
fn a_dead_workers_permits_come_back() {
    let mut proxy = Proxy::new(&only("concurrency: { limit: 2 }"));
    let _held = [0, 1].map(|worker| proxy.offer_on(worker, &get("/")));
    proxy.workers[0] = None;
    proxy.sleep(Span::secs(4));
    assert_eq!(proxy.remaining(&get("/")), 0.0);
    proxy.sleep(Span::secs(2));
    assert_eq!(proxy.remaining(&get("/")), 1.0);
    assert_eq!(proxy.report().limits[0].in_flight, 1);
}

#[test]
fn a_flood_of_new_keys_does_not_free_a_limited_caller() {
    for (kind, limit) in KINDS.into_iter().zip([1, 5, 1]) {
        let mut proxy = Proxy::new(&per_user(kind, limit, 500));
        assert_eq!(proxy.burst(&user("a"), 9), limit as usize);
        for number in 0..5000 {
            proxy.send(&user(&format!("once-{number}"))).unwrap();
        }
        assert_eq!(proxy.burst(&user("a"), 1), 0, "{kind}");
        assert!(proxy.report().limits[0].evictions > 3000);
    }
}

#[test]
fn nothing_is_evicted_below_max_keys() {
    let mut proxy = Proxy::new(&per_user(KINDS[0], 1, 16_384));
    (0..16_384).for_each(|number| proxy.send(&user(&number.to_string())).unwrap());
    assert_eq!(proxy.report().limits[0].evictions, 0);
}

#[test]
fn memory_levels_off_under_ever_new_keys() {
    let mut proxy = Proxy::new(&per_user("fixed_window: { limit: N, window: 1m }", 5, 500));
    let sizes = [0, 1, 2, 3, 4, 5].map(|window| {
        (0..4000).for_each(|number| proxy.send(&user(&format!("{window}-{number}"))).unwrap());
        proxy.sleep(Span::secs(60));
        proxy.store.size()
    });
    assert!(sizes[5] < sizes[1] * 11 / 10, "{sizes:?}");
}

#[test]
fn memory_levels_off_under_ever_new_refusals() {
    let mut proxy = Proxy::new(&only("fixed_window: { limit: 1, window: 1s }"));
    let sizes = [0, 1, 2, 3, 4].map(|round| {
        (0..20_000).for_each(|number| _ = proxy.send(&get(&format!("/{round}/{number}"))));
        proxy.sleep(Span::secs(120));
        proxy.store.size()
    });
    assert!(sizes[4] < sizes[2] * 11 / 10, "{sizes:?}");
}

#[test]
fn with_every_cell_held_new_keys_share_one_budget() {
    let mut proxy = Proxy::new(&per_user("concurrency: { limit: N }", 1, 4));
    let mut open: Vec<_> = ["a", "b", "c", "d", "e"]
        .map(|name| proxy.open(&user(name)).unwrap())
        .into();
    assert_eq!(
        ["a", "e", "f"].map(|name| proxy.burst(&user(name), 1)),
        [0; 3]
    );
    proxy.end(open.pop().unwrap(), End::Complete);
    assert_eq!(proxy.burst(&user("f"), 1), 1);
    assert_eq!(proxy.report().limits[0].overflowed, 4);
}

#[test]
fn budgets_keep_their_counts_among_many_keys_that_come_and_expire() {
    let mut proxy = Proxy::new(&format!(
        "max_keys: 200000\n{}",
        only("per: [user], fixed_window: { limit: 2, window: 1m }")
    ));
    // More than stay decoded in sharded memory. Each round finds the last one's cells expired.
    for round in 0..2 {
        for is_admitted in [true, true, false] {
            for n in 0..40_000 {
                let verdict = proxy.send(&user(&format!("{}", n + round * 20_000)));
                assert_eq!(verdict.is_ok(), is_admitted, "{n} in round {round}");
            }
        }
        proxy.sleep(Span::secs(3600));
    }
}
