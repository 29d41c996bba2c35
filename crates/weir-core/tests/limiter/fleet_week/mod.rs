//! A fleet through seeded stops, kills, reloads, changed limits, refunds and outages. It never
//! admits more than it promises, and once things are quiet the ledger has what was really admitted.
//!
//! `WEIR_SEEDS` and `WEIR_FIRST_SEED` choose other seeds.

mod checks;
mod events;
mod setting;

use weir_policy::Span;

use self::events::Week;
use self::setting::{DAY, Kind};

#[test]
fn a_fleet_keeps_both_sides_of_its_promise() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first = setting("WEIR_FIRST_SEED", 0);
    let failed: Vec<_> = (first..first + setting("WEIR_SEEDS", 100))
        .filter(|&seed| {
            let mut week = Week::new(seed);
            let has_failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                (0..12).for_each(|_| week.step(false));
                week.fleet.sleep(Span::secs(26));
                if !week.setting.is_shadow {
                    week.assert_promise();
                }
                if week.setting.period() >= DAY {
                    week.assert_outages_are_bounded();
                    week.assert_counts();
                }
                if week.setting.period() >= DAY || week.setting.kind == Kind::Concurrency {
                    week.assert_nothing_is_withheld();
                }
            }))
            .is_err();
            if has_failed {
                eprintln!(
                    "seed {seed}: {:?}, {} kills, {:?}, limits {:?}",
                    week.setting,
                    week.killed.len(),
                    week.outages,
                    week.limits
                );
            }
            has_failed
        })
        .take(8)
        .collect();
    assert_eq!(failed, [0u64; 0]);
}
