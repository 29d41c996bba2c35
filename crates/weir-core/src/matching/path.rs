//! A path can be spelled in many ways that reach the same handler, and servers differ on which.

use std::borrow::Cow;

use percent_encoding::percent_decode;
use weir_policy::{Glob, PathPattern, Segment};

use super::Reading;
use super::glob::glob_fits;

pub(crate) struct Path<'r> {
    sent: &'r [u8],
    pub query: &'r [u8],
    /// The normalised forms, if they differ from what was sent: first as a lax server reads it,
    /// where `%2F` and `\` separate segments and `;` starts parameters, then as RFC 3986 does.
    normalised: Option<[Vec<u8>; 2]>,
}

impl<'r> Path<'r> {
    pub fn of(target: &'r [u8]) -> Self {
        let target = before(target, b'#');
        let sent = before(target, b'?');
        let query = target.get(sent.len() + 1..).unwrap_or_default();
        let mut previous = 0;
        let unusual = sent.iter().any(|&byte| {
            let after_slash = std::mem::replace(&mut previous, byte) == b'/';
            matches!(byte, b'%' | b'\\' | b';') || (after_slash && matches!(byte, b'/' | b'.'))
        });
        Self {
            sent,
            query,
            normalised: unusual.then(|| [lax(sent), standard(sent)]),
        }
    }

    pub fn forms(&self) -> impl Iterator<Item = &[u8]> {
        let normalised = self.normalised.iter().flatten().map(Vec::as_slice);
        normalised.chain(self.normalised.is_none().then_some(self.sent))
    }

    pub fn is(&self, pattern: &PathPattern, reading: Reading) -> bool {
        self.fits(pattern, reading, false)
    }

    pub fn starts_with(&self, pattern: &PathPattern, reading: Reading) -> bool {
        self.fits(pattern, reading, true)
    }

    fn fits(&self, pattern: &PathPattern, reading: Reading, prefix: bool) -> bool {
        let fits = |form| form_fits(form, &pattern.segments, reading, prefix);
        match reading {
            Reading::Generous => self.forms().any(fits),
            Reading::Unambiguous => self.forms().all(fits),
            Reading::Strict => self.forms().all(fits) && fits(self.sent),
        }
    }

    /// The value of `{name}`, if the pattern has it and fits.
    pub fn parameter(&self, pattern: &PathPattern, prefix: bool, name: &str) -> Option<&[u8]> {
        let is_named = |segment: &Segment| matches!(segment, Segment::Param(own) if own == name);
        let position = pattern.segments.iter().position(is_named)?;
        let fits = |form: &&[u8]| form_fits(form, &pattern.segments, Reading::Generous, prefix);
        let form = self.forms().find(fits)?;
        let (before, after) = pattern.segments.split_at(position);
        if before.contains(&Segment::AnyDepth) {
            let from_end = without_slash(after).len() - 1;
            return segments(form.strip_suffix(b"/").unwrap_or(form)).nth_back(from_end);
        }
        segments(form).nth(position)
    }

    /// One spelling for all the ways to write this path.
    pub fn as_key(&self) -> Vec<u8> {
        let form = self.forms().next().unwrap_or_default();
        form.strip_suffix(b"/")
            .filter(|rest| !rest.is_empty())
            .unwrap_or(form)
            .to_ascii_lowercase()
    }
}

fn before(bytes: &[u8], end: u8) -> &[u8] {
    bytes.split(|&byte| byte == end).next().unwrap_or_default()
}

pub(super) fn segments(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.strip_prefix(b"/")
        .unwrap_or(path)
        .split(|&byte| byte == b'/')
}

fn without_slash(pattern: &[Segment]) -> &[Segment] {
    match pattern {
        [rest @ .., Segment::Literal(last)] if last.is_empty() => rest,
        _ => pattern,
    }
}

