//! The policy language. A [`Policy`] has been checked: names are resolved and defaults filled in,
//! so whatever enforces it has no error left to report.

mod check;
mod key;
mod kind;
mod matcher;
mod notation;
mod policy;
mod syntax;
mod units;
mod uses;

pub use key::{Key, KeyId, KeySource};
pub use kind::{Adaptive, Breaker, DefaultStatus, Kind, Queueing, Traits, Window};
pub use matcher::{Match, PathPattern, Segment};
pub use notation::NotationError;
pub use policy::{
    Cost, CostId, CostSource, Count, Fleet, HeaderStyle, JsonTerm, Limit, OnFailure, Override,
    Policy, Price, Queue,
};
pub use syntax::key_spellings;
pub use units::{Amount, Rate, Span};
pub use weir_yaml::Diagnostic;

/// Reads a policy from YAML or JSON, or gives every error in it, in the order of the text.
pub fn parse(text: &str) -> Result<Policy, Vec<Diagnostic>> {
    weir_yaml::read(text, "policy", check::policy)
}

/// The JSON Schema of a policy.
#[cfg(feature = "schema")]
pub fn schema() -> serde_json::Value {
    weir_yaml::schema::<syntax::Policy>("Weir policy")
}
