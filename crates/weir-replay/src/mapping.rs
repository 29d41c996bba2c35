//! What the user says about a log, where its defaults will not do.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// Recognised from each file's lines if not given.
    pub format: Option<Format>,
    /// The field that holds a request's time. `FIELD:start` or `FIELD:end` says which it is.
    pub time: Option<String>,
    /// A `strftime` pattern, or the unit of a number: `s`, `ms`, `us`, `ns` or `days`.
    pub time_format: Option<String>,
    /// The offset of times that state none, such as `+02:00`.
    pub zone: Option<String>,
    /// The decimal mark, where the numbers do not show it.
    pub decimal: Option<Decimal>,
    pub status: Option<String>,
    /// A field, with its unit if that is not in its name: `took:s`.
    pub duration: Option<String>,
    /// Each is `KEY=FIELD`.
    pub keys: Vec<String>,
    /// Each is `COST=FIELD`, or a sum such as `COST=A+B`. Without `COST=`, it is for every cost.
    pub costs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// The default text of Envoy and Istio, and that of `weir run`.
    Envoy,
    /// Apache's and nginx's combined and common formats.
    Combined,
    /// One object a line.
    Json,
    Csv,
    /// HAProxy's `option httplog`.
    Haproxy,
    /// AWS Application Load Balancer.
    Alb,
    /// The W3C extended format, as CloudFront and IIS write it.
    W3c,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
#[serde(rename_all = "lowercase")]
pub enum Decimal {
    /// `1,250.5`
    Point,
    /// `1.250,5`
    Comma,
}

impl Format {
    pub const ALL: [Self; 7] = [
        Self::Envoy,
        Self::Combined,
        Self::Json,
        Self::Csv,
        Self::Haproxy,
        Self::Alb,
        Self::W3c,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Envoy => "envoy",
            Self::Combined => "combined",
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Haproxy => "haproxy",
            Self::Alb => "alb",
            Self::W3c => "w3c",
        }
    }
}
