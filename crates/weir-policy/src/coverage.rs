//! Whether some matches leave no request to another. Where that is hard to tell, the answer is no.

use std::collections::BTreeMap;

use crate::{Glob, KeyId, Match, PathPattern, Segment, TextPattern};

/// A match with more combinations of values than this is compared whole.
const MAX_CASES: usize = 256;

impl Match {
    /// Matches with one value in each field, which together fit the same requests.
    pub(crate) fn cases(&self) -> Vec<Self> {
        let mut cases = vec![self.clone()];
        split(&mut cases, |case| &mut case.methods);
        split(&mut cases, |case| &mut case.hosts);
        split(&mut cases, |case| &mut case.paths);
        split(&mut cases, |case| &mut case.prefixes);
        split(&mut cases, |case| &mut case.routes);
        split(&mut cases, |case| &mut case.ips);
        for index in 0..self.keys.len() {
            split(&mut cases, |case| &mut case.keys[index].1);
        }
        cases
    }

    /// Whether every request that fits `other` fits this.
    fn covers(&self, other: &Self) -> bool {
        let values = |id: &KeyId| other.keys.iter().find(|it| it.0 == *id).map(|it| &it.1);
        let is_under = |paths| covers(&self.prefixes, paths, prefix_covers);
        covers(&self.methods, &other.methods, String::eq)
            && covers(&self.hosts, &other.hosts, |ours, theirs| {
                host_covers(ours, theirs)
            })
            && covers(&self.paths, &other.paths, path_covers)
            && (is_under(&other.paths)
                || is_under(&other.prefixes)
                || self.prefixes.iter().any(|it| it.segments.is_empty()))
            && covers(&self.routes, &other.routes, text_covers)
            && covers(&self.ips, &other.ips, |ours, theirs| ours.contains(theirs))
            && (self.keys.iter()).all(|(id, ours)| {
                values(id).is_some_and(|theirs| covers(ours, theirs, text_covers))
            })
            && (self.present.iter()).all(|id| other.needs(*id))
            && self.absent.iter().all(|id| other.absent.contains(id))
    }

    fn needs(&self, key: KeyId) -> bool {
        self.present.contains(&key) || self.keys.iter().any(|it| it.0 == key)
    }

    /// Whether no request fits both.
    pub(crate) fn excludes(&self, other: &Self) -> bool {
        let differ = |(id, ours): &(KeyId, Vec<TextPattern>)| {
            (other.keys.iter()).any(|it| it.0 == *id && apart(ours, &it.1, texts_differ))
        };
        let starts = |one: &Self| [&one.paths[..], &one.prefixes].concat();
        apart(&self.methods, &other.methods, String::ne)
            || apart(&self.hosts, &other.hosts, |a, b| {
                !host_covers(a, b) && !host_covers(b, a)
            })
            || apart(&starts(self), &starts(other), paths_diverge)
            || apart(&self.routes, &other.routes, texts_differ)
            || self.keys.iter().any(differ)
            || self.absent.iter().any(|id| other.needs(*id))
            || other.absent.iter().any(|id| self.needs(*id))
    }
}

fn split<T: Clone>(cases: &mut Vec<Match>, field: impl Fn(&mut Match) -> &mut Vec<T>) {
    let count = field(&mut cases[0]).len();
    if count > 1 && count * cases.len() <= MAX_CASES {
        for mut case in std::mem::take(cases) {
            for value in std::mem::take(field(&mut case)) {
                *field(&mut case) = vec![value];
                cases.push(case.clone());
            }
        }
    }
}

/// An empty list stands for anything.
fn covers<T>(ours: &[T], theirs: &[T], holds: impl Fn(&T, &T) -> bool) -> bool {
    let is_covered = |theirs| ours.iter().any(|ours| holds(ours, theirs));
    ours.is_empty() || !theirs.is_empty() && theirs.iter().all(is_covered)
}

fn apart<T>(ours: &[T], theirs: &[T], differ: impl Fn(&T, &T) -> bool) -> bool {
    let is_apart = |ours| theirs.iter().all(|theirs| differ(ours, theirs));
    !ours.is_empty() && !theirs.is_empty() && ours.iter().all(is_apart)
}

fn host_covers(ours: &str, theirs: &str) -> bool {
    ours.strip_prefix('*')
        .map_or(ours == theirs, |suffix| theirs.ends_with(suffix))
}

