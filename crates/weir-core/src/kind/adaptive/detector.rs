//! Finds a queue in the upstream without refusing anything.
//!
//! Latency and load rise together whether a queue is building or the work has just become slower
//! (Little's law). They differ in which comes first. In a queue, each request waits behind those
//! admitted before it, so every rise in load brings a further rise in latency. Slower work raises
//! latency once, and the load that piles up afterwards adds nothing to it.
//!
//! So each time the load reaches a new level, the requests admitted from then on form a cohort,
//! and a queue is several cohorts that are each slower than the last. Replies are grouped by when
//! they were admitted, never by when they came: slow replies come late, which would look like a
//! rise. A later cohort is missing more of its slow replies, and that can only hide one.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::moments::{Moments, Point};

/// The ratio between one cohort's load and the next's.
const LEVEL_RATIO: f32 = 1.12;
const FEWEST_ADMITTED: u32 = 6;
const FEWEST_REPLIES: u32 = 3;
const MOST_COHORTS: usize = 10;
/// One change in the work can make two rises, if it falls in the middle of a cohort. Two are
/// enough where it plainly did not.
const RISES: usize = 3;
/// A rise is at least this, and at least this many standard errors.
const SMALLEST_RISE: f32 = 0.12;
const SIGNIFICANCE: f32 = 3.0;
/// In microseconds. Any busy machine adds a delay shorter than this to a burst.
const SHORTEST_DELAY: f32 = 10_000.0;
/// A needless cut costs a few latencies of refusals, so above this one it takes one rise more.
const LONG_LATENCY: f32 = 1_000_000.0;
/// A slow reply takes twice the usual time.
const SLOW: f32 = std::f32::consts::LN_2;

/// The requests admitted at one level of load.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Cohort {
    /// It also has the ids from this one up to the next cohort's.
    id: u16,
    /// The load at which it began, or for the first, the usual load.
    level: u32,
    /// How many more levels it spans, if cohorts were merged to save room.
    extra_levels: u8,
    /// About how many are in flight.
    open: u32,
    replies: Moments,
    /// Kept apart too, because replies that skip the queue, such as cache hits, would drown them out.
    slow: Option<Moments>,
}

impl Cohort {
    fn merge(&mut self, next: &Self) {
        self.open = self.open.saturating_add(next.open);
        self.replies.merge(&next.replies);
        if let Some((slow, next)) = self.slow.as_mut().zip(next.slow) {
            slow.merge(&next);
        }
    }

    fn is_long(&self, requests: u32) -> bool {
        requests / 2 / (1 + u32::from(self.extra_levels)) > 15 + self.level
    }

    fn admitted(&self) -> u32 {
        self.open.saturating_add(self.replies.count)
    }

    /// Whether the load stayed at this level for several latencies, which a growing queue's does
    /// not. One that grows very slowly does, but then latency follows even small changes of load.
    fn is_plateau(&self, replies: &Moments) -> bool {
        self.is_long(replies.count) && !replies.follows_load()
    }
}

/// The evidence of a queue.
pub(super) struct Queue {
    /// The latency before it built up.
    pub baseline: f32,
    pub latest: Point,
    /// Of latency at one load.
    pub variance: f32,
    /// Whether only the slow replies show it.
    pub is_bypassed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Detector {
    /// In order of admission, and so of load. Never empty, and only one while the load is steady.
    cohorts: SmallVec<[Cohort; 1]>,
    last_id: u16,
    /// The highest load of the last cohort.
    peak: u32,
    /// The latency above which a reply is slow. It is the same for all the cohorts.
    slow_from: Option<f32>,
}

impl Detector {
    /// One whose cohorts come after `last_id`.
    pub fn after(last_id: u16) -> Self {
        Self {
            cohorts: smallvec![Cohort::default()],
            last_id,
            peak: 0,
            slow_from: None,
        }
    }

    pub fn last_id(&self) -> u16 {
        self.last_id
    }

    /// Returns the cohort of a request that brings the load to `in_flight`.
    pub fn admit(&mut self, in_flight: u32) -> u16 {
        while let [.., below, _] = self.cohorts[..]
            && in_flight <= below.level
        {
            self.merge_with_next(self.cohorts.len() - 2);
            self.peak = 0;
        }
        if self.is_new_level(in_flight) {
            if self.cohorts.len() == MOST_COHORTS {
                self.make_room();
            }
            self.last_id = self.last_id.wrapping_add(1);
            self.cohorts.push(Cohort {
                id: self.last_id,
                level: in_flight,
                slow: Some(Moments::default()),
                ..Cohort::default()
            });
        }
        self.peak = self.peak.max(in_flight);
        if let Some(cohort) = self.cohorts.last_mut() {
            cohort.open = in_flight.min(cohort.open.saturating_add(1));
            if cohort.level / 2 > in_flight + 4 {
                cohort.level = in_flight;
            }
        }
        self.last_id
    }

    fn merge_with_next(&mut self, index: usize) {
        let next = self.cohorts.remove(index + 1);
        self.cohorts[index].merge(&next);
    }

    /// Merges the two neighbours that span the least, other than the first.
    fn make_room(&mut self) {
        let ratios = self
            .cohorts
            .windows(3)
            .map(|three| (u64::from(three[2].level) << 8) / u64::from(three[0].level.max(1)));
        let narrowest = ratios.enumerate().skip(1).min_by_key(|it| it.1);
        let index = narrowest.map_or(0, |it| it.0);
        if let [low, high, ..] = &mut self.cohorts[index..] {
            // A plateau must still be seen as one.
            low.extra_levels = match low.is_long(low.admitted()) || high.is_long(high.admitted()) {
                true => 0,
                false => low
                    .extra_levels
                    .saturating_add(high.extra_levels)
                    .saturating_add(1),
            };
            self.merge_with_next(index);
        }
    }

