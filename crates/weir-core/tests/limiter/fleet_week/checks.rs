//! Both sides of each bound in docs/fleet.md.

use weir_policy::{Amount, Span};

use super::events::{Outage, Week};
use super::setting::{DAY, Kind, Pricing};
use crate::rig::{NEW_YEAR, response, user};

#[derive(Clone, Copy)]
struct Admitted {
    at: Span,
    ended: Span,
    proxy: usize,
    reserved: f64,
    /// What it reserved and was not refunded, which is what the promise bounds.
    kept: f64,
}

impl Week {
    fn admitted(&self) -> impl Iterator<Item = Admitted> {
        let all = self.fleet.admitted.iter().zip(&self.fleet.served);
        all.map(|(&(at, proxy), served)| Admitted {
            at,
            ended: served.ended.unwrap(),
            proxy,
            reserved: served.reserved.as_f64(),
            kept: self.setting.cost(served).min(served.reserved).as_f64(),
        })
    }

    /// The greatest in force between two times. A request that waits keeps the terms that it came under.
    fn limit(&self, from: Span, until: Span) -> f64 {
        let ends = self.limits.iter().skip(1).map(|it| it.0 + Span::SECOND);
        let limits = self.limits.iter().zip(ends.chain([Span(u64::MAX)]));
        let in_force = limits.filter(|(it, end)| it.0 <= until && from <= *end);
        in_force.map(|it| it.0.1).max().unwrap() as f64
    }

    fn window(&self, at: Span) -> u64 {
        match self.setting.kind {
            Kind::Fixed(length) => (NEW_YEAR + DAY - self.setting.to_midnight + at).0 / length.0,
            _ => 0,
        }
    }

    fn has_outage(&self, from: Span, until: Span) -> bool {
        let overlaps = |it: &Outage| it.from <= until && from < it.until + Span::SECOND;
        self.outages.iter().any(overlaps)
    }

    /// Of what was admitted through the ledger.
    pub fn assert_promise(&self) {
        let (kind, is_closed) = (self.setting.kind, self.setting.on_failure == "closed");
        let promised = |it: &Admitted| is_closed || !self.has_outage(it.at, it.at);
        let spent: Vec<_> = self.admitted().filter(promised).collect();
        for (last, &Admitted { at: now, .. }) in spent.iter().enumerate() {
            let (mut sum, limit) = (0.0, self.limit(now, now));
            for &Admitted {
                at, ended, kept, ..
            } in spent[..=last].iter().rev()
            {
                let seconds = (now - at).0 as f64 / 1e6;
                let allowed = match kind {
                    Kind::Fixed(_) if self.window(at) != self.window(now) => break,
                    Kind::Sliding(length) if now - at >= length => break,
                    Kind::Fixed(_) | Kind::Sliding(_) => limit,
                    Kind::Bucket(period) => {
                        limit
                            + self.setting.lower_limit as f64 * seconds / period.ceil_secs() as f64
                    }
                    Kind::Leaky => 1.0 + self.limit(at, now) * (seconds + 0.1),
                    // The permits of a proxy that is cut off are freed.
                    Kind::Concurrency if ended <= now || self.has_outage(at, now) => continue,
                    Kind::Concurrency => self.limit(at, now),
                };
                sum += kept;
                assert!(
                    sum <= allowed + 1e-3,
                    "{sum} from {at} to {now}, of {allowed}"
                );
            }
        }
    }

    /// A long limit's lease: 0.5% of it, or what waited for it, which both workers may ask for.
    fn largest_lease(&self, proxy: usize) -> f64 {
        let waited = 2 * self.fleet.traces[proxy].most_waiting as u64 * self.setting.unit();
        (self.limit(Span::ZERO, self.fleet.elapsed) / 200.0).max(waited as f64)
    }

    /// What the proxy's requests that were in flight at this time had reserved.
    fn reserved(&self, proxy: usize, time: Span) -> f64 {
        let is_open = |it: &Admitted| it.proxy == proxy && (it.at..=it.ended).contains(&time);
        let open = self.admitted().filter(is_open);
        match self.setting.pricing {
            Pricing::EachRequest => 0.0,
            _ => open.map(|it| it.reserved).sum(),
        }
    }

