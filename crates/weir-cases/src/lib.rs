//! A policy's test cases: requests, replies and waits, with what is expected of each. They run on
//! the real limiter in virtual time, behind a model of what Envoy does to a request.

mod case;
mod compare;
mod expectation;
mod message;
mod outcome;
mod play;
mod values;

use weir_policy::{Diagnostic, Policy};
use weir_yaml::{Bounds, quote};

use crate::case::{Case, Cases};
pub use crate::message::{CALLER, HOST, add_body};
use crate::play::Player;

pub const BOUNDS: Bounds = Bounds {
    bytes: 16 << 20,
    values: 2_000_000,
};
/// More than anyone reads.
const MOST_SHOWN: usize = 20;

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// That of the policy's digests. Without it, a digest's digits stand for the value.
    pub digest_key: Option<&'a [u8]>,
    /// Runs only the cases whose names hold this.
    pub only: &'a str,
}

#[derive(Debug, Default)]
pub struct Results {
    pub passed: usize,
    pub failed: usize,
    /// The first unmet expectation of each of the first cases that failed.
    pub failures: Vec<Diagnostic>,
}

/// Fails, and runs nothing, if the text has errors.
pub fn run(policy: &Policy, text: &str, options: Options<'_>) -> Result<Results, Vec<Diagnostic>> {
    let mut results = None;
    let read = weir_yaml::read_within(BOUNDS, text, "file of cases", |file: Cases, errors| {
        let cases = file.cases.items();
        cases
            .iter()
            .for_each(|case| case.check_names(policy, errors));
        if !errors.is_empty() {
            return;
        }
        let results = results.insert(Results::default());
        let mut player = Player::new(policy.clone(), options.digest_key);
        for case in cases
            .iter()
            .filter(|case: &&Case| case.name.contains(options.only))
        {
            let start = case.start.or(file.start.get().copied());
            let sent = player.play(case, start);
            let unmet = sent
                .iter()
                .find_map(|it| Some((it, compare::compare(player.limiter(), it).err()?)));
            let Some((sent, unmet)) = unmet else {
                results.passed += 1;
                continue;
            };
            results.failed += 1;
            if results.failed <= MOST_SHOWN {
                let message = format!(
                    "{}, step {}: {}",
                    quote(&case.name),
                    sent.step,
                    unmet.message
                );
                errors.at(unmet.place, message).help(unmet.budgets);
            }
        }
    });
    let diagnostics = read.err().unwrap_or_default();
    match results {
        Some(results) => Ok(Results {
            failures: diagnostics,
            ..results
        }),
        None => Err(diagnostics),
    }
}

/// The JSON Schema of a file of cases.
pub fn schema() -> serde_json::Value {
    weir_yaml::schema::<Cases>("Weir test cases")
}
