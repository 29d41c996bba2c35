//! A policy as JSON, for hosts that take nothing else.

use serde_json::{Number, Value as Json};
use weir_policy::yaml::{Node, Value};

/// A bare word becomes a number or a flag only if that would be written back the same, so `007`
/// and `1.10` stay text.
pub(crate) fn from_yaml(node: &Node) -> Json {
    match &node.value {
        Value::Null => Json::Null,
        Value::Scalar { text, quoted: true } => Json::from(&**text),
        Value::Scalar { text, .. } => {
            // Protobuf holds every number as a float.
            let survives = |float: f64| float.abs() < 1e15 && float.to_string() == **text;
            let number = text
                .parse()
                .ok()
                .filter(|number: &Number| number.as_f64().is_some_and(survives));
            let flag = text.parse().ok().map(Json::Bool);
            flag.or(number.map(Json::Number))
                .unwrap_or_else(|| Json::from(&**text))
        }
        Value::List(items) => items.iter().map(from_yaml).collect(),
        Value::Map(entries) => {
            let member = |(key, value): &(Node, Node)| {
                (key.text().unwrap_or_default().to_owned(), from_yaml(value))
            };
            entries.iter().map(member).collect()
        }
    }
}
