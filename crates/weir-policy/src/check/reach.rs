//! Overrides, and parts of them, that no request can reach.

use weir_yaml::Errors;

use crate::coverage::Coverage;
use crate::{Limit, Match, Policy, syntax};

const NEVER_REACHED: &str = "this override is never reached";

/// `policy` is what `written` became, with no error.
pub fn warn_of_unreachable(written: &syntax::Policy, policy: &Policy, warnings: &mut Errors) {
    let mut exempt = Coverage::default();
    exempt.add(0, &policy.exempt);
    for (written, limit) in written.limits.items().iter().zip(&policy.limits) {
        check_limit(written.overrides.items(), limit, &exempt, warnings);
    }
}

fn check_limit(
    written: &[syntax::Override],
    limit: &Limit,
    exempt: &Coverage<'_>,
    warnings: &mut Errors,
) {
    let [mut except, mut numbers, mut cost] = [(); 3].map(|()| Coverage::default());
    except.add(0, &limit.except);
    let is_outside = |case: &Match| {
        exempt.source_of(case).or(except.source_of(case)).is_some()
            || !limit.matches.is_empty() && limit.matches.iter().all(|it| it.excludes(case))
    };
    for (position, (written, terms)) in written.iter().zip(&limit.overrides).enumerate() {
        let cases = terms.matches.iter().flat_map(Match::cases);
        let cases = Vec::from_iter(cases.filter(|case| !is_outside(case)));
        // The last of the earlier overrides that together take all its requests.
        let taken_by = |earlier: &Coverage<'_>| {
            (cases.iter()).try_fold(0, |last, case| Some(last.max(earlier.source_of(case)?)))
        };
        let of_numbers = terms.sets_numbers.then(|| taken_by(&numbers));
        let of_cost = terms.price.map(|_| taken_by(&cost));
        let finding = match (of_numbers, of_cost) {
            (Some(None), Some(Some(by))) => Some(("this override's `cost` never applies", by)),
            (Some(Some(by)), Some(None)) => Some(("this override's numbers never apply", by)),
            (first, second) => {
                (first.flatten().max(second.flatten())).map(|by| (NEVER_REACHED, by))
            }
        };
        if cases.is_empty() {
            (warnings.at(written.place, NEVER_REACHED))
                .help("the limit's `match` or `except`, or `exempt`, leaves out all its requests");
        } else if let Some((message, by)) = finding {
            warnings.at(written.place, message).help(format!(
                "none of its requests gets past override {} of this limit; put the narrower one first",
                by + 1
            ));
        }
        if terms.sets_numbers {
            numbers.add(position, &terms.matches);
        }
        if terms.price.is_some() || terms.unlimited {
            cost.add(position, &terms.matches);
        }
    }
}