/// For a glob with one `*`, and a text that has this start and this end.
fn ends_cover(glob: &Glob, start: &str, end: &str) -> bool {
    glob.middle.is_empty() && start.starts_with(&glob.start) && end.ends_with(&glob.end)
}

fn glob_covers(glob: &Glob, text: &str) -> bool {
    !text.is_empty() && ends_cover(glob, text, text.get(glob.start.len()..).unwrap_or_default())
}

fn text_covers(ours: &TextPattern, theirs: &TextPattern) -> bool {
    use TextPattern::{Digest, Exact, Glob};
    ours == theirs
        || match (ours, theirs) {
            (Glob(ours), Exact(text)) => glob_covers(ours, text),
            (Glob(ours), Glob(theirs)) => ends_cover(ours, &theirs.start, &theirs.end),
            (Digest(ours), Digest(theirs)) => ours.logged() == theirs.logged(),
            _ => false,
        }
}

fn texts_differ(ours: &TextPattern, theirs: &TextPattern) -> bool {
    matches!((ours, theirs), (TextPattern::Exact(a), TextPattern::Exact(b)) if a != b)
}

fn segment_covers((ours, theirs): (&Segment, &Segment)) -> bool {
    match (ours, theirs) {
        (Segment::AnyDepth, _) | (_, Segment::AnyDepth) => false,
        (Segment::Param(_), Segment::Literal(text)) => !text.is_empty(),
        (Segment::Param(_), _) => true,
        (Segment::Glob(glob), Segment::Literal(text)) => glob_covers(glob, text),
        _ => ours == theirs,
    }
}

fn starts_with(theirs: &PathPattern, ours: &[Segment]) -> bool {
    ours.len() <= theirs.segments.len() && ours.iter().zip(&theirs.segments).all(segment_covers)
}

fn prefix_covers(ours: &PathPattern, theirs: &PathPattern) -> bool {
    starts_with(theirs, &ours.segments)
}

fn path_covers(ours: &PathPattern, theirs: &PathPattern) -> bool {
    match &ours.segments[..] {
        [start @ .., Segment::AnyDepth] => starts_with(theirs, start),
        all => ours == theirs || all.len() == theirs.segments.len() && starts_with(theirs, all),
    }
}

/// Whether they have different literals in one place, however a request spells them.
fn paths_diverge(ours: &PathPattern, theirs: &PathPattern) -> bool {
    let is_plain = |text: &str| !text.is_empty() && !text.contains(['%', ';']);
    let pairs = ours.segments.iter().zip(&theirs.segments);
    pairs
        .take_while(|pair| *pair.0 != Segment::AnyDepth && *pair.1 != Segment::AnyDepth)
        .any(|pair| matches!(pair, (Segment::Literal(a), Segment::Literal(b)) if is_plain(a) && is_plain(b) && !a.eq_ignore_ascii_case(b)))
}

/// Matches, each with a number that says where it came from.
#[derive(Default)]
pub(crate) struct Coverage<'a> {
    /// A long list is nearly always one for each customer, and those are found by their key's value.
    by_value: BTreeMap<(KeyId, &'a TextPattern), Vec<(usize, &'a Match)>>,
    others: Vec<(usize, &'a Match)>,
}

impl<'a> Coverage<'a> {
    /// So that time does not grow with the square of a policy's length.
    const MAX_COMPARED: usize = 500;

    pub fn add(&mut self, source: usize, matches: &'a [Match]) {
        let is_one_value = |value: &TextPattern| !matches!(value, TextPattern::Glob(_));
        for one in matches {
            match one.keys.iter().find(|it| it.1.iter().all(is_one_value)) {
                Some((id, values)) => values.iter().for_each(|value| {
                    self.by_value
                        .entry((*id, value))
                        .or_default()
                        .push((source, one));
                }),
                None => self.others.push((source, one)),
            }
        }
    }

    /// The first source of a match that covers `case`.
    pub fn source_of(&self, case: &Match) -> Option<usize> {
        let keyed = (case.keys.iter())
            .filter_map(|(id, values)| self.by_value.get(&(*id, values.first()?)));
        let first = |list: &Vec<(usize, &Match)>| {
            let mut compared = list.iter().take(Self::MAX_COMPARED);
            compared.find(|it| it.1.covers(case)).map(|it| it.0)
        };
        keyed.chain([&self.others]).filter_map(first).min()
    }
}
