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

/// Kubernetes resources, as `kubectl apply` takes them.
pub(crate) fn documents(notes: &[String], resources: &[Value]) -> String {
    let one = |(index, resource)| document(if index == 0 { notes } else { &[] }, resource);
    Vec::from_iter(resources.iter().enumerate().map(one)).join("---\n")
}

/// Each document of a user's file, which may also be JSON.
pub(crate) fn read(text: &str) -> Result<Vec<Value>, String> {
    serde_saphyr::from_multiple(text.trim_start_matches('\u{feff}'))
        .map_err(|error| error.without_snippet().to_string())
}
