//! One seed gives one outcome on every platform. A test on each platform compares [`run`] with
//! [`EXPECTED`], which the native test rewrites when `WEIR_BLESS` is set.

use std::fmt::Write;

use crate::{Detail, Dice, Scenario};

pub const EXPECTED: &str = include_str!("../golden/outcome.txt");

/// Runs a scenario that uses every kind of limit and every source of chance.
pub fn run() -> String {
    let policy = weir_policy::parse(include_str!("../golden/policy.yaml")).expect("a valid policy");
    let scenario =
        Scenario::parse(include_str!("../golden/scenario.yaml")).expect("a valid scenario");
    let outcome = crate::run(&policy, &scenario, Detail::default()).expect("a bounded run");
    let mut text = String::new();
    for limit in &outcome.summary.limits {
        _ = writeln!(
            text,
            "{}: {} admitted, {} refused",
            limit.name, limit.admitted, limit.refused
        );
    }
    // Debug prints each float exactly, so the digest covers every bit of the outcome.
    let digest = Dice::named(0, &format!("{outcome:?}")).bits();
    text + &format!("digest: {digest:016x}\n")
}