fn form_fits(form: &[u8], pattern: &[Segment], reading: Reading, prefix: bool) -> bool {
    let is_strict = reading == Reading::Strict;
    let (form, pattern) = match is_strict {
        true => (form, pattern),
        false => (
            form.strip_suffix(b"/").unwrap_or(form),
            without_slash(pattern),
        ),
    };
    let fits = |segment: Option<&[u8]>, wanted| {
        segment.is_some_and(|it| segment_fits(it, wanted, reading))
    };
    let mut segments = segments(form);
    let mut pattern = pattern.iter();
    while let Some(wanted) = pattern.next() {
        if let Segment::AnyDepth = wanted {
            return pattern
                .rev()
                .all(|wanted| fits(segments.next_back(), wanted));
        }
        if !fits(segments.next(), wanted) {
            return false;
        }
    }
    prefix || segments.all(|rest| rest.is_empty() && !is_strict)
}

fn segment_fits(segment: &[u8], wanted: &Segment, reading: Reading) -> bool {
    match wanted {
        Segment::Literal(literal) => literal_fits(segment, literal, reading),
        Segment::Glob(glob) => glob_segment_fits(segment, glob, reading),
        Segment::Param(_) | Segment::AnyDepth => !segment.is_empty(),
    }
}

fn glob_segment_fits(segment: &[u8], glob: &Glob, reading: Reading) -> bool {
    let is_plain = glob
        .parts()
        .all(|part| part.is_ascii() && !part.contains('%'));
    let segment = if is_plain {
        segment.into()
    } else {
        decoded(segment)
    };
    glob_fits(&folded(segment, reading), glob, |part| {
        folded(decoded(part.as_bytes()), reading)
    })
}

/// In lower case, unless case matters.
fn folded(mut text: Cow<'_, [u8]>, reading: Reading) -> Cow<'_, [u8]> {
    if reading != Reading::Strict && text.iter().any(u8::is_ascii_uppercase) {
        text.to_mut().make_ascii_lowercase();
    }
    text
}

fn literal_fits(segment: &[u8], literal: &str, reading: Reading) -> bool {
    let same = |a: &[u8], b: &[u8]| match reading {
        Reading::Generous | Reading::Unambiguous => a.eq_ignore_ascii_case(b),
        Reading::Strict => a == b,
    };
    let literal = literal.as_bytes();
    // Decoding only shortens, which spares most comparisons the work.
    match segment.len().cmp(&literal.len()) {
        std::cmp::Ordering::Equal => same(segment, literal),
        std::cmp::Ordering::Less => literal.contains(&b'%') && same(segment, &decoded(literal)),
        // What is not ASCII can only be sent encoded.
        std::cmp::Ordering::Greater => !literal.is_ascii() && same(&decoded(segment), literal),
    }
}

fn decoded(bytes: &[u8]) -> Cow<'_, [u8]> {
    percent_decode(bytes).into()
}

fn lax(path: &[u8]) -> Vec<u8> {
    let path = decoded(path);
    resolve(
        path.split(|byte| matches!(byte, b'/' | b'\\'))
            .map(|segment| before(segment, b';').into()),
    )
}

fn standard(path: &[u8]) -> Vec<u8> {
    resolve(segments(path).map(|segment| {
        let parts = decoded(segment);
        parts
            .split(|&byte| byte == b'/')
            .collect::<Vec<_>>()
            .join(b"%2F".as_slice())
            .into()
    }))
}

/// Drops empty and dot segments.
fn resolve<'a>(segments: impl Iterator<Item = Cow<'a, [u8]>>) -> Vec<u8> {
    let mut path = Vec::new();
    let mut is_directory = true;
    for segment in segments {
        is_directory = matches!(&*segment, b"" | b"." | b"..");
        if *segment == *b".." {
            path.truncate(memchr::memrchr(b'/', &path).unwrap_or_default());
        } else if !is_directory {
            path.push(b'/');
            path.extend_from_slice(&segment);
        }
    }
    if is_directory {
        path.push(b'/');
    }
    path
}
