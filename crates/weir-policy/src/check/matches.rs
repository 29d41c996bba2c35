//! Matches, and the keys that they and limits refer to.

use std::collections::{BTreeSet, HashSet};

use weir_yaml::{Errors, Place, Spanned, quote};

use super::names::Names;
use crate::{
    KeyId, KeySource, Match, Normalisation, PathPattern, Segment, TextPattern,
    canonical_credentials, syntax,
};

/// What one limit or exemption can refer to.
pub struct Scope<'a> {
    pub names: &'a Names,
    /// The `{name}`s that every request it matches has.
    params: HashSet<&'a str>,
}

impl<'a> Scope<'a> {
    pub fn new(names: &'a Names, matches: &'a [syntax::Match]) -> Self {
        let params_of = |path: &'a PathPattern| {
            path.segments.iter().filter_map(|segment| match segment {
                Segment::Param(name) => Some(name.as_str()),
                Segment::Literal(_) | Segment::Glob(_) | Segment::AnyDepth => None,
            })
        };
        let of_match = |written: &'a syntax::Match| {
            let prefixes = written.prefix.items().iter().map(|prefix| &prefix.0);
            let paths = written
                .path
                .items()
                .iter()
                .map(|path| &path.0)
                .chain(prefixes);
            common(paths.map(|path| params_of(path).collect()))
        };
        Self {
            names,
            params: common(matches.iter().map(of_match)),
        }
    }

    pub fn key(&self, name: &Spanned<String>, errors: &mut Errors) -> Option<KeyId> {
        let Some(&id) = self.names.key_ids.get(name.as_str()) else {
            errors.unknown(
                name.place,
                "key",
                name,
                self.names.keys.iter().map(|key| &*key.name),
            );
            return None;
        };
        if let KeySource::PathParam(param) = &self.names.keys[id.0].source
            && !self.params.contains(param.as_str())
        {
            let template = quote(&format!("{{{param}}}"));
            let error = errors.at(name.place, format!("{} has no value here", quote(name)));
            error.help(format!(
                "it comes from {template}, which every matched `path` and `prefix` must hold"
            ));
        }
        Some(id)
    }

    pub fn keys(&self, names: &[Spanned<String>], errors: &mut Errors) -> Vec<KeyId> {
        let mut seen = Vec::new();
        let resolve = |name: &Spanned<String>| {
            let id = self.key(name, errors)?;
            if seen.contains(&id) {
                errors.at(name.place, format!("{} is listed twice", quote(name)));
            } else {
                seen.push(id);
            }
            Some(id)
        };
        names.iter().filter_map(resolve).collect()
    }

    pub fn check_matches(&self, written: &[syntax::Match], errors: &mut Errors) -> Vec<Match> {
        let mut checked: Vec<_> = written
            .iter()
            .map(|one| self.check_match(one, errors))
            .collect();
        add_head(&mut checked);
        checked
    }

    pub fn check_match(&self, written: &syntax::Match, errors: &mut Errors) -> Match {
        let checked = Match {
            methods: written
                .method
                .items()
                .iter()
                .map(|method| method.0.clone())
                .collect(),
            hosts: written
                .host
                .items()
                .iter()
                .map(|host| host.0.clone())
                .collect(),
            paths: written
                .path
                .items()
                .iter()
                .map(|path| path.0.clone())
                .collect(),
            prefixes: written
                .prefix
                .items()
                .iter()
                .map(|prefix| prefix.0.clone())
                .collect(),
            routes: written
                .route
                .items()
                .iter()
                .flat_map(|route| route.0.clone())
                .collect(),
            ips: written.ip.items().iter().map(|network| network.0).collect(),
            keys: self.key_values(written, errors),
            present: self.keys(written.present.items(), errors),
            absent: self.keys(written.absent.items(), errors),
        };
        if !has_condition(written) {
            let error = errors.at(
                written.place,
                "this match has no condition, so it fits every request",
            );
            error.help("add one; write `prefix: /` if every request is meant");
        }
        contradiction(&checked, written.place, errors);
        checked
    }

    /// `value` as the key's values are spelt once they have been read from a request.
    pub fn canonical(&self, key: KeyId, value: &str) -> String {
        match self.names.keys[key.0].normalisation {
            Normalisation::Credentials => {
                String::from_utf8_lossy(&canonical_credentials(value.as_bytes())).into_owned()
            }
            Normalisation::Lowercase => {
                String::from_utf8_lossy(&crate::lowercase(value.as_bytes())).into_owned()
            }
            Normalisation::None | Normalisation::Ipv6Prefix(_) => value.to_owned(),
        }
    }

    fn canonical_pattern(&self, key: KeyId, pattern: &TextPattern) -> TextPattern {
        let mut pattern = pattern.clone();
        match &mut pattern {
            TextPattern::Exact(value) => *value = self.canonical(key, value),
            TextPattern::Glob(glob) => {
                // The star keeps a space before it from being trimmed.
                glob.start = self.canonical(key, &format!("{}*", glob.start));
                glob.start.pop();
                if self.names.keys[key.0].normalisation == Normalisation::Lowercase {
                    for part in glob.middle.iter_mut().chain([&mut glob.end]) {
                        *part = self.canonical(key, part);
                    }
                }
            }
            TextPattern::Digest(_) => {}
        }
        pattern
    }

    fn key_values(
        &self,
        written: &syntax::Match,
        errors: &mut Errors,
    ) -> Vec<(KeyId, Vec<TextPattern>)> {
        let entries = written.keys.items().iter().filter_map(|(name, values)| {
            let id = self.key(name, errors)?;
            use KeySource::{Host, Ip, Method, Path, Route};
            if matches!(
                self.names.keys[id.0].source,
                Ip | Method | Host | Path | Route
            ) {
                let error = errors.at(
                    name.place,
                    format!("{} has a field of its own", quote(name)),
                );
                error.help("move it out of `keys`, up into the match");
            }
            let patterns = values.as_ref()?.0.iter().flat_map(|value| &value.0);
            Some((
                id,
                patterns.map(|it| self.canonical_pattern(id, it)).collect(),
            ))
        });
        entries.collect()
    }
}

