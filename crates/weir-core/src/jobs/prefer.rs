//! The `Prefer` header of RFC 7240.

use crate::request::Headers;

pub(super) const PREFER: &str = "prefer";
pub(super) const RESPOND_ASYNC: &str = "respond-async";

pub(super) fn prefers_async(request: &impl Headers) -> bool {
    request.all(PREFER).flat_map(preferences).any(is_async)
}

/// The header without `respond-async`, or the upstream might answer a job with a job of its own.
pub(super) fn without_async(value: &[u8]) -> Vec<u8> {
    let others: Vec<_> = preferences(value).filter(|it| !is_async(it)).collect();
    others.join(&b", "[..])
}

fn preferences(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let separates = move |&byte: &u8| {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = is_quoted && byte == b'\\' && !is_escaped;
        byte == b',' && !is_quoted
    };
    value.split(separates).map(<[u8]>::trim_ascii)
}

fn is_async(preference: &[u8]) -> bool {
    let name = preference.split(|byte| b";=".contains(byte)).next();
    name.is_some_and(|name| (name.trim_ascii()).eq_ignore_ascii_case(RESPOND_ASYNC.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_preference_is_found_in_a_list_and_not_in_a_quoted_value() {
        for (value, is_asked, rest) in [
            ("respond-async", true, ""),
            (
                "wait=10, Respond-Async ; x=1,return=minimal",
                true,
                "wait=10, return=minimal",
            ),
            (
                r#"note="a\", respond-async, b""#,
                false,
                r#"note="a\", respond-async, b""#,
            ),
            ("respond-asynchronously", false, "respond-asynchronously"),
        ] {
            assert_eq!(prefers_async(&vec![(PREFER, value)]), is_asked, "{value}");
            assert_eq!(without_async(value.as_bytes()), rest.as_bytes());
        }
    }
}
