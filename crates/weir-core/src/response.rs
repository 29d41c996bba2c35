//! What a response says about the upstream.

use jiff::fmt::rfc2822::DateTimeParser;
use weir_policy::Span;

use crate::request::{Headers, is_grpc, parse};

/// Marks a refusal, so that neither an Envoy in front retries it nor a Weir counts it as a failure.
pub(crate) const RATE_LIMITED: &str = "x-envoy-ratelimited";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Served,
    /// Turned away for the caller's own fault, or by a limiter: the upstream is up, but the time
    /// taken says nothing of its load.
    Rejected,
    Failed,
    /// The caller left before any reply.
    Abandoned,
    /// Failed after it was seen as served.
    Spoiled,
}

pub(crate) fn status(response: &impl Headers) -> u16 {
    response
        .first(":status")
        .and_then(parse)
        .unwrap_or_default()
}

pub(crate) fn health(response: &impl Headers) -> Health {
    match status(response) {
        _ if response.first(RATE_LIMITED).is_some() => Health::Rejected,
        500.. => Health::Failed,
        400.. => Health::Rejected,
        _ => grpc_health(response).unwrap_or(Health::Served),
    }
}

pub(crate) fn grpc_health(fields: &impl Headers) -> Option<Health> {
    Some(match grpc_status(fields)? {
        0 => Health::Served,
        // Unknown, deadline exceeded, internal, unavailable, data loss.
        2 | 4 | 13 | 14 | 15 => Health::Failed,
        _ => Health::Rejected,
    })
}

/// The status that says how a call went. That of a gRPC call may have to wait for its trailers.
pub(crate) fn final_status(response: &impl Headers) -> Option<u16> {
    match status(response) {
        200 if is_grpc(response) => grpc_as_http(response),
        status => Some(status),
    }
}

/// The HTTP status that `google.rpc.Code` gives for the gRPC status.
pub(crate) fn grpc_as_http(fields: &impl Headers) -> Option<u16> {
    const BY_CODE: [u16; 17] = [
        200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401,
    ];
    Some(
        *BY_CODE
            .get(usize::from(grpc_status(fields)?))
            .unwrap_or(&500),
    )
}

fn grpc_status(fields: &impl Headers) -> Option<u8> {
    fields.first("grpc-status").and_then(parse)
}

/// How long an overloaded upstream asks to be left alone.
pub(crate) fn pushback(response: &impl Headers, wall: Span) -> Option<Span> {
    if !matches!(status(response), 429 | 503) && !matches!(grpc_status(response), Some(8 | 14)) {
        return None;
    }
    let number = |name, unit: Span| {
        let count: f64 = parse(response.first(name)?)?;
        (count >= 0.0).then_some(Span((count * unit.0 as f64) as u64))
    };
    let date = |name| {
        let time = DateTimeParser::new()
            .parse_timestamp(response.first(name)?)
            .ok()?;
        u64::try_from(time.as_microsecond()).ok().map(Span)
    };
    number("retry-after-ms", Span::millis(1))
        .or_else(|| number("grpc-retry-pushback-ms", Span::millis(1)))
        .or_else(|| number("retry-after", Span::SECOND))
        // The upstream's own date spares us any difference between its clock and ours.
        .or_else(|| Some(date("retry-after")? - date("date").unwrap_or(wall)))
}
