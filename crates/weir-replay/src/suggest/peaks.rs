//! The most that each caller used in any span of a given length, exactly.

use std::collections::VecDeque;

use weir_policy::{Amount, Span};

use super::traffic::Traffic;
use crate::entry::Entry;
use crate::play::callers::DigestMap;
use crate::sort::Merge;
use crate::task::Pace;
use crate::{Error, Result};

const BATCH: usize = 512;
const MAX_CALLERS: usize = 2_000_000;
/// A longer window reads the log a second time, so that memory does not grow with it.
const LONGEST_IN_MEMORY: Span = Span::secs(120);

#[derive(Clone, Copy)]
pub struct Window {
    pub span: Span,
    /// The least that a request counts for in it.
    least: Amount,
    /// Whether it goes by times as logged, and not as spread within their tick.
    is_as_logged: bool,
}

impl Window {
    pub fn exact(span: Span) -> Self {
        Self {
            span,
            least: Amount::ZERO,
            is_as_logged: true,
        }
    }

    /// The limiter may count a request for a sixteenth of a window too long, and reserves 1 before
    /// it knows a cost. It never refuses a caller whose peak in this window is within the limit.
    pub fn covering(span: Span) -> Self {
        Self {
            span: span + Span(span.0 / 8),
            least: Amount::ONE,
            is_as_logged: false,
        }
    }
}

#[derive(Clone, Copy)]
struct Use {
    time: Span,
    caller: u32,
    amount: Amount,
}

/// The requests that are still in a window.
enum Trail {
    InMemory(VecDeque<Use>),
    /// With the oldest of them.
    InLog(Merge, Option<Use>),
}

#[derive(Default)]
pub struct Peaks {
    callers: DigestMap<u32>,
    windows: usize,
    /// For each caller and window, what is in it now and the most that has been.
    uses: Vec<(Amount, Amount)>,
}

/// One window as it slides along the log.
struct Slider {
    window: Window,
    trail: Trail,
    /// Times count in whole numbers of this, and the latest was in the one that ends at `tick_end`.
    tick: Span,
    tick_end: Span,
}

impl Slider {
    fn new(window: Window, traffic: &Traffic) -> Result<Self> {
        let tick = traffic.log.0.summary.spread_over;
        Ok(Self {
            window,
            trail: match window.span > LONGEST_IN_MEMORY {
                true => Trail::InLog(traffic.log.0.sorted.merge()?, None),
                false => Trail::InMemory(VecDeque::new()),
            },
            tick: tick
                .filter(|tick| window.is_as_logged && window.span.0.is_multiple_of(tick.0))
                .unwrap_or(Span(1)),
            tick_end: Span::ZERO,
        })
    }
}

