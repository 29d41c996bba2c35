//! Configuration as text.

use serde_json::Value;

/// `value` as YAML, under one comment for each note.
pub(crate) fn document(notes: &[String], value: &Value) -> String {
    let comments = notes
        .iter()
        .flat_map(|note| note.lines())
        .map(|line| format!("# {line}\n"));
    let unfolded = serde_saphyr::ser_options! { folded_wrap_chars: 10_000 };
    let body = serde_saphyr::to_string_with_options(value, unfolded)
        .expect("every JSON value has a YAML form");
    comments.chain([body]).collect()
}
