//! Pieces of the policies that the suites measure.

use serde_json::{Value, json};

/// More than any load here can use up.
pub const PLENTY: u32 = 1_000_000;

/// A policy in which `key` is the `x-key` header. Limits without a name are numbered.
pub fn policy(limits: impl IntoIterator<Item = Value>) -> Value {
    let name = |(index, limit)| with(json!({ "name": format!("limit-{index}") }), limit);
    json!({
        "name": "bench",
        "keys": { "key": { "header": "x-key" } },
        "limits": limits.into_iter().enumerate().map(name).collect::<Vec<_>>(),
    })
}

pub fn per_key(kind: &str, fields: Value) -> Value {
    json!({ "per": ["key"], kind: fields })
}

pub fn roomy_bucket() -> Value {
    per_key("token_bucket", json!({ "rate": format!("{PLENTY}/s") }))
}

/// A roomy bucket that spends `cost`.
pub fn charging(cost: Value) -> Value {
    let limit = with(roomy_bucket(), json!({ "cost": "units" }));
    with(policy([limit]), json!({ "costs": { "units": cost } }))
}

/// `base` with the fields of `more` set.
pub fn with(mut base: Value, more: Value) -> Value {
    for (name, value) in more.as_object().expect("fields") {
        base[name] = value.clone();
    }
    base
}
