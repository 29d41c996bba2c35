//! One seed gives one outcome on every platform. A test on each platform compares [`run`] with
//! [`EXPECTED`], which the native test rewrites when `WEIR_BLESS` is set.

use crate::{Detail, Scenario};

pub const EXPECTED: &str = include_str!("../golden/outcome.json");

/// Runs a scenario that uses every kind of limit and every source of chance.
pub fn run() -> String {
    let policy = weir_policy::parse(include_str!("../golden/policy.yaml")).expect("a valid policy");
    let scenario =
        Scenario::parse(include_str!("../golden/scenario.yaml")).expect("a valid scenario");
    let outcome = crate::run(&policy, &scenario, Detail::default()).expect("a bounded run");
    // JSON writes each float exactly, and a difference shows which figure moved.
    let recorded = serde_json::json!({
        "summary": outcome.summary,
        "changes": outcome.series.changes,
        "last_journey": outcome.journeys.last(),
    });
    format!("{recorded:#}\n")
}
