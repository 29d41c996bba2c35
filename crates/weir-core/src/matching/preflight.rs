//! CORS preflights. A browser sends one without credentials, so on a limit for each user they would
//! all share the budget of the missing key.

use crate::request::Request;

/// A browser's preflight has none of these, and an upstream might act on a request that has one.
const NEVER_SENT: [&[u8]; 7] = [
    b"authorization",
    b"cookie",
    b"content-type",
    b"upgrade",
    b"x-http-method",
    b"x-http-method-override",
    b"x-method-override",
];

/// Whether it asks for permission and for nothing else.
pub(crate) fn is_preflight(request: &impl Request) -> bool {
    let has = |name| request.first(name).is_some_and(|value| !value.is_empty());
    request.first(":method") == Some(b"OPTIONS")
        && has("origin")
        && has("access-control-request-method")
        && !request.has_body()
        && request.all("content-length").all(|length| length == b"0")
        && !request
            .headers()
            .any(|(name, _)| NEVER_SENT.contains(&name))
}
