//! A fleet through seeded stops, kills, reloads, changed limits, refunds and outages. It never
//! admits more than it promises, and once things are quiet the ledger has what was really admitted.
//!
//! `WEIR_SEEDS` and `WEIR_FIRST_SEED` choose other seeds.

use fastrand::Rng;
use weir_policy::{Amount, Span};

use crate::fleet_rig::*;
use crate::rig::*;

const DAY: Span = Span::secs(86_400);
const ESTIMATE: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Fixed(Span),
    Sliding(Span),
    /// With the time that its burst takes to refill.
    Bucket(Span),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pricing {
    EachRequest,
    OnlyFailures,
    FromReply,
}

#[derive(Debug)]
struct Setting {
    kind: Kind,
    pricing: Pricing,
    on_failure: &'static str,
    is_shadow: bool,
    /// The limit is this or twice it.
    lower_limit: u64,
    /// The run starts this long before midnight.
    to_midnight: Span,
}

impl Setting {
    fn period(&self) -> Span {
        let (Kind::Fixed(period) | Kind::Sliding(period) | Kind::Bucket(period)) = self.kind;
        period
    }

    fn unit(&self) -> u64 {
        if self.pricing == Pricing::FromReply {
            ESTIMATE
        } else {
            1
        }
    }

    fn policy(&self, limit: u64) -> String {
        let seconds = self.period().ceil_secs();
        let kind = match self.kind {
            Kind::Fixed(_) => format!("fixed_window: {{ limit: {limit}, window: {seconds}s }}"),
            Kind::Sliding(_) => format!("sliding_window: {{ limit: {limit}, window: {seconds}s }}"),
            Kind::Bucket(_) => format!(
                "token_bucket: {{ rate: {}/{seconds}s, burst: {limit} }}",
                self.lower_limit
            ),
        };
        let pricing = match self.pricing {
            Pricing::EachRequest => "",
            Pricing::OnlyFailures => "count: { status: [401] },",
            Pricing::FromReply => "cost: c,",
        };
        shared(&format!(
            "per: [user], on_failure: {}, shadow: {}, {pricing} {kind}",
            self.on_failure, self.is_shadow
        ))
    }

    /// A request that was never answered costs what it reserved.
    fn cost(&self, served: &Served) -> Amount {
        match (&served.response, self.pricing) {
            (None, _) | (_, Pricing::EachRequest) => served.reserved,
            (Some(response), Pricing::OnlyFailures) => {
                Amount::units((response.status == 401).into())
            }
            (Some(response), Pricing::FromReply) => {
                Amount::units(response.headers[0].1.parse().unwrap())
            }
        }
    }
}

struct Week {
    setting: Setting,
    fleet: Fleet,
    random: Rng,
    running: [usize; 3],
    /// When each limit came into force.
    limits: Vec<(Span, u64)>,
    /// From and until when some proxy may have gone without the ledger.
    outages: Vec<(Span, Span)>,
    kills: u64,
    /// The most that the killed proxies can have held.
    lost: Amount,
    /// What the shadow counted as admitted, in proxies that have stopped.
    shadow_admitted: u64,
}

