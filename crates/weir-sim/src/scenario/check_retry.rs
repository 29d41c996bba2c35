//! Checks how callers retry.

use weir_policy::Span;
use weir_yaml::{Errors, Field};

use super::fields::ratio;
use super::syntax::RetryChoice;
use super::{known_retries, syntax};
use crate::retry::{Causes, Retry};

/// `named` are the scenario's own behaviours.
pub fn chosen_retry(
    field: &Field<RetryChoice>,
    named: &[(String, Retry)],
    errors: &mut Errors,
) -> Option<Retry> {
    let choice = field.value.as_ref()?;
    let name = match &choice.value {
        RetryChoice::Block(block) => return Some(retry(block, errors)),
        RetryChoice::Named(name) => name,
    };
    let known = known_retries(named);
    let found = known.clone().find(|(known, _)| known == name);
    if found.is_none() {
        errors.unknown(
            choice.place,
            "retry behaviour",
            name,
            known.map(|(name, _)| name),
        );
    }
    found.map(|(_, retry)| retry)
}

pub fn retry(written: &syntax::Retry, errors: &mut Errors) -> Retry {
    let base = written.client.get().map_or(Retry::PLAIN, |client| client.0);
    let retry = Retry {
        attempts: written
            .attempts
            .get()
            .map_or(base.attempts, |attempts| attempts.0),
        when: written
            .when
            .get()
            .map_or(base.when, |causes| Causes::of(&causes.0)),
        backoff: written.backoff.or(base.backoff),
        multiplier: written
            .multiplier
            .get()
            .map_or(base.multiplier, |multiplier| multiplier.0),
        max_backoff: written.max_backoff.or(base.max_backoff),
        jitter: ratio(&written.jitter).unwrap_or(base.jitter),
        obey: written.obey.or(base.obey),
        fan_out: written
            .fan_out
            .get()
            .map_or(base.fan_out, |fan_out| fan_out.0),
        budget: ratio(&written.budget),
        throttle: written.throttle.get().map(|factor| factor.0),
        give_up_after: written.give_up_after.get().copied(),
        any_method: written.any_method.or(base.any_method),
        quirks: base.quirks,
    };
    if retry.backoff == Span::ZERO && written.backoff.key.is_none() {
        let shaping = [
            written.multiplier.given(),
            written.max_backoff.given(),
            written.jitter.given(),
        ];
        for (name, place) in shaping.into_iter().flatten() {
            errors.at(place, format!("`{name}` has no effect without `backoff`"));
        }
    }
    retry
}
