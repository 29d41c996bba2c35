//! The name of an override's own budget.
//!
//! Stored ledger records are named after this text. A change to its spelling loses users' usage.

use crate::{Glob, Key, KeyId, KeySource, Match, PathPattern, Segment, TextPattern};

/// The conditions on what is asked for, such as `method=GET,POST&path=/big|prefix=/export`, or
/// `None` if there are none. A key in `per` already splits the budget, so it does not count.
pub fn name(matches: &[Match], per: &[KeyId], keys: &[Key]) -> Option<String> {
    let is_split_by = |source: &KeySource| per.iter().any(|id| keys[id.0].source == *source);
    let subject = |source: &KeySource| subject(source).filter(|_| !is_split_by(source));
    let of_key = |id: &KeyId| subject(&keys[id.0].source);
    let of_match = |one: &Match| {
        let prefix = subject(&KeySource::Path).map(|_| "prefix".to_owned());
        let names = |method: &str| one.methods.iter().any(|named| named == method);
        // `per` gives these two one budget, so it does not set either apart.
        let method = subject(&KeySource::Method)
            .or((names("GET") != names("HEAD")).then(|| "method".into()));
        let methods = one
            .methods
            .iter()
            .filter(|named| !(*named == "HEAD" && names("GET")));
        let fields = [
            (method, texts(methods)),
            (subject(&KeySource::Host), texts(one.hosts.iter())),
            (subject(&KeySource::Route), patterns(&one.routes)),
            (subject(&KeySource::Path), paths(&one.paths)),
            (prefix, paths(&one.prefixes)),
        ];
        let valued = (one.keys.iter()).map(|(id, values)| (of_key(id), patterns(values)));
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
        | KeySource::Attribute(_)
        | KeySource::Body(_) => None,
    }
}

fn texts<'a>(values: impl Iterator<Item = &'a String>) -> Option<String> {
    sorted(values.map(|value| escape(value)), ",")
}

fn patterns(patterns: &[TextPattern]) -> Option<String> {
    let spellings = patterns.iter().map(|pattern| match pattern {
        TextPattern::Exact(text) => escape(text),
        TextPattern::Glob(pattern) => glob(pattern),
        TextPattern::Digest(digest) => format!("{{{}}}", digest.logged()),
    });
    sorted(spellings, ",")
}

fn glob(glob: &Glob) -> String {
    Vec::from_iter(glob.parts().map(escape)).join("*")
}

fn paths(patterns: &[PathPattern]) -> Option<String> {
    let segment = |segment: &Segment| match segment {
        Segment::Literal(text) => escape(text),
        Segment::Param(_) => "{}".to_owned(),
        Segment::Glob(pattern) => glob(pattern),
        Segment::AnyDepth => "**".to_owned(),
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
    let mut parts = Vec::from_iter(parts);
    tiny_sort::unstable::sort(&mut parts);
    parts.dedup();
    (!parts.is_empty()).then(|| parts.join(separator))
}
