//! The core against a slow, plain limiter that keeps every request in a list. Both get the same
//! seeded events, and four properties must hold:
//!
//! 1. Requests under each set of terms keep that set's promise, whatever is interleaved with them.
//! 2. A request that fits is admitted, within the slack of its kind.
//! 3. A lone refused caller is refused before the stated time and admitted at it. If refunds could
//!    end the shortage sooner, the time is a short estimate.
//! 4. Adding a shadow limit changes no reply and no other limit's count.
//!
//! `WEIR_SEEDS` sets how many seeds run, and `WEIR_FIRST_SEED` the first.

mod crowded;
mod driver;
mod events;
mod policy;
mod properties;
mod reference;
mod usage;

use std::panic::catch_unwind;

use self::driver::Driver;
use self::events::Case;
use self::properties::{Checked, Violation};

fn check(case: &Case, log: &mut Vec<driver::Line>) -> Checked {
    let replies = Driver::run(case, log)?;
    let Some(plain) = case.without_shadows() else {
        return Ok(());
    };
    let expected = Driver::run(&plain, &mut Vec::new())?;
    match replies.iter().zip(&expected).find(|(a, b)| a != b) {
        Some((with, without)) => Err(Violation(
            4,
            format!("with shadows: {with:?}\nwithout: {without:?}"),
        )),
        None => Ok(()),
    }
}

#[test]
fn the_core_agrees_with_the_reference_model() {
    let setting =
        |name, default: u64| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first = setting("WEIR_FIRST_SEED", 0);
    let seeds = first..first + setting("WEIR_SEEDS", 500);
    let mut failed = Vec::new();
    for seed in seeds.clone() {
        let (case, mut log) = (Case::from_seed(seed), Vec::new());
        let checked = catch_unwind(std::panic::AssertUnwindSafe(|| check(&case, &mut log)));
        let Err(Violation(property, why)) = checked.unwrap_or(Err(Violation(0, "a panic".into())))
        else {
            continue;
        };
        if failed.is_empty() {
            println!(
                "{}{} workers, timer {}",
                case.policy, case.workers, case.timer
            );
            log.iter().for_each(|line| println!("{line}"));
        }
        println!("seed {seed} breaks property {property}: {why}");
        failed.push(seed);
        if failed.len() == 20 {
            break;
        }
    }
    assert!(failed.is_empty(), "of seeds {seeds:?}, {failed:?} failed");
}
