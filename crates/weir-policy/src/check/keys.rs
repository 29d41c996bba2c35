//! The built-in keys and the named ones.

use std::collections::HashSet;

use weir_yaml::{Errors, Name, Spanned};

use super::fields::at_most_one;
use crate::{BodyField, Key, KeyId, KeySource, Limit, Normalisation, Policy, syntax};

const BUILT_IN: [(&str, KeySource); 6] = [
    ("ip", KeySource::Ip),
    ("method", KeySource::Method),
    ("host", KeySource::Host),
    ("path", KeySource::Path),
    ("route", KeySource::Route),
    ("peer", KeySource::Peer),
];

pub fn check(
    written: &[(Spanned<Name>, Option<syntax::Key>)],
    ipv6_prefix: u8,
    errors: &mut Errors,
) -> Vec<Key> {
    let mut keys = Vec::from(BUILT_IN.map(|(name, source)| Key {
        name: name.to_owned(),
        normalisation: match source {
            KeySource::Ip => Normalisation::Ipv6Prefix(ipv6_prefix),
            _ => Normalisation::None,
        },
        source,
        show: true,
    }));
    for (name, key) in written {
        if BUILT_IN.iter().any(|(built_in, _)| *built_in == name.0) {
            let error = errors.at(name.place, format!("`{}` is a built-in key", name.0));
            error.help("use it without declaring it, or choose another name");
            continue;
        }
        let source = key.as_ref().and_then(|key| source(key, errors));
        keys.push(Key {
            name: name.0.clone(),
            normalisation: match key.as_ref().is_some_and(|key| key.lowercase.or(false)) {
                true => Normalisation::Lowercase,
                false => source.as_ref().map_or(Normalisation::None, normalisation),
            },
            source: source.unwrap_or(KeySource::Header(String::new())),
            show: key.as_ref().is_some_and(|key| key.show.or(false)),
        });
    }
    keys
}

/// A key that only supplies a number is no secret, and a replay needs its values.
pub fn show_terms(written: &[(Spanned<Name>, Option<syntax::Key>)], policy: &mut Policy) {
    let limits = policy.limits.iter();
    let mut shown = HashSet::<_>::from_iter(limits.clone().flat_map(Limit::keys_of_terms));
    if shown.is_empty() {
        return;
    }
    let matched = policy.keys_matched(
        limits
            .clone()
            .flat_map(Limit::conditions)
            .chain(&policy.exempt),
    );
    let fair = limits
        .clone()
        .flat_map(|limit| {
            [
                limit.queue.as_ref().and_then(|it| it.fair),
                limit.defer.and_then(|it| it.fair),
            ]
        })
        .flatten();
    for id in limits
        .flat_map(|limit| limit.per.clone())
        .chain(matched)
        .chain(fair)
    {
        shown.remove(&id);
    }
    for KeyId(index) in shown {
        let key = &mut policy.keys[index];
        let written = written.iter().find(|it| it.0.0 == key.name);
        key.show = written
            .and_then(|it| it.1.as_ref())
            .is_none_or(|it| it.show.or(true));
    }
}

fn normalisation(source: &KeySource) -> Normalisation {
    let header = match source {
        KeySource::Header(name) => name,
        KeySource::Attribute(path) => match &path[..] {
            [request, headers, name] if request == "request" && headers == "headers" => name,
            _ => return Normalisation::None,
        },
        _ => return Normalisation::None,
    };
    match header.to_ascii_lowercase().as_str() {
        "authorization" | "proxy-authorization" => Normalisation::Credentials,
        _ => Normalisation::None,
    }
}

fn source(key: &syntax::Key, errors: &mut Errors) -> Option<KeySource> {
    let syntax::Key {
        header,
        query,
        cookie,
        path_param,
        jwt,
        attribute,
        ..
    } = key;
    let given = [
        header.given(),
        query.given(),
        cookie.given(),
        path_param.given(),
        jwt.given(),
        attribute.given(),
        key.json.given().or(key.form.given()),
    ];
    if at_most_one(&given, "a key has one source", errors).is_none() {
        let error = errors.at(key.place, "this key has no source");
        error.help("add one of `header`, `query`, `cookie`, `path_param`, `jwt`, `attribute`, `json`, `form`");
    }
    (header.get().map(|name| KeySource::Header(name.0.clone())))
        .or_else(|| query.get().cloned().map(KeySource::Query))
        .or_else(|| cookie.get().map(|name| KeySource::Cookie(name.0.clone())))
        .or_else(|| path_param.get().cloned().map(KeySource::PathParam))
        .or_else(|| jwt.get().cloned().map(KeySource::Jwt))
        .or_else(|| {
            attribute
                .get()
                .map(|path| KeySource::Attribute(path.0.clone()))
        })
        .or_else(|| body_field(key, errors).map(KeySource::Body))
}

/// `user.email` in JSON and `user[email]` in a form stand for each other.
fn body_field(key: &syntax::Key, errors: &mut Errors) -> Option<BodyField> {
    let (json, form) = (key.json.value.as_ref(), key.form.get());
    if let Some(path) = json.filter(|path| path.0.iter().any(|name| name == "*")) {
        errors.at(
            path.place,
            "a key has one value, so its path cannot hold `*`",
        );
    }
    let json = json.map(|path| path.0.clone()).or_else(|| {
        let names = form?.split(['[', ']']).filter(|name| !name.is_empty());
        Some(names.map(String::from).collect())
    })?;
    let nested = json.iter().skip(1).map(|name| format!("[{name}]"));
    let implied = json.first().cloned().into_iter().chain(nested).collect();
    Some(BodyField {
        form: form.cloned().unwrap_or(implied),
        is_form: form.is_some(),
        json,
    })
}
