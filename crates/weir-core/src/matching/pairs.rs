//! The values of a name in a query or a cookie header.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use crate::body::{form_decoded, name_and_value};

pub(super) fn query_values<'r>(
    query: &'r [u8],
    wanted: &str,
) -> impl Iterator<Item = Cow<'r, [u8]>> {
    let pairs = query.split(|&byte| byte == b'&').map(name_and_value);
    pairs
        .filter(|pair| *form_decoded(pair.0) == *wanted.as_bytes())
        .map(|pair| form_decoded(pair.1))
}

/// Servers commonly unquote and decode a cookie, so those spellings are one caller.
pub(super) fn cookie_values<'r>(
    line: &'r [u8],
    wanted: &str,
) -> impl Iterator<Item = Cow<'r, [u8]>> {
    let pairs = line.split(|&byte| byte == b';').map(name_and_value);
    pairs
        .filter(|pair| pair.0.trim_ascii() == wanted.as_bytes())
        .map(|pair| {
            let value = match pair.1.trim_ascii() {
                [b'"', unquoted @ .., b'"'] => unquoted,
                value => value,
            };
            percent_decode(value).into()
        })
}
