//! Checks on fields that several blocks have.

use weir_policy::Span;
use weir_yaml::{Errors, Field, Ratio};

/// A duration that must not be zero.
pub fn nonzero(field: &Field<Span>, errors: &mut Errors) -> Option<Span> {
    let given = field.value.as_ref()?;
    if given.value == Span::ZERO {
        errors.at(
            given.place,
            format!("`{}` must be longer than zero", field.name),
        );
        return None;
    }
    Some(given.value)
}

/// The part of the run between two fields, which default to its start and its end.
pub fn period(
    from: &Field<Span>,
    until: &Field<Span>,
    duration: Span,
    errors: &mut Errors,
) -> (Span, Span) {
    let start = from.or(Span::ZERO);
    if let Some(given) = from.value.as_ref().filter(|_| start >= duration) {
        let error = errors.at(
            given.place,
            format!("the run has ended by this `{}`", from.name),
        );
        error.help("make it earlier, or raise `duration`");
    }
    if let Some(given) = until.value.as_ref().filter(|given| given.value <= start) {
        errors.at(
            given.place,
            format!("`{}` must be later than `{}`", until.name, from.name),
        );
    }
    (start, until.or(duration))
}

pub fn ratio(field: &Field<Ratio>) -> Option<f64> {
    field.get().map(|ratio| ratio.0)
}