    /// Its lease, and the reservations in its last report.
    fn most_held_by(&self, proxy: usize) -> f64 {
        self.largest_lease(proxy) + self.reserved(proxy, self.fleet.traces[proxy].reported)
    }

    /// Under `share`, a proxy admits its lease and its share of what it knew to be left, or a trickle.
    pub fn assert_outages_are_bounded(&self) {
        let is_shared = self.setting.on_failure == "share" && !self.setting.is_shadow;
        let unit = self.setting.unit() as f64;
        for outage in self.outages.iter().filter(|it| is_shared && it.is_total) {
            let Outage { from, until, .. } = *outage;
            let limit = self.limit(from, until);
            let alone = |proxy| {
                let own = self.admitted().filter(move |it| it.proxy == proxy);
                own.filter(move |it| {
                    from < it.at && it.at < until && self.window(it.at) == self.window(from)
                })
            };
            for view in &outage.views {
                let left = limit - view.used + self.reserved(view.proxy, from);
                let allowed =
                    self.largest_lease(view.proxy) + left / f64::from(view.proxies) + unit;
                let sum: f64 = alone(view.proxy).map(|it| it.kept).sum();
                assert!(
                    sum <= allowed,
                    "{sum} by {view:?} from {from}, of {allowed}"
                );
            }
            for proxy in outage.newcomers.clone() {
                let mut sum = 0.0;
                for Admitted { at, kept, .. } in alone(proxy) {
                    let minutes = (at - from).0 as f64 / 60e6;
                    sum += kept;
                    let allowed = (limit / 100.0).max(unit) + limit / 100.0 * minutes;
                    assert!(sum <= allowed, "a trickle of {sum} from {from} to {at}");
                }
            }
        }
    }

    pub fn assert_counts(&mut self) {
        let figures = self.fleet.figures();
        let used = figures.used + figures.closed.iter().map(|closed| closed.used).sum();
        let mut truth: Amount = self
            .fleet
            .served
            .iter()
            .map(|served| self.setting.cost(served))
            .sum();
        if self.setting.is_shadow {
            let running = self
                .running
                .map(|proxy| self.fleet.report(proxy).limits[0].traffic.admitted);
            if self.killed.is_empty() {
                truth = Amount::units(self.shadow_admitted + running.iter().sum::<u64>());
            }
        }
        let refill = match self.setting.kind {
            Kind::Bucket(period) => {
                Amount(self.setting.lower_limit * self.fleet.elapsed.0 / period.ceil_secs() + 100)
            }
            _ => Amount::ZERO,
        };
        // A bucket drains meanwhile: in the ledger, and in each proxy that goes without it.
        let drained = refill * 4;
        // It may cut each refund by its refill, and so each lease that comes back late.
        let refunds = self
            .fleet
            .served
            .iter()
            .map(|it| it.reserved - self.setting.cost(it));
        let cut = refunds.map(|it| it.min(refill)).sum::<Amount>()
            + refill * 3 * self.outages.len() as u64;
        assert!(used <= truth + cut, "{figures:?} used of {truth:?}");
        let lost: f64 = self
            .killed
            .iter()
            .map(|&proxy| self.most_held_by(proxy))
            .sum();
        assert!(
            figures.held.as_f64() <= lost,
            "{figures:?}, where the dead held {lost}"
        );
        // A bucket that fails open owes no more for an outage than it holds.
        let is_forgiven =
            drained > Amount::ZERO && self.setting.on_failure == "open" && !self.outages.is_empty();
        assert!(
            !self.killed.is_empty() || is_forgiven || used + drained >= truth,
            "{figures:?} used of {truth:?}"
        );
    }

    /// Whatever is neither used nor held can be had.
    pub fn assert_nothing_is_withheld(&mut self) {
        let (figures, limit) = (
            self.fleet.figures(),
            Amount::units(self.limits.last().unwrap().1),
        );
        let left = (limit - figures.used - figures.held).whole_units().min(50) as usize;
        (self.fleet.service, self.fleet.response) = (Span::ZERO, response(401, &[("x-cost", "1")]));
        if self.setting.kind == Kind::Concurrency {
            assert_eq!(figures.held, Amount::ZERO);
            self.fleet.service = Span::secs(60);
        }
        assert_eq!(
            self.fleet.burst(self.running[0], &user("a"), left),
            left,
            "{figures:?}"
        );
    }
}
