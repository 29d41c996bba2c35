//! The numbers in a policy or a scenario, which sliders and sweeps change in the text itself.

use serde::{Deserialize, Serialize};
use weir_yaml::edit;

/// Their values may be digits, but are no quantity.
const LABELS: [&str; 6] = ["name", "label", "status", "match", "request", "response"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "snake_case")]
pub enum File {
    Scenario,
    Policy,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Quantity {
    /// Such as `limits.api.token_bucket.rate`.
    pub path: String,
    pub value: f64,
    /// The text that follows the digits, such as `/s`.
    pub unit: String,
}

impl Quantity {
    /// In the order of the text.
    pub fn all(text: &str) -> Vec<Self> {
        let is_label = |path: &str| {
            // The second part of a path is a name that the writer chose.
            let mut parts = path.split('.').enumerate();
            parts.any(|(depth, part)| depth != 1 && LABELS.contains(&part))
        };
        let scalars = edit::scalars(text).into_iter();
        scalars
            .filter(|(path, _)| !is_label(path))
            .filter_map(|(path, written)| Self::parse(path, &written))
            .collect()
    }

    pub fn read(text: &str, path: &str) -> Option<Self> {
        Self::parse(path.to_owned(), edit::get(text, path)?.text()?)
    }

    /// `text` with another value in the place of this one.
    pub fn write(&self, text: &str, value: f64) -> Option<String> {
        edit::set(text, &self.path, &format!("{value}{}", self.unit))
    }

    pub(crate) fn parse(path: String, written: &str) -> Option<Self> {
        let unit = written.trim_start_matches(|c: char| matches!(c, '0'..='9' | '.' | '_'));
        let digits = written[..written.len() - unit.len()].replace('_', "");
        let is_unit = unit.starts_with('/') || !unit.contains(|c: char| c.is_ascii_digit());
        Some(Self {
            path,
            value: digits.parse().ok().filter(|_| is_unit)?,
            unit: unit.to_owned(),
        })
    }
}