impl Week {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let short = Span::secs(random.u64(1..20));
        let kinds = [
            Kind::Fixed(DAY),
            Kind::Fixed(DAY),
            Kind::Sliding(DAY * 900),
            Kind::Bucket(DAY * 900),
            Kind::Fixed(short),
            Kind::Sliding(short),
            Kind::Bucket(short),
        ];
        let mut setting = Setting {
            kind: random.choice(kinds).unwrap(),
            pricing: random
                .choice([
                    Pricing::EachRequest,
                    Pricing::OnlyFailures,
                    Pricing::FromReply,
                ])
                .unwrap(),
            on_failure: random.choice(["share", "open", "closed"]).unwrap(),
            is_shadow: false,
            lower_limit: random.choice([5, 40, 150, 2000]).unwrap(),
            to_midnight: Span::millis(random.u64(7000..120_000)),
        };
        setting.lower_limit *= setting.unit();
        setting.is_shadow = setting.pricing == Pricing::EachRequest && random.u8(..4) == 0;
        let fleet = Fleet::starting_at(
            &setting.policy(setting.lower_limit),
            3,
            NEW_YEAR + DAY - setting.to_midnight,
            seed,
        );
        Self {
            limits: vec![(Span::ZERO, setting.lower_limit)],
            setting,
            fleet,
            random,
            running: [0, 1, 2],
            outages: Vec::new(),
            kills: 0,
            lost: Amount::ZERO,
            shadow_admitted: 0,
        }
    }

    fn policy(&self) -> String {
        self.setting.policy(self.limits.last().unwrap().1)
    }

    fn traffic(&mut self) {
        let (pause, favourite) = (
            self.random.choice([0, 2000, 100_000]).unwrap(),
            self.random.usize(..6),
        );
        for _ in 0..self.random.u32(1..40) {
            let cost = self.random.u64(..=ESTIMATE + 5).to_string();
            self.fleet.response = response(
                self.random.choice([200, 401]).unwrap(),
                &[("x-cost", &cost)],
            );
            self.fleet.service = Span(self.random.u64(..20_000_000) >> (4 * self.random.u32(..4)));
            let proxy = if favourite < 3 {
                favourite
            } else {
                self.random.usize(..3)
            };
            self.fleet.offer(self.running[proxy], &user("a"));
            self.fleet.sleep(Span(self.random.u64(..=pause)));
        }
    }

    fn step(&mut self, is_cut_off: bool) {
        let place = self.random.usize(..3);
        match self.random.u8(..12) {
            0 if !is_cut_off => {
                self.shadow_admitted += self.fleet.stop(self.running[place]).limits[0]
                    .traffic
                    .admitted;
                self.running[place] = self.fleet.start(&self.policy());
            }
            1 if self.random.bool() => self.kill(place),
            2 => self.fleet.reload(self.running[place], &self.policy()),
            3 => {
                self.limits.push((
                    self.fleet.elapsed,
                    self.setting.lower_limit * self.random.u64(1..=2),
                ));
                for proxy in self.running {
                    self.fleet.reload(proxy, &self.policy());
                }
            }
            4 | 5 if !is_cut_off => self.outage(),
            6 => self.fleet.sleep(Span::millis(self.random.u64(..18_000))),
            _ => self.traffic(),
        }
    }

    fn kill(&mut self, place: usize) {
        let (proxy, limit) = (
            self.running[place],
            Amount::units(2 * self.setting.lower_limit),
        );
        let own = self
            .fleet
            .admitted
            .iter()
            .zip(&self.fleet.served)
            .filter(|it| it.0.1 == proxy);
        // Its lease, and whatever it had reserved and not yet reported as settled.
        let recent = own
            .filter(|_| self.setting.pricing != Pricing::EachRequest)
            .map(|it| it.1.reserved);
        let waited_for = Amount::units(40 * self.setting.unit());
        self.lost += Amount(limit.0 / 100) + recent.sum() + waited_for;
        self.kills += 1;
        self.fleet.kill(proxy);
        self.running[place] = self.fleet.start(&self.policy());
    }

    fn outage(&mut self) {
        let from = self.fleet.elapsed;
        match self.random.u8(..3) {
            0 => self.fleet.is_ledger_down = true,
            1 => self.fleet.loss = 1.0,
            _ => (self.fleet.loss, self.fleet.echo) = (0.4, 0.4),
        }
        (0..self.random.u8(1..5)).for_each(|_| self.step(true));
        if self.random.u8(..4) == 0 && self.fleet.echo == 0.0 {
            // Nothing happens in the rest of a long outage, so it can be skipped.
            self.fleet.sleep(Span::secs(21));
            self.fleet.elapsed += Span::secs(self.random.u64(..50_000));
        }
        (self.fleet.is_ledger_down, self.fleet.loss, self.fleet.echo) = (false, 0.0, 0.0);
        self.outages.push((from, self.fleet.elapsed + Span::SECOND));
    }

    /// The promise bounds what was reserved and not refunded, of what was admitted through the ledger.
    fn assert_promise(&self) {
        let Setting {
            kind,
            on_failure,
            lower_limit,
            to_midnight,
            ..
        } = self.setting;
        let is_promised = |at: Span| {
            on_failure == "closed" || !self.outages.iter().any(|it| (it.0..it.1).contains(&at))
        };
        let all = self.fleet.admitted.iter().zip(&self.fleet.served);
        let all: Vec<_> = all
            .map(|(it, served)| {
                (
                    it.0,
                    it.1,
                    self.setting.cost(served).min(served.reserved).as_f64(),
                )
            })
            .collect();
        let spent: Vec<_> = all.iter().filter(|it| is_promised(it.0)).collect();
        let window = |at: Span, length: Span| (NEW_YEAR + DAY - to_midnight + at).0 / length.0;
        for (last, &&(now, ..)) in spent.iter().enumerate() {
            // A request that is held for a lease keeps the terms that it came under.
            let later = self
                .limits
                .iter()
                .skip(1)
                .map(|it| it.0)
                .chain([Span(u64::MAX)]);
            let in_force = self
                .limits
                .iter()
                .zip(later)
                .filter(|(it, until)| it.0 <= now && now <= *until + Span::SECOND);
            let limit = in_force.map(|it| it.0.1).max().unwrap() as f64;
            let mut sum = 0.0;
            for &&(at, _, cost) in spent[..=last].iter().rev() {
                sum += cost;
                let allowed = match kind {
                    Kind::Fixed(length) if window(at, length) != window(now, length) => break,
                    Kind::Sliding(length) if now - at >= length => break,
                    Kind::Bucket(period) => {
                        limit + lower_limit as f64 * (now - at).0 as f64 / period.0 as f64
                    }
                    _ => limit,
                };
                assert!(
                    sum <= allowed + 1e-3,
                    "{sum} from {at} to {now}, under {limit}"
                );
            }
        }
        // Without the ledger, a proxy admits its share of a long limit, or a trickle.
        for &(from, until) in self
            .outages
            .iter()
            .filter(|_| on_failure == "share" && self.setting.period() > DAY)
        {
            for proxy in 0..self.fleet.proxies.len() {
                let alone = all
                    .iter()
                    .filter(|it| it.1 == proxy && (from..until).contains(&it.0));
                let sum: f64 = alone.map(|it| it.2).sum();
                assert!(
                    sum <= (2 * lower_limit + self.setting.unit()) as f64 * 1.01,
                    "{sum} alone from {from}"
                );
            }
        }
    }

    fn assert_counts(&mut self) {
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
            if self.kills == 0 {
                truth = Amount::units(self.shadow_admitted + running.iter().sum::<u64>());
            }
        }
        // A bucket drains meanwhile: in the ledger, and in each proxy that goes without it.
        let drained = match self.setting.kind {
            Kind::Bucket(period) => Amount(
                4 * self.setting.lower_limit * self.fleet.elapsed.0 / period.ceil_secs() + 100,
            ),
            _ => Amount::ZERO,
        };
        assert!(used <= truth + drained, "{figures:?} used of {truth:?}");
        assert!(figures.held <= self.lost, "{figures:?}");
        // A bucket that fails open owes no more for an outage than it holds.
        let is_forgiven =
            drained > Amount::ZERO && self.setting.on_failure == "open" && !self.outages.is_empty();
        assert!(
            self.kills > 0 || is_forgiven || used + drained >= truth,
            "{figures:?} used of {truth:?}"
        );
    }

    /// Whatever is neither used nor held can be had.
    fn assert_nothing_is_withheld(&mut self) {
        let (figures, limit) = (
            self.fleet.figures(),
            Amount::units(self.limits.last().unwrap().1),
        );
        let left = (limit - figures.used - figures.held).whole_units().min(50) as usize;
        (self.fleet.service, self.fleet.response) = (Span::ZERO, response(401, &[("x-cost", "1")]));
        assert_eq!(
            self.fleet.burst(self.running[0], &user("a"), left),
            left,
            "{figures:?}"
        );
    }
}

#[test]
fn a_fleet_keeps_both_sides_of_its_promise() {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let first = setting("WEIR_FIRST_SEED", 0);
    let failed: Vec<_> = (first..first + setting("WEIR_SEEDS", 100))
        .filter(|&seed| {
            let mut week = Week::new(seed);
            let has_failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                (0..12).for_each(|_| week.step(false));
                week.fleet.sleep(Span::secs(26));
                if !week.setting.is_shadow {
                    week.assert_promise();
                }
                if week.setting.period() >= DAY {
                    week.assert_counts();
                    week.assert_nothing_is_withheld();
                }
            }))
            .is_err();
            if has_failed {
                eprintln!(
                    "seed {seed}: {:?}, {} kills, outages {:?}",
                    week.setting, week.kills, week.outages
                );
            }
            has_failed
        })
        .take(8)
        .collect();
    assert_eq!(failed, [0u64; 0]);
}
