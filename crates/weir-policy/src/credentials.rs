//! One spelling for the value of an `authorization` header. Servers ignore the case of its scheme
//! and the number of spaces after it (RFC 9110, section 11), so a caller could vary them.

use std::borrow::Cow;

/// Schemes that are not usually written with one capital. Stored usage is named after digests of
/// the canonical spelling, so a change to this list loses the usage of a scheme's callers.
const USUAL: [&str; 16] = [
    "ApiKey",
    "AWS",
    "AWS4-HMAC-SHA256",
    "DPoP",
    "GNAP",
    "HMAC",
    "HOBA",
    "JWT",
    "NTLM",
    "OAuth",
    "PrivateToken",
    "SCRAM-SHA-1",
    "SCRAM-SHA-256",
    "SharedKey",
    "SSWS",
    "vapid",
];

/// The scheme as it is usually written, one space, and the rest. A bare token stays as it is.
pub fn canonical_credentials(value: &[u8]) -> Cow<'_, [u8]> {
    let value = value.trim_ascii();
    let Some(space) = value.iter().position(u8::is_ascii_whitespace) else {
        return value.into();
    };
    let (scheme, spaced) = value.split_at(space);
    let rest = spaced.trim_ascii_start();
    let usual = (USUAL.iter().map(|usual| usual.as_bytes()))
        .find(|usual| usual.eq_ignore_ascii_case(scheme));
    let canonical = scheme.iter().enumerate().map(|(at, letter)| match usual {
        Some(usual) => usual[at],
        None if at == 0 => letter.to_ascii_uppercase(),
        None => letter.to_ascii_lowercase(),
    });
    let head = canonical.chain([b' ']);
    if head
        .clone()
        .eq(value[..value.len() - rest.len()].iter().copied())
    {
        return value.into();
    }
    head.chain(rest.iter().copied()).collect()
}