impl Peaks {
    /// `amount` is `None` for a request that is left out. `visit` is shown each request once.
    pub async fn measure(
        traffic: &Traffic,
        windows: &[Window],
        pace: &Pace,
        amount: impl Fn(&Entry<'_>) -> Option<Amount>,
        mut visit: impl FnMut(&Entry<'_>),
    ) -> Result<Self> {
        let mut peaks = Self {
            windows: windows.len(),
            ..Self::default()
        };
        let mut sliders: Vec<_> = windows
            .iter()
            .map(|it| Slider::new(*it, traffic))
            .collect::<Result<_>>()?;
        let read =
            |request: &Entry<'_>| amount(request).map(|amount| (traffic.caller(request), amount));
        // Finding a caller among many is mostly a wait for memory, and the waits of a batch overlap.
        let mut count = |batch: &mut Vec<(Span, (u64, Amount))>| {
            let found = batch.drain(..).map(|(time, (digest, amount))| {
                Ok(Use {
                    time,
                    caller: peaks.caller(digest)?,
                    amount,
                })
            });
            let uses: Vec<Use> = found.collect::<Result<_>>()?;
            let mut sliders = sliders.iter_mut().enumerate();
            sliders.try_for_each(|(index, slider)| {
                peaks.slide(index, slider, &uses, |bytes| {
                    read(&Entry {
                        layout: &traffic.layout,
                        bytes,
                    })
                })
            })
        };
        let mut batch = Vec::new();
        let add = |time: Span, request: &Entry<'_>| {
            visit(request);
            batch.extend(read(request).map(|it| (time, it)));
            if batch.len() < BATCH {
                Ok(())
            } else {
                count(&mut batch)
            }
        };
        traffic.each(pace, add).await?;
        count(&mut batch)?;
        Ok(peaks)
    }

    /// `read` gives the caller and the amount of an entry that counts.
    fn slide(
        &mut self,
        index: usize,
        slider: &mut Slider,
        uses: &[Use],
        read: impl Fn(&[u8]) -> Option<(u64, Amount)>,
    ) -> Result<()> {
        let Slider {
            window,
            trail,
            tick,
            tick_end,
        } = slider;
        for new in uses {
            if new.time >= *tick_end {
                *tick_end = Span(new.time.0 - new.time.0 % tick.0 + tick.0);
            }
            let has_left = |old: &mut Use| old.time + window.span < *tick_end;
            match trail {
                Trail::InMemory(recent) => {
                    while let Some(old) = recent.pop_front_if(has_left) {
                        self.remove(index, window, old);
                    }
                    recent.push_back(*new);
                }
                // It never gets past the new request, which has not left.
                Trail::InLog(merge, oldest) => loop {
                    if let Some(old) = oldest.take_if(has_left) {
                        self.remove(index, window, old);
                    }
                    let Some((time, bytes)) = oldest
                        .is_none()
                        .then(|| merge.next())
                        .transpose()?
                        .flatten()
                    else {
                        break;
                    };
                    if let Some((digest, amount)) = read(bytes) {
                        *oldest = Some(Use {
                            time,
                            caller: self.caller(digest)?,
                            amount,
                        });
                    }
                },
            }
            let (used, peak) = &mut self.uses[new.caller as usize * self.windows + index];
            *used += new.amount.max(window.least);
            *peak = (*peak).max(*used);
        }
        Ok(())
    }

    #[inline]
    fn caller(&mut self, digest: u64) -> Result<u32> {
        if let Some(caller) = self.callers.get(&digest) {
            return Ok(*caller);
        }
        let caller = self.callers.len();
        if caller == MAX_CALLERS {
            return Err(Error(format!(
                "the log has over {MAX_CALLERS} callers; use a shorter one"
            )));
        }
        self.callers.insert(digest, caller as u32);
        self.uses
            .resize((caller + 1) * self.windows, Default::default());
        Ok(caller as u32)
    }

    #[inline]
    fn remove(&mut self, index: usize, window: &Window, old: Use) {
        let (used, _) = &mut self.uses[old.caller as usize * self.windows + index];
        *used = *used - old.amount.max(window.least);
    }

    pub fn callers(&self) -> usize {
        self.callers.len()
    }

    /// Each caller's digest and peak in the `index`th window. Every window has them in the same order.
    pub fn of(&self, index: usize) -> impl Iterator<Item = (u64, Amount)> {
        let peak = move |caller: u32| self.uses[caller as usize * self.windows + index].1;
        self.callers
            .iter()
            .map(move |(digest, caller)| (*digest, peak(*caller)))
    }

    pub fn sorted(&self, index: usize) -> Vec<Amount> {
        sorted(self.of(index).map(|(_, peak)| peak))
    }
}

pub fn sorted(peaks: impl Iterator<Item = Amount>) -> Vec<Amount> {
    let mut peaks = Vec::from_iter(peaks);
    peaks.sort_unstable();
    peaks
}

/// How many of `count` make up this share, at least.
pub fn share_of(count: usize, share: f64) -> usize {
    ((count as f64 * share - 1e-9).ceil() as usize).max(1)
}

/// The least value that this share of `sorted` does not exceed.
pub fn quantile(sorted: &[Amount], share: f64) -> Amount {
    sorted
        .get(share_of(sorted.len(), share) - 1)
        .copied()
        .unwrap_or_default()
}

/// To a whole number with two significant digits, since a limit of 1,237 only looks exact.
pub fn round_up(amount: Amount) -> Amount {
    let units = amount.0.div_ceil(Amount::ONE.0).max(1);
    Amount::units(units.next_multiple_of(10_u64.pow(units.ilog10().saturating_sub(1))))
        .min(Amount::MAX)
}
