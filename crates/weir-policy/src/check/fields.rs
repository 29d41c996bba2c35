//! Rules about which fields may stand together.

use weir_yaml::{Errors, Place};

/// A field's name and place, if it was given.
type Given = Option<(&'static str, Place)>;

/// The first of the fields that were given. Each other is an error, which `rule` explains.
pub fn at_most_one(fields: &[Given], rule: &str, errors: &mut Errors) -> Given {
    let first = fields
        .iter()
        .flatten()
        .min_by_key(|(_, place)| place.start)
        .copied()?;
    for (name, place) in fields.iter().flatten().filter(|field| **field != first) {
        errors
            .at(
                *place,
                format!("`{name}` cannot stand beside `{}`", first.0),
            )
            .help(rule);
    }
    Some(first)
}

/// Reports a field that would have no effect.
pub fn useless(field: Given, why: &str, errors: &mut Errors) {
    if let Some((name, place)) = field {
        errors.at(place, format!("`{name}` has no effect {why}"));
    }
}
