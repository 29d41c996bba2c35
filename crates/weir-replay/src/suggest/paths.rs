//! Finds the paths that deserve a limit of their own: logins, and those that cost the most.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use weir_policy::{Amount, Span};

use super::traffic::Traffic;
use crate::entry::Entry;

/// When there are more, those seen least are forgotten.
const MAX_TEMPLATES: usize = 20_000;
const LONGEST_TEMPLATE: usize = 120;
const MIN_REQUESTS: u64 = 5;
const MAX_PROPOSED: usize = 3;
/// A costly path's mean is this many times a typical request's, and it has this share of the total.
const COSTLY: (f64, f64) = (5.0, 0.1);
const LOGINS: [&str; 4] = ["login", "signin", "logon", "logincheck"];
/// These are logins only if attempts on them fail.
const LIKELY_LOGINS: [&str; 5] = ["session", "sessions", "token", "auth", "authenticate"];

#[derive(Clone, Copy, Default)]
pub struct PathStats {
    pub requests: u64,
    pub posts: u64,
    /// Posts that were answered with 401 or 403.
    pub failures: u64,
    pub total: f64,
}

impl PathStats {
    pub fn mean(&self) -> f64 {
        self.total / self.requests as f64
    }
}

/// The best that a log has to show how heavy a request is.
#[derive(Clone, Copy, PartialEq)]
pub enum Weight {
    Cost,
    Duration,
    Bytes,
}

pub struct Paths<'a> {
    traffic: &'a Traffic,
    pub weight: Weight,
    stats: FxHashMap<Vec<u8>, PathStats>,
    template: Vec<u8>,
}

pub fn is_post(traffic: &Traffic, request: &Entry<'_>) -> bool {
    request.value(traffic.method) == Some(b"POST")
}

pub fn is_failure(traffic: &Traffic, request: &Entry<'_>) -> bool {
    matches!(request.value(traffic.status), Some(b"401" | b"403"))
}

/// Writes a path without its query, and with `{}` for each segment that is an id.
#[inline]
pub fn write_template(path: &[u8], template: &mut Vec<u8>) {
    template.clear();
    let (mut start, mut digits) = (0, 0);
    for (at, byte) in path.iter().chain(b"?").enumerate() {
        digits += usize::from(byte.is_ascii_digit());
        if matches!(byte, b'/' | b'?') {
            let segment = &path[start..at];
            let is_id =
                digits > 0 && (digits == segment.len() || digits >= 4 && segment.len() >= 8);
            template.extend_from_slice(if is_id { b"{}" } else { segment });
            if *byte == b'?' {
                return;
            }
            template.push(b'/');
            (start, digits) = (at + 1, 0);
        }
    }
}

/// As a policy writes it, with a name for each id. `None` if it has unusual characters.
pub fn policy_path(template: &[u8]) -> Option<String> {
    let mut ids = 0;
    let segments = str::from_utf8(template)
        .ok()?
        .strip_prefix('/')?
        .split('/')
        .map(|segment| {
            ids += usize::from(segment == "{}");
            match (segment, ids) {
                ("{}", 1) => Some("/{id}".to_owned()),
                ("{}", _) => Some(format!("/{{id{ids}}}")),
                ("." | "..", _) => None,
                _ => segment
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || b"-_.~".contains(&it))
                    .then(|| format!("/{segment}")),
            }
        });
    segments
        .collect::<Option<String>>()
        .filter(|path| !path.contains("//"))
}

