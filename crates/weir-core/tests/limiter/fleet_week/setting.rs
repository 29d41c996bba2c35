//! The limit that a seed puts to the test.

use fastrand::Rng;
use weir_policy::{Amount, Span};

use crate::fleet_rig::{Served, shared};

pub const DAY: Span = Span::secs(86_400);
pub const ESTIMATE: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Fixed(Span),
    Sliding(Span),
    /// With the time that its burst takes to refill.
    Bucket(Span),
    /// Its limit is a rate for each second.
    Leaky,
    Concurrency,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pricing {
    EachRequest,
    OnlyFailures,
    FromReply,
}

#[derive(Debug)]
pub struct Setting {
    pub kind: Kind,
    pub pricing: Pricing,
    pub on_failure: &'static str,
    pub is_shadow: bool,
    pub has_queue: bool,
    /// The limit is this or twice it.
    pub lower_limit: u64,
    /// The run starts this long before midnight.
    pub to_midnight: Span,
}

impl Setting {
    pub fn new(random: &mut Rng) -> Self {
        let short = Span::secs(random.u64(1..20));
        let kinds = [
            Kind::Fixed(DAY),
            Kind::Fixed(DAY),
            Kind::Sliding(DAY * 900),
            Kind::Bucket(DAY * 900),
            Kind::Fixed(short),
            Kind::Sliding(short),
            Kind::Bucket(short),
            Kind::Leaky,
            Kind::Concurrency,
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
            has_queue: false,
            lower_limit: random.choice([5, 40, 150, 2000]).unwrap(),
            to_midnight: Span::millis(random.u64(7000..120_000)),
        };
        if matches!(setting.kind, Kind::Leaky | Kind::Concurrency) {
            setting.pricing = Pricing::EachRequest;
            setting.lower_limit = random.choice([1, 5, 20]).unwrap();
        }
        setting.lower_limit *= setting.unit();
        setting.is_shadow = setting.pricing == Pricing::EachRequest && random.u8(..4) == 0;
        setting.has_queue = !setting.is_shadow && random.u8(..3) == 0;
        setting
    }

    pub fn period(&self) -> Span {
        match self.kind {
            Kind::Fixed(period) | Kind::Sliding(period) | Kind::Bucket(period) => period,
            Kind::Leaky => Span::SECOND,
            Kind::Concurrency => Span::ZERO,
        }
    }

    pub fn unit(&self) -> u64 {
        if self.pricing == Pricing::FromReply {
            ESTIMATE
        } else {
            1
        }
    }

    pub fn policy(&self, limit: u64) -> String {
        let seconds = self.period().ceil_secs();
        let kind = match self.kind {
            Kind::Fixed(_) => format!("fixed_window: {{ limit: {limit}, window: {seconds}s }}"),
            Kind::Sliding(_) => format!("sliding_window: {{ limit: {limit}, window: {seconds}s }}"),
            Kind::Bucket(_) => format!(
                "token_bucket: {{ rate: {}/{seconds}s, burst: {limit} }}",
                self.lower_limit
            ),
            Kind::Leaky => format!("leaky_bucket: {{ rate: {limit}/s }}"),
            Kind::Concurrency => format!("concurrency: {{ limit: {limit} }}"),
        };
        let queue = if self.has_queue {
            "queue: { wait: 500ms },"
        } else {
            ""
        };
        let pricing = match self.pricing {
            Pricing::EachRequest => "",
            Pricing::OnlyFailures => "count: { status: [401] },",
            Pricing::FromReply => "cost: c,",
        };
        shared(&format!(
            "per: [user], on_failure: {}, shadow: {}, {queue} {pricing} {kind}",
            self.on_failure, self.is_shadow
        ))
    }

    /// A request that was never answered costs what it reserved.
    pub fn cost(&self, served: &Served) -> Amount {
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
