//! The policy language. A [`Policy`] has been checked: names are resolved and defaults filled in,
//! so whatever enforces it has no error left to report.

mod check;
mod conditions;
mod coverage;
mod credentials;
mod defer;
mod hash;
mod key;
mod keyed;
mod kind;
mod llm;
mod matcher;
mod notation;
mod pattern;
mod policy;
mod replies;
mod starts;
mod strictness;
mod syntax;
mod template;
mod units;
mod uses;

pub use conditions::Condition;
pub use credentials::canonical_credentials;
pub use defer::{Defer, DeferWhen};
pub use key::{BodyField, Key, KeyId, KeySource, Normalisation, lowercase};
pub use keyed::{Burst, KeyedAmount, KeyedTerms};
pub use kind::{Adaptive, Breaker, DefaultStatus, Kind, Queueing, Traits};
pub use llm::{Llm, TokenPrices};
pub use matcher::Match;
pub use notation::NotationError;
pub use pattern::{Digest, Glob, PathPattern, Segment, TextPattern};
pub use policy::{
    Cost, CostId, CostRange, CostSource, Count, Fleet, HeaderStyle, JsonTerm, Limit, OnFailure,
    Outcomes, Override, Policy, Price, Queue,
};
pub use replies::{Cors, OriginPattern, RefusalBody, RefusalFormat};
pub use starts::Starts;
pub use strictness::{EffectiveTerms, Strictness};
pub use syntax::key_spellings;
pub use template::{Placeholders, Template};
pub use units::{Amount, Rate, Span, Window};
pub use weir_yaml::Diagnostic;

/// Reads a policy from YAML or JSON, or gives every error in it, in the order of the text.
pub fn parse(text: &str) -> Result<Policy, Vec<Diagnostic>> {
    read(text, None)
}

/// Like [`parse`], but a policy that has no `fleet` block is read as if it had one with this
/// cluster, and needs no `name`.
pub fn parse_in_fleet(text: &str, cluster: &str) -> Result<Policy, Vec<Diagnostic>> {
    read(text, Some(cluster))
}

/// Like [`parse`], for a run that no restart interrupts. A policy that is sound only if it is given a
/// ledger is read as one proxy would enforce it.
pub fn parse_to_rehearse(text: &str) -> Result<Policy, Vec<Diagnostic>> {
    parse(text).or_else(|_| parse_in_fleet(text, "ledger").map(Policy::on_one_proxy))
}

fn read(text: &str, cluster: Option<&str>) -> Result<Policy, Vec<Diagnostic>> {
    weir_yaml::read(text, "policy", |hash::Hashed(written, hash), errors| {
        Policy {
            hash,
            ..check::policy(&written, cluster, errors)
        }
    })
}

/// What is probably a mistake in a policy that loads. An unsound policy has only its errors.
pub fn warnings(text: &str) -> Vec<Diagnostic> {
    let mut is_sound = false;
    let found = weir_yaml::read(text, "policy", |written, errors| {
        let policy = check::policy(&written, Some("ledger"), errors);
        is_sound = errors.is_empty();
        if is_sound {
            check::warn_of_unreachable(&written, &policy, errors);
        }
    });
    found.err().filter(|_| is_sound).unwrap_or_default()
}

/// The segments of an Envoy attribute's path, written as it is in a key.
pub fn attribute_path(text: &str) -> Option<Vec<String>> {
    syntax::attribute_path(text).ok()
}

/// A path as a match's `glob` reads it.
pub fn path_glob(text: &str) -> Option<PathPattern> {
    syntax::path_glob(text)
}

/// The JSON Schema of a policy.
#[cfg(feature = "schema")]
pub fn schema() -> serde_json::Value {
    weir_yaml::schema::<syntax::Policy>("Weir policy")
}
