//! Callers who are all told the same time come back together and are refused again. Each budget
//! therefore remembers how far ahead it has promised, and tells the next caller a little later.

use serde::{Deserialize, Serialize};
use weir_policy::{Amount, Span};

use crate::time::Instant;

/// The same request again after this long is one caller polling, not a second caller.
const POLL_INTERVAL: Span = Span::millis(100);
/// Refusals that go on for this long after callers were due back are not a passing crowd.
const LASTING: Span = Span::secs(5);
/// A pause in refusals that ends an overload.
const QUIET: Span = Span::secs(2);
/// How long after its stated time a refused caller may still be expected back.
pub(crate) const RETRY_MEMORY: Span = Span::secs(60);

/// The callers that a budget has refused lately.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RetrySchedule {
    /// The latest time promised.
    pub horizon: Instant,
    /// When the first callers of this run of refusals were due back.
    first_due: Instant,
    last_refusal: Instant,
    /// The fingerprint of the only request refused, while there is only one.
    alone: Option<u32>,
    /// The gap for each unit of cost, as it was before the crowd itself loaded the budget.
    pace: f32,
}

/// A request that is to be told when to come back.
pub(crate) struct Refused<'a> {
    pub now: Instant,
    /// When the request would fit, if nobody else came.
    pub exact: Instant,
    /// How long the budget takes to serve this request alongside its other traffic.
    pub gap: Span,
    pub cost: Amount,
    /// When the request would fit after so many more like it.
    pub fits_after: &'a dyn Fn(u64) -> Instant,
    pub spread: Span,
    pub fingerprint: u32,
    pub random: u64,
}

impl Refused<'_> {
    fn pace(&self) -> f32 {
        self.gap.0 as f32 / self.cost.0.max(1) as f32
    }
}

impl RetrySchedule {
    /// Notes a refusal that gives no time, so that its retry is recognised all the same.
    pub fn note(schedule: &mut Option<Self>, now: Instant) {
        let schedule = schedule.get_or_insert(Self {
            horizon: now,
            first_due: now,
            last_refusal: now,
            alone: None,
            pace: 0.0,
        });
        schedule.horizon = schedule.horizon.max(now);
    }

    /// Adds a refused caller, and returns the time to tell it.
    pub fn add(schedule: &mut Option<Self>, refused: &Refused<'_>) -> Instant {
        let Refused {
            now,
            exact,
            fingerprint,
            ..
        } = *refused;
        match schedule
            .as_mut()
            .filter(|schedule| schedule.horizon > now && !schedule.is_polled(refused))
        {
            Some(schedule) => schedule.append(refused),
            None => {
                let alone = Some(fingerprint);
                *schedule = Some(Self {
                    horizon: exact,
                    first_due: exact,
                    last_refusal: now,
                    alone,
                    pace: refused.pace(),
                });
                exact
            }
        }
    }

    pub fn has_many_refused(&self, now: Instant) -> bool {
        self.alone.is_none() && self.horizon > now
    }

    fn is_polled(&self, refused: &Refused<'_>) -> bool {
        self.alone == Some(refused.fingerprint) && refused.now - self.last_refusal >= POLL_INTERVAL
    }

    fn append(&mut self, refused: &Refused<'_>) -> Instant {
        let Refused {
            now,
            exact,
            spread,
            random,
            ..
        } = *refused;
        let is_lasting = now > self.first_due + LASTING;
        if is_lasting {
            self.pace = refused.pace();
        }
        let gap = Span((self.pace * refused.cost.0.max(1) as f32) as u64);
        let pause = now - self.last_refusal;
        self.last_refusal = self.last_refusal.max(now);
        self.alone = None;
        let quiet = QUIET.max(gap * 2);
        if pause > quiet {
            self.first_due = exact;
        }
        let mut backlog = (self.horizon + gap) - exact;
        if backlog < Span::SECOND {
            // The rest of the crowd is still arriving, and takes part of the first second's capacity.
            backlog += gap;
        }
        if is_lasting && pause <= quiet {
            // The capacity promised is being taken by newcomers, so a longer wait would not help.
            // The backlog fades to about one second's refusals, which still slows a storm.
            backlog = Span((backlog.0 as f64 / (1.0 + pause.as_secs_f64())) as u64);
        }
        // A window's capacity comes in lumps.
        let promised = (backlog.0 / gap.0.max(1)).saturating_sub(1);
        backlog = backlog.max((refused.fits_after)(promised) - exact);
        self.horizon = exact + backlog.min(spread);
        if backlog > spread {
            exact + Span(random % (spread.0 + 1))
        } else {
            self.horizon
        }
    }
}