    fn is_new_level(&self, in_flight: u32) -> bool {
        self.cohorts.last().is_some_and(|last| {
            let level = last.level as f32;
            // Random arrivals alone take the load this far from the usual.
            let noise = match self.cohorts.len() {
                1 => 3.0 * libm::sqrtf(level),
                _ => 0.0,
            };
            last.admitted() >= FEWEST_ADMITTED
                && in_flight as f32 > (level * LEVEL_RATIO).max(level + noise) + 1.0
        })
    }

    /// The latency at the lowest load seen lately.
    pub fn usual_latency(&self) -> Option<f32> {
        let mut replies = self.cohorts.iter().map(|it| it.replies);
        let replies = replies.find(|it| it.count >= FEWEST_REPLIES)?;
        Some(replies.mean.latency + 2.0 * replies.error())
    }

    pub fn observe(&mut self, id: u16, reply: Point, in_flight: u32) -> Option<Queue> {
        let age = |id| self.last_id.wrapping_sub(id);
        let index = self.cohorts.iter().rposition(|it| age(it.id) >= age(id));
        let index = index.unwrap_or_default();
        let is_last = index + 1 == self.cohorts.len();
        let cohort = self.cohorts.get_mut(index)?;
        cohort.open = cohort.open.saturating_sub(1);
        cohort.replies.add(reply);
        let is_slow = reply.latency > *self.slow_from.get_or_insert(reply.latency + SLOW);
        if let Some(slow) = cohort.slow.as_mut().filter(|_| is_slow) {
            slow.add(reply);
        }
        let count = cohort.replies.count;
        // Until earlier cohorts have been answered, this one may be missing its queued requests.
        if is_last && count / 4 > 25 + cohort.level && cohort.open >= in_flight / 4 * 3 {
            self.age_out(index);
        }
        // A burst that is already draining needs no limit.
        let is_standing = in_flight as f32 + 2.0 >= 0.9 * self.peak as f32;
        // One reply more changes little in a large cohort.
        if index < RISES || !is_standing || (count > 16 && count % 4 != 0) {
            return None;
        }
        self.queue(false).or_else(|| self.queue(true))
    }

    /// Halves the weight of the last cohort. If it is a plateau, its load is the usual from now on.
    fn age_out(&mut self, last: usize) {
        let cohort = &mut self.cohorts[last];
        let is_plateau =
            cohort.is_plateau(&cohort.replies) && !cohort.slow.is_some_and(|it| it.follows_load());
        let usual = libm::expf(cohort.replies.mean.load) as u32;
        cohort.replies.decay();
        if is_plateau {
            (cohort.level, cohort.extra_levels, cohort.slow) = (usual, 0, None);
            self.slow_from = Some(cohort.replies.mean.latency + SLOW);
            self.cohorts.drain(..last);
        } else {
            cohort.level = cohort.level.min(usual);
            cohort.slow.iter_mut().for_each(Moments::decay);
        }
    }

    /// Looks for an unbroken run of rises, in all replies or in the slow ones alone.
    fn queue(&self, is_bypassed: bool) -> Option<Queue> {
        // The cohorts since the last rise, taken as one.
        let mut group = Moments::default();
        let (mut baseline, mut rises) = (f32::MAX, 0);
        let (mut last_rise, mut is_distinct) = (0.0, false);
        for cohort in &self.cohorts {
            let replies = match is_bypassed {
                true => cohort.slow.unwrap_or_default(),
                false => cohort.replies,
            };
            if replies.mean.load > group.mean.load && is_slower(&replies, &group) {
                let rise = replies.mean.latency - group.mean.latency;
                // A cohort that straddles one change holds both latencies, so it varies by at
                // least the smaller of its two rises. A narrower one is a level of its own.
                is_distinct = libm::sqrtf(group.variance()) < 0.6 * rise.min(last_rise)
                    && rise < 1.5 * (replies.mean.load - group.mean.load);
                last_rise = rise;
                baseline = baseline.min(group.mean.latency + group.error());
                (group, rises) = (replies, rises + 1);
            } else if rises == 0 && is_slower(&group, &replies) {
                // The first requests of all pay for new connections and cold caches.
                group = replies;
            } else {
                group.merge(&replies);
            }
            if cohort.is_plateau(&replies) {
                (group, baseline, rises) = (replies, f32::MAX, 0);
            } else if group.ignores_load() {
                (baseline, rises) = (f32::MAX, 0);
            }
            let latency = libm::expf(group.mean.latency);
            let needed = match latency > LONG_LATENCY {
                true => RISES + 1,
                false => RISES - usize::from(is_distinct),
            };
            if rises >= needed && latency - libm::expf(baseline) >= SHORTEST_DELAY {
                return Some(Queue {
                    baseline,
                    latest: group.mean,
                    variance: group.variance(),
                    is_bypassed,
                });
            }
        }
        None
    }
}

fn is_slower(to: &Moments, from: &Moments) -> bool {
    let fewest = from.count.min(to.count);
    // A small cohort may by chance hold only one kind of request, and seem to be certain.
    let weight = |it: &Moments| it.count.min(30) as f32;
    let pooled =
        (from.variance() * weight(from) + to.variance() * weight(to)) / (weight(from) + weight(to));
    let uncertainty = |it: &Moments| it.variance().max(pooled) / it.count as f32;
    let noise = SIGNIFICANCE * libm::sqrtf(uncertainty(from) + uncertainty(to));
    fewest >= FEWEST_REPLIES && to.mean.latency - from.mean.latency > noise.max(SMALLEST_RISE)
}
