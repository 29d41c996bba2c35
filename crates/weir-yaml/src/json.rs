//! A tree as JSON text.

use crate::{Node, Value};

/// A scalar that is not quoted keeps its type. One that `is_raw` picks is copied as it stands.
pub fn to_json(node: &Node, is_raw: fn(&str) -> bool) -> String {
    let string = |text: &str| serde_json::to_string(text).unwrap_or_default();
    match &node.value {
        Value::Null => "null".into(),
        Value::Scalar { text, quoted } => {
            let is_literal = !quoted
                && (matches!(&**text, "true" | "false")
                    || serde_json::from_str::<f64>(text).is_ok());
            match is_literal || is_raw(text) {
                true => text.to_string(),
                false => string(text),
            }
        }
        Value::List(items) => {
            let items = Vec::from_iter(items.iter().map(|item| to_json(item, is_raw)));
            format!("[{}]", items.join(","))
        }
        Value::Map(entries) => {
            let member = |(name, value): &(Node, Node)| {
                string(name.text().unwrap_or_default()) + ":" + &to_json(value, is_raw)
            };
            format!(
                "{{{}}}",
                Vec::from_iter(entries.iter().map(member)).join(",")
            )
        }
    }
}
