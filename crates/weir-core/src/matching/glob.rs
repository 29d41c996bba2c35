//! Compares a value with a pattern, in time that is linear in both.

use std::borrow::Cow;

use weir_policy::{Digest, Glob, TextPattern};

use crate::digest::DigestKey;

pub(super) fn text_fits(text: &[u8], pattern: &TextPattern, secret: &DigestKey) -> bool {
    match pattern {
        TextPattern::Exact(exact) => text == exact.as_bytes(),
        TextPattern::Glob(glob) => glob_fits(text, glob, |part| part.as_bytes().into()),
        TextPattern::Digest(digest) => {
            !text.is_empty() && Digest::of(secret.hash(text)).contains(digest)
        }
    }
}

/// `spell` gives a literal part of the glob as `text` would hold it. An empty text is a missing
/// one, and fits nothing.
pub(super) fn glob_fits(text: &[u8], glob: &Glob, spell: impl Fn(&str) -> Cow<'_, [u8]>) -> bool {
    let inner = text
        .strip_prefix(&*spell(&glob.start))
        .and_then(|rest| rest.strip_suffix(&*spell(&glob.end)));
    // The earliest place for each part leaves the most room for the next, so none is tried twice.
    let rest = inner.and_then(|inner| {
        glob.middle.iter().try_fold(inner, |rest, part| {
            let part = spell(part);
            rest.get(memchr::memmem::find(rest, &part)? + part.len()..)
        })
    });
    rest.is_some() && !text.is_empty()
}
