//! The bodies of the admin calls, as `openapi.json` describes them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use weir_policy::{Amount, Span};

/// On an export: about how many rows it will have.
pub const EXPECTED_ROWS: &str = "weir-expected-rows";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Call {
    /// The caller, by the value of each key.
    pub keys: BTreeMap<String, String>,
    /// The same by digests. That of several keys together stands under their names, joined by commas.
    pub digests: BTreeMap<String, String>,
    /// Shows which key made the digests.
    pub digest_check: Option<u32>,
    pub limit: Option<String>,
    pub amount: Option<f64>,
    #[serde(rename = "for")]
    pub lifetime: Option<String>,
}

/// One caller under one limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub limit: String,
    pub caller: String,
    pub used: Number,
    pub held: Number,
    pub remaining: Option<Number>,
    pub resets: Option<String>,
    /// What is left of grants.
    pub granted: Number,
    pub blocked: bool,
    /// The override whose own budget this is.
    pub budget: Option<String>,
    pub keys: BTreeMap<String, String>,
}

/// One caller's jobs under one limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRow {
    pub limit: String,
    pub caller: String,
    #[serde(flatten)]
    pub counts: weir_core::jobs::wire::Counts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockRow {
    pub caller: String,
    pub blocked: bool,
    pub until: Option<String>,
}

/// RFC 9457.
#[derive(Debug, Serialize, Deserialize)]
pub struct Problem {
    pub status: u16,
    pub detail: String,
}

/// Whole amounts have no fraction.
pub(crate) fn number(amount: Amount) -> Number {
    let fraction = (Amount::units(amount.whole_units()) != amount).then(|| amount.as_f64());
    fraction
        .and_then(Number::from_f64)
        .unwrap_or_else(|| amount.whole_units().into())
}

/// RFC 3339, to the next second.
pub(crate) fn time(since_epoch: Span) -> Option<String> {
    let time = Timestamp::from_second(since_epoch.ceil_secs().try_into().ok()?);
    Some(time.ok()?.to_string())
}