fn has_condition(written: &syntax::Match) -> bool {
    let syntax::Match {
        method,
        path,
        prefix,
        host,
        route,
        ip,
        keys,
        present,
        absent,
        ..
    } = written;
    let keys = keys
        .key
        .filter(|_| keys.get().is_none_or(|keys| !keys.0.is_empty()));
    let given = [
        method.key,
        path.key,
        prefix.key,
        host.key,
        route.key,
        ip.key,
        keys,
        present.key,
        absent.key,
    ];
    given.iter().any(Option::is_some)
}

fn common<'a>(sets: impl Iterator<Item = HashSet<&'a str>>) -> HashSet<&'a str> {
    sets.reduce(|common, set| &common & &set)
        .unwrap_or_default()
}

fn contradiction(checked: &Match, place: Place, errors: &mut Errors) {
    let valued = checked.keys.iter().map(|(id, _)| id);
    if (valued.chain(&checked.present)).any(|id| checked.absent.contains(id)) {
        errors.at(
            place,
            "this match needs a key to be both present and absent",
        );
    }
}

/// Servers answer `HEAD` with the handler for `GET`, so `GET` stands for both, unless the same list
/// has the same match for `HEAD`.
pub fn add_head<'a>(list: impl IntoIterator<Item = &'a mut Match>) {
    let list = Vec::from_iter(list);
    let names = |one: &Match, method: &str| one.methods.iter().any(|named| named == method);
    let other_fields = |one: &Match| Match {
        methods: Vec::new(),
        ..one.clone()
    };
    let mut for_head = BTreeSet::new();
    for one in list.iter().filter(|one| names(one, "HEAD")) {
        for_head.insert(other_fields(one));
    }
    for one in list {
        if names(one, "GET") && !for_head.contains(&other_fields(one)) {
            one.methods.push("HEAD".into());
        }
    }
}
