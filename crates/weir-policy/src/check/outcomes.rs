//! Which replies a limit takes for failures and for successes.

use std::ops::RangeInclusive;

use weir_yaml::{Errors, Field, OneOrMany};

use crate::Outcomes;
use crate::syntax::{self, Statuses};

const DEFAULT_FAILURES: [RangeInclusive<u16>; 2] = [401..=401, 403..=403];

pub fn check(limit: &syntax::Limit, errors: &mut Errors) -> Option<Outcomes> {
    let [failure, success] = limit.kinds.outcomes()?;
    let outcomes = Outcomes {
        failure: statuses(failure).unwrap_or(DEFAULT_FAILURES.into()),
        success: statuses(success).unwrap_or_default(),
    };
    let is_both = |status: &u16| outcomes.is_failure(*status) && outcomes.is_success(*status);
    if let (Some(place), Some(status)) = (success.key, (100..600).find(is_both)) {
        errors.at(
            place,
            format!("{status} cannot be both a failure and a success"),
        );
    }
    let overrides = limit.overrides.items().iter();
    for fields in overrides.filter_map(|other| other.kinds.outcomes()) {
        for (field, own) in fields
            .into_iter()
            .zip([&outcomes.failure, &outcomes.success])
        {
            if let Some((name, place)) = field.given()
                && statuses(field).is_some_and(|other| other != *own)
            {
                let error = errors.at(place, format!("an override cannot change `{name}`"));
                error.help("leave it out; for other replies, write another limit");
            }
        }
    }
    Some(outcomes)
}

fn statuses(field: &Field<OneOrMany<Statuses>>) -> Option<Vec<RangeInclusive<u16>>> {
    let mut ranges = Vec::from_iter(field.get()?.0.iter().map(|statuses| statuses.0.clone()));
    tiny_sort::unstable::sort_by_key(&mut ranges, |range| *range.start());
    Some(ranges)
}
