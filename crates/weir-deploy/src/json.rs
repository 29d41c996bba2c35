//! A policy as JSON, for hosts that take nothing else.

use serde_json::{Number, Value as Json, json};
use weir_policy::key_spellings;
use weir_yaml::{Node, Value};

/// The fields that hold matches.
const MATCHES: [&str; 4] = ["match", "except", "exempt", "priority"];

/// `field` is the name that `node` stands under, directly or in a list.
pub(crate) fn from_yaml(node: &Node, field: &str) -> Json {
    match &node.value {
        Value::Null => Json::Null,
        Value::Scalar { text, quoted: true } => Json::from(&**text),
        Value::Scalar { text, .. } => bare_word(text),
        Value::List(items) => items.iter().map(|item| from_yaml(item, field)).collect(),
        Value::Map(_) => object(node, |name, value| match name {
            "keys" if MATCHES.contains(&field) => object(value, |_, values| key_values(values)),
            "route" if MATCHES.contains(&field) => key_values(value),
            _ => from_yaml(value, name),
        }),
    }
}

fn object(node: &Node, convert: impl Fn(&str, &Node) -> Json) -> Json {
    let Value::Map(entries) = &node.value else {
        return Json::Null;
    };
    let member = |(key, value): &(Node, Node)| {
        let name = key.text().unwrap_or_default();
        (name.to_owned(), convert(name, value))
    };
    entries.iter().map(member).collect()
}

/// A number or a flag only if that would be written back the same, so `007` and `1.10` stay text.
fn bare_word(text: &str) -> Json {
    // Protobuf holds every number as a float.
    let survives =
        |float: f64| float.is_sign_positive() && float < 1e15 && float.to_string() == text;
    let number =
        (text.parse().ok()).filter(|number: &Number| number.as_f64().is_some_and(survives));
    let flag = text.parse().ok().map(Json::Bool);
    flag.or(number.map(Json::Number))
        .unwrap_or_else(|| text.into())
}

/// Always text, since they are compared as text and a mesh may respell a number.
fn key_values(node: &Node) -> Json {
    let values = match &node.value {
        Value::List(items) => items,
        _ => std::slice::from_ref(node),
    };
    match Vec::from_iter(values.iter().flat_map(spellings)).as_slice() {
        [only] => only.clone(),
        several => several.into(),
    }
}

/// Of a text, or of a block such as `{ glob: text }`.
fn spellings(node: &Node) -> Vec<Json> {
    let Value::Map(entries) = &node.value else {
        return key_spellings(node).map(Json::from).collect();
    };
    let of_entry = |(form, text): &(Node, Node)| {
        let form = form.text().unwrap_or_default();
        // A glob is never a number, so it has only the first spelling.
        let count = if form == "glob" { 1 } else { usize::MAX };
        Vec::from_iter(
            key_spellings(text)
                .take(count)
                .map(|text| json!({ form: text })),
        )
    };
    entries.iter().flat_map(of_entry).collect()
}
