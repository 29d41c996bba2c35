//! The policy language. A [`Policy`] has been checked: names are resolved and defaults filled in,
//! so whatever enforces it has no error left to report.

mod check;
mod credentials;
mod key;
mod kind;
mod matcher;
mod notation;
mod pattern;
mod policy;
mod strictness;
mod syntax;
mod units;
mod uses;

pub use credentials::canonical_credentials;
pub use key::{Key, KeyId, KeySource, Normalisation};
pub use kind::{Adaptive, Breaker, DefaultStatus, Kind, Queueing, Traits, Window};
pub use matcher::Match;
pub use notation::NotationError;
pub use pattern::{Glob, PathPattern, Segment, TextPattern};
pub use policy::{
    Cost, CostId, CostRange, CostSource, Count, Fleet, HeaderStyle, JsonTerm, Limit, OnFailure,
    Override, Policy, Price, Queue,
};
pub use strictness::Strictness;
pub use syntax::key_spellings;
pub use units::{Amount, Rate, Span};
pub use weir_yaml::Diagnostic;

/// Reads a policy from YAML or JSON, or gives every error in it, in the order of the text.
pub fn parse(text: &str) -> Result<Policy, Vec<Diagnostic>> {
    weir_yaml::read(text, "policy", check::policy)
}

/// The segments of an Envoy attribute's path, written as it is in a key.
pub fn attribute_path(text: &str) -> Option<Vec<String>> {
    syntax::attribute_path(text).ok()
}

/// The JSON Schema of a policy.
#[cfg(feature = "schema")]
pub fn schema() -> serde_json::Value {
    weir_yaml::schema::<syntax::Policy>("Weir policy")
}