impl<'a> Paths<'a> {
    pub fn new(traffic: &'a Traffic) -> Self {
        let weight = match (traffic.cost, traffic.duration) {
            (Some(_), _) => Weight::Cost,
            (_, Some(_)) => Weight::Duration,
            _ => Weight::Bytes,
        };
        Self {
            traffic,
            weight,
            stats: FxHashMap::default(),
            template: Vec::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, request: &Entry<'_>) {
        let traffic = self.traffic;
        let Some(path) = request.value(traffic.path) else {
            return;
        };
        write_template(path, &mut self.template);
        let stats = match self.stats.get_mut(&self.template) {
            Some(stats) => stats,
            None if self.template.len() > LONGEST_TEMPLATE => return,
            None => self.insert(),
        };
        let is_post = is_post(traffic, request);
        stats.requests += 1;
        stats.posts += u64::from(is_post);
        stats.failures += u64::from(is_post && is_failure(traffic, request));
        stats.total += match (traffic.cost, traffic.duration) {
            (None, Some(_)) => request.duration().0 as f64,
            (cost, _) => request
                .amount(cost.or(traffic.bytes))
                .map_or(0.0, Amount::as_f64),
        };
    }

    fn insert(&mut self) -> &mut PathStats {
        if self.stats.len() == MAX_TEMPLATES {
            let mut counts = Vec::from_iter(self.stats.values().map(|it| it.requests));
            let median = *counts.select_nth_unstable(MAX_TEMPLATES / 2).1;
            self.stats.retain(|_, it| it.requests > median);
        }
        self.stats.entry(self.template.clone()).or_default()
    }

    /// Of those that pass the test and that a policy can name, the few with the greatest `rank`.
    fn top(
        &self,
        test: impl Fn(&[u8], &PathStats) -> bool,
        rank: impl Fn(&PathStats) -> u64,
    ) -> Vec<(&[u8], PathStats)> {
        let found = self
            .stats
            .iter()
            .filter(|(template, stats)| test(template, stats) && policy_path(template).is_some());
        let mut found = Vec::from_iter(found.map(|(template, stats)| (&template[..], *stats)));
        found.sort_unstable_by_key(|(template, stats)| (Reverse(rank(stats)), *template));
        found.truncate(MAX_PROPOSED);
        found
    }

    pub fn logins(&self) -> Vec<(&[u8], PathStats)> {
        let is_login = |template: &[u8], stats: &PathStats| {
            let path = String::from_utf8_lossy(template)
                .to_lowercase()
                .replace(['-', '_'], "");
            let page = path
                .trim_end_matches('/')
                .rsplit('/')
                .next()
                .unwrap_or_default();
            let name = page.split('.').next().unwrap_or_default();
            stats.posts >= MIN_REQUESTS
                && (LOGINS.iter().any(|it| name.ends_with(it))
                    || LIKELY_LOGINS.contains(&name) && stats.failures > 0)
        };
        self.top(is_login, |stats| stats.posts)
    }

    /// The mean weight of the path that the median request is to.
    pub fn typical(&self) -> f64 {
        let mut means = Vec::from_iter(
            self.stats
                .values()
                .map(|it| (it.mean().to_bits(), it.requests)),
        );
        means.sort_unstable();
        let mut left = means
            .iter()
            .map(|(_, requests)| requests)
            .sum::<u64>()
            .div_ceil(2);
        let median = means.into_iter().find(|(_, requests)| {
            left = left.saturating_sub(*requests);
            left == 0
        });
        median.map_or(0.0, |(mean, _)| f64::from_bits(mean))
    }

    pub fn total(&self) -> f64 {
        self.stats.values().map(|it| it.total).sum()
    }

    pub fn costly(&self) -> Vec<(&[u8], PathStats)> {
        // Below these, a path is cheap however light the others are.
        let floor = match self.weight {
            Weight::Cost => f64::MIN_POSITIVE,
            Weight::Duration => Span::millis(100).0 as f64,
            Weight::Bytes => 250e3,
        };
        let (least_mean, least_total) = (
            floor.max(COSTLY.0 * self.typical()),
            COSTLY.1 * self.total(),
        );
        let is_costly = |_: &[u8], it: &PathStats| {
            it.requests >= MIN_REQUESTS && it.mean() >= least_mean && it.total >= least_total
        };
        self.top(is_costly, |stats| stats.total as u64)
    }
}
