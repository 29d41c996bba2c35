//! A match taken apart into its conditions, each in words.

use crate::{Glob, Key, KeyId, KeySource, Match, PathPattern, Segment, TextPattern};

/// A longer list is cut short.
const MOST_LISTED: usize = 6;

pub struct Condition {
    /// The key that it is about.
    pub key: KeyId,
    /// Such as `method is POST or PUT`.
    pub text: String,
    /// A match of this condition and no other.
    pub alone: Match,
}

impl Match {
    /// It holds if all of these do.
    pub fn conditions(&self, keys: &[Key]) -> Vec<Condition> {
        let mut all = Vec::new();
        let mut add = |key, wanted: Vec<String>, verb: &str, fill: &dyn Fn(&mut Match)| {
            let mut alone = Match::default();
            fill(&mut alone);
            if let Some(KeyId(index)) = key
                && !wanted.is_empty()
            {
                let text = format!("{} {verb} {}", keys[index].name, any_of(wanted));
                all.push(Condition {
                    key: KeyId(index),
                    text,
                    alone,
                });
            }
        };
        let built_in = |source| keys.iter().position(|key| key.source == source).map(KeyId);
        let texts = |key: Option<KeyId>, patterns: &[TextPattern]| {
            let is_shown = key.is_some_and(|key| keys[key.0].show);
            Vec::from_iter(patterns.iter().map(|pattern| text(pattern, is_shown)))
        };
        let paths = |patterns: &[PathPattern]| Vec::from_iter(patterns.iter().map(path));
        let Self {
            methods,
            hosts,
            paths: whole,
            prefixes,
            routes,
            ips,
            keys: valued,
            present,
            absent,
        } = self;
        let (path, route) = (built_in(KeySource::Path), built_in(KeySource::Route));
        let networks = ips.iter().map(ToString::to_string).collect();
        add(built_in(KeySource::Method), methods.clone(), "is", &|it| {
            it.methods.clone_from(methods)
        });
        add(built_in(KeySource::Host), hosts.clone(), "is", &|it| {
            it.hosts.clone_from(hosts)
        });
        add(path, paths(whole), "is", &|it| it.paths.clone_from(whole));
        add(path, paths(prefixes), "starts with", &|it| {
            it.prefixes.clone_from(prefixes)
        });
        add(route, texts(route, routes), "is", &|it| {
            it.routes.clone_from(routes)
        });
        add(built_in(KeySource::Ip), networks, "is in", &|it| {
            it.ips.clone_from(ips)
        });
        for one in valued {
            let key = Some(one.0);
            add(key, texts(key, &one.1), "is", &|it| {
                it.keys.push(one.clone())
            });
        }
        for &key in present {
            add(Some(key), vec!["present".into()], "is", &|it| {
                it.present.push(key)
            });
        }
        for &key in absent {
            add(Some(key), vec!["absent".into()], "is", &|it| {
                it.absent.push(key)
            });
        }
        all
    }
}

fn any_of(mut wanted: Vec<String>) -> String {
    wanted.dedup();
    if wanted.len() > MOST_LISTED {
        let others = format!("{} others", wanted.len() - MOST_LISTED + 1);
        wanted.truncate(MOST_LISTED - 1);
        wanted.push(others);
    }
    wanted.join(" or ")
}

fn text(pattern: &TextPattern, is_shown: bool) -> String {
    match pattern {
        TextPattern::Digest(digest) => format!("#{digest}"),
        _ if !is_shown => "a listed value".into(),
        TextPattern::Exact(text) => text.escape_debug().to_string(),
        TextPattern::Glob(pattern) => glob(pattern),
    }
}

fn glob(glob: &Glob) -> String {
    Vec::from_iter(glob.parts())
        .join("*")
        .escape_debug()
        .to_string()
}

fn path(pattern: &PathPattern) -> String {
    let segments = pattern.segments.iter().map(|segment| match segment {
        Segment::Literal(text) => text.escape_debug().to_string(),
        Segment::Param(name) => format!("{{{name}}}"),
        Segment::Glob(pattern) => glob(pattern),
        Segment::AnyDepth => "**".into(),
    });
    format!("/{}", Vec::from_iter(segments).join("/"))
}
