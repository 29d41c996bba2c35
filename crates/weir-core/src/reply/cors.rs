//! The headers that let a page of another origin read Weir's own reply.

use std::borrow::Cow;

use crate::client::{Client, Preflight};

pub(super) const EXPOSE: &str = "access-control-expose-headers";
/// Every header that tells an admitted caller its quota.
pub(super) const QUOTA_HEADERS: &str =
    "ratelimit, ratelimit-policy, x-ratelimit-limit, x-ratelimit-remaining, x-ratelimit-reset";

type Header = (Cow<'static, str>, String);

/// Comes last, so that it exposes every header of the reply.
pub(super) fn add_headers(client: Option<&Client>, headers: &mut Vec<Header>) {
    if let Some(origin) = client.and_then(|client| client.allowed_origin.as_ref()) {
        let names = Vec::from_iter(headers.iter().map(|header| &*header.0)).join(", ");
        headers.push((EXPOSE.into(), names));
        allow(origin, headers);
    }
    headers.push(("vary".into(), "origin".into()));
}

/// A page sees nothing of a refused preflight. So that is allowed, for this once, and the request
/// that follows it gets a refusal which the page can read.
pub(super) fn answer_preflight(client: &Client) -> Option<Vec<Header>> {
    let Preflight {
        method,
        headers: asked,
    } = client.preflight.clone()?;
    let mut headers = vec![
        ("cache-control".into(), "no-store".into()),
        ("access-control-max-age".into(), "0".into()),
        ("access-control-allow-methods".into(), method),
    ];
    headers.extend(asked.map(|asked| ("access-control-allow-headers".into(), asked)));
    allow(client.allowed_origin.as_ref()?, &mut headers);
    Some(headers)
}

fn allow(origin: &str, headers: &mut Vec<Header>) {
    // A second value would make browsers reject both, so the policy's own gives way.
    headers.retain(|(name, _)| {
        name != "access-control-allow-origin" && name != "access-control-allow-credentials"
    });
    headers.push(("access-control-allow-origin".into(), origin.into()));
    if origin != "*" {
        headers.push(("access-control-allow-credentials".into(), "true".into()));
    }
}
