//! A rehearsal misleads if the scenario leaves out what the policy reads, so that is pointed out.

use weir_core::{Attribute, Body, Headers, Request};
use weir_policy::{CostSource, KeySource, Limit, Policy};
use weir_yaml::quote;

use super::Counters;
use crate::message::{Message, Response};

pub fn warnings(
    policy: &Policy,
    messages: &[Message],
    responses: &[Response],
    counters: &Counters,
) -> Vec<String> {
    let mut warnings = Vec::new();
    for key in policy.keys_used().into_iter().map(|id| &policy.keys[id.0]) {
        if let Some(field) = messages
            .iter()
            .map(|it| lacks(it, &key.source))
            .min()
            .flatten()
        {
            warnings.push(format!(
                "No group sends the key {}, so all callers share one value of it. Add it to a \
                 group's `request.{field}`.",
                quote(&key.name)
            ));
        }
    }
    for (id, cost) in policy.costs.iter().enumerate() {
        let mut charged = policy.limits.iter().flat_map(Limit::named_costs);
        let is_used = charged.any(|charged| charged.0 == id);
        let (is_reported, field) = match &cost.source {
            Some(CostSource::ResponseHeader(name)) => (
                responses
                    .iter()
                    .any(|response| response.first(name).is_some()),
                "headers",
            ),
            Some(CostSource::ResponseJson(_) | CostSource::ResponseBytes | CostSource::Llm(_)) => (
                responses.iter().any(|response| !response.body().is_empty()),
                "body",
            ),
            Some(CostSource::Duration) | None => continue,
        };
        if is_used && !is_reported {
            warnings.push(format!(
                "No reply reports the cost {}. Add it to a group's `response.{field}`.",
                quote(&cost.name)
            ));
        }
    }
    let unmatched = counters.limits.iter().filter(|limit| !limit.has_matched);
    warnings.extend(unmatched.map(|limit| {
        format!(
            "No attempt fell under the limit {}.",
            quote(&limit.summary.name)
        )
    }));
    warnings
}

/// The field of a scenario's request that would hold the key, if the request lacks it.
fn lacks(request: &Message, source: &KeySource) -> Option<&'static str> {
    let mentions = |header, name: &str| {
        let mut values = request.all(header).map(String::from_utf8_lossy);
        values.any(|value| value.contains(&format!("{name}=")))
    };
    let has = |attribute| request.attribute(attribute).is_some();
    let (is_sent, field) = match source {
        KeySource::Header(name) => (request.first(name).is_some(), "headers"),
        KeySource::Cookie(name) => (mentions("cookie", name), "headers"),
        KeySource::Query(name) => (mentions(":path", name), "path"),
        KeySource::Jwt(claim) => (has(Attribute::Claim(claim)), "claims"),
        KeySource::Attribute(path) => (has(Attribute::Path(path)), "attributes"),
        KeySource::Body(_) => (!matches!(request.body(), Body::Absent), "body"),
        KeySource::Route => (has(Attribute::Route), "route"),
        KeySource::Peer => (has(Attribute::Peer), "peer"),
        KeySource::Ip | KeySource::Method | KeySource::Host | KeySource::Path => return None,
        KeySource::PathParam(_) => return None,
    };
    (!is_sent).then_some(field)
}
