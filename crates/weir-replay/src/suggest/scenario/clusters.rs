//! Sorts sessions into a few groups that are alike in size, length, bursts and time.

use std::collections::BTreeMap;

use weir_policy::Span;

use super::sessions::{Bursts, Session};

/// The logarithms of a session's size, length, burst size and burst rate, and last its start.
const AXES: usize = 5;
const TIME: usize = AXES - 1;
/// Sessions that are closer than this on every axis share a bin, which bounds memory.
const BIN: f64 = 0.3;
const TIME_BINS: f64 = 200.0;
/// How far apart the log's start and end are, beside differences of shape.
const TIME_WEIGHT: f64 = 4.0;
/// Splitting stops when requests are on average this close to their group's centre.
const CLOSE_ENOUGH: f64 = 0.15;
const SAMPLED_CALLERS: usize = 32;

/// Sums over sessions.
#[derive(Clone, Default)]
pub struct Cluster {
    pub sessions: u64,
    pub requests: u64,
    /// In seconds.
    pub lengths: f64,
    pub bursts: Bursts,
    /// Of the sessions' starts, from the start of the log.
    pub first: Span,
    pub last: Span,
    /// The least digests of its callers, which show how many they are.
    callers: Vec<u64>,
}

impl Cluster {
    fn add(&mut self, other: &Self) {
        self.first = if self.sessions == 0 {
            other.first
        } else {
            self.first.min(other.first)
        };
        self.last = self.last.max(other.last);
        self.sessions += other.sessions;
        self.requests += other.requests;
        self.lengths += other.lengths;
        self.bursts.add(other.bursts);
        for digest in &other.callers {
            if let Err(at @ ..SAMPLED_CALLERS) = self.callers.binary_search(digest) {
                self.callers.insert(at, *digest);
                self.callers.truncate(SAMPLED_CALLERS);
            }
        }
    }

    pub fn callers(&self) -> u64 {
        match self.callers.get(SAMPLED_CALLERS - 1) {
            Some(greatest) => {
                ((SAMPLED_CALLERS - 1) as f64 * (u64::MAX as f64 / *greatest as f64)) as u64
            }
            None => self.callers.len() as u64,
        }
        .clamp(1, self.sessions)
    }

    fn position(&self, duration: Span) -> [f64; AXES] {
        let (requests, sessions) = (self.requests as f64, self.sessions as f64);
        let (size, (burst, burst_length, _)) = (requests / sessions, self.bursts.shape(requests));
        let shape = [
            size * size,
            self.lengths / sessions + 2.0,
            self.bursts.mean_size(requests),
            burst / (burst_length + 1.0),
        ];
        let [size, length, burst, rate] = shape.map(libm::log);
        let start = (self.first + self.last).0 as f64 / 2.0 / duration.0 as f64;
        [size, length / 2.0, burst, rate, start * TIME_WEIGHT]
    }
}

pub struct Bins {
    bins: BTreeMap<[i16; AXES], Cluster>,
    start: Span,
    duration: Span,
    /// Whether groups must be stretches of time, since all sessions are one caller's.
    is_by_time: bool,
}

/// A bin's position, and its sums.
type Point<'a> = ([f64; AXES], &'a Cluster);

impl Bins {
    pub fn new(start: Span, duration: Span, is_by_time: bool) -> Self {
        Self {
            bins: BTreeMap::new(),
            start,
            duration,
            is_by_time,
        }
    }

    pub fn add(&mut self, session: Session) {
        let one = Cluster {
            sessions: 1,
            requests: session.size,
            lengths: (session.end - session.start).as_secs_f64(),
            bursts: session.bursts,
            first: session.start - self.start,
            last: session.start - self.start,
            callers: vec![session.caller],
        };
        let position = one.position(self.duration);
        let mut bin = position.map(|it| (it / BIN) as i16);
        bin[TIME] = (position[TIME] / TIME_WEIGHT
            * if self.is_by_time {
                8.0 * TIME_BINS
            } else {
                TIME_BINS / 4.0
            }) as i16;
        self.bins.entry(bin).or_default().add(&one);
    }

    /// Splits the group that gains most from it, again and again. The busiest groups are first.
    pub fn clusters(&self, most: usize) -> Vec<Cluster> {
        let mut all = Vec::from_iter(
            self.bins
                .values()
                .map(|bin| (bin.position(self.duration), bin)),
        );
        let requests: u64 = all.iter().map(|(_, bin)| bin.requests).sum();
        let least_gain = requests as f64 * CLOSE_ENOUGH * CLOSE_ENOUGH / most as f64;
        let mut groups = vec![(self.best_split(&mut all), all)];
        while groups.len() < most
            && let Some(((gain, at), points)) =
                groups.iter_mut().max_by(|a, b| a.0.0.total_cmp(&b.0.0))
            && *gain > least_gain
        {
            let mut rest = points.split_off(*at);
            (*gain, *at) = self.best_split(points);
            groups.push((self.best_split(&mut rest), rest));
        }
        let sum = |(_, points): (_, Vec<Point<'_>>)| {
            let mut cluster = Cluster::default();
            points.iter().for_each(|(_, bin)| cluster.add(bin));
            cluster
        };
        let mut clusters = Vec::from_iter(groups.into_iter().map(sum));
        clusters.sort_unstable_by_key(|it| {
            (
                if self.is_by_time {
                    0
                } else {
                    u64::MAX - it.requests
                },
                it.first,
            )
        });
        clusters
    }

    /// How much the squared distances to the centres fall, and where to cut the points, which it reorders.
    fn best_split(&self, points: &mut [Point<'_>]) -> (f64, usize) {
        let sort = |points: &mut [Point<'_>], axis: usize| {
            points.sort_by(|a, b| a.0[axis].total_cmp(&b.0[axis]))
        };
        let add = |(weight, sums): (f64, [f64; AXES]), (position, bin): &Point<'_>| {
            let own = bin.requests as f64;
            (
                weight + own,
                std::array::from_fn(|axis| sums[axis] + own * position[axis]),
            )
        };
        let (all, totals) = points.iter().fold((0.0, [0.0; AXES]), add);
        let mut best = (0.0, 0, TIME);
        for axis in if self.is_by_time { TIME } else { 0 }..AXES {
            sort(points, axis);
            let mut before = (0.0, [0.0; AXES]);
            for at in 1..points.len() {
                before = add(before, &points[at - 1]);
                let (weight, sums) = before;
                let apart = |axis: usize| {
                    sums[axis] / weight - (totals[axis] - sums[axis]) / (all - weight)
                };
                let gain = weight * (all - weight) / all
                    * (0..AXES).map(|it| apart(it) * apart(it)).sum::<f64>();
                if gain > best.0 && points[at].0[axis] > points[at - 1].0[axis] {
                    best = (gain, at, axis);
                }
            }
        }
        sort(points, best.2);
        (best.0, best.1)
    }
}
