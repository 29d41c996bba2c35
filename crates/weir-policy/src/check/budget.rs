//! The name of an override's own budget.
//!
//! Stored ledger records are named after this text. A change to its spelling loses users' usage.

use std::collections::BTreeSet;

use crate::{Key, KeyId, KeySource, Match, PathPattern, Segment};

/// The conditions on what is asked for, such as `method=GET,POST&path=/big|prefix=/export`, or
/// `None` if there are none. A key in `per` already splits the budget, so it does not count.
pub fn name(matches: &[Match], per: &[KeyId], keys: &[Key]) -> Option<String> {
    let is_split_by = |source: &KeySource| per.iter().any(|id| keys[id.0].source == *source);
    let subject = |source: &KeySource| subject(source).filter(|_| !is_split_by(source));
    let of_key = |id: &KeyId| subject(&keys[id.0].source);
    let of_match = |one: &Match| {
        let prefix = subject(&KeySource::Path).map(|_| "prefix".to_owned());
        let fields = [
            (subject(&KeySource::Method), texts(&one.methods)),
            (subject(&KeySource::Host), texts(&one.hosts)),
            (subject(&KeySource::Route), texts(&one.routes)),
            (subject(&KeySource::Path), paths(&one.paths)),
            (prefix, paths(&one.prefixes)),
        ];
        let valued = (one.keys.iter()).map(|(id, values)| (of_key(id), texts(values)));
        let equal = (fields.into_iter().chain(valued))
            .filter_map(|(subject, values)| Some(format!("{}={}", subject?, values?)));
        let present = (one.present.iter().filter_map(of_key)).map(|key| format!("+{key}"));
        let absent = (one.absent.iter().filter_map(of_key)).map(|key| format!("-{key}"));
        sorted(equal.chain(present).chain(absent), "&")
    };
    sorted(matches.iter().filter_map(of_match), "|")
}

/// What to call a key, if it says what is asked for. A key can be renamed without changing this.
fn subject(source: &KeySource) -> Option<String> {
    match source {
        KeySource::Method => Some("method".into()),
        KeySource::Host => Some("host".into()),
        KeySource::Path => Some("path".into()),
        KeySource::Route => Some("route".into()),
        KeySource::PathParam(name) => Some(format!("{{{}}}", escape(name))),
        KeySource::Ip
        | KeySource::Peer
        | KeySource::Header(_)
        | KeySource::Query(_)
        | KeySource::Cookie(_)
        | KeySource::Jwt(_)
        | KeySource::Attribute(_) => None,
    }
}

fn texts(values: &[String]) -> Option<String> {
    sorted(values.iter().map(|value| escape(value)), ",")
}

fn paths(patterns: &[PathPattern]) -> Option<String> {
    let segment = |segment: &Segment| match segment {
        Segment::Literal(text) => escape(text),
        Segment::Param(_) => "{}".to_owned(),
    };
    let path = |pattern: &PathPattern| {
        let segments: Vec<_> = pattern.segments.iter().map(segment).collect();
        format!("/{}", segments.join("/"))
    };
    sorted(patterns.iter().map(path), ",")
}

/// Keeps a value apart from the punctuation around it.
fn escape(text: &str) -> String {
    let escaped = text.chars().flat_map(|character| {
        let backslash = r"\,&|={}*".contains(character).then_some('\\');
        backslash.into_iter().chain([character])
    });
    escaped.collect()
}

fn sorted(parts: impl Iterator<Item = String>, separator: &str) -> Option<String> {
    let parts = Vec::from_iter(BTreeSet::from_iter(parts));
    (!parts.is_empty()).then(|| parts.join(separator))
}
