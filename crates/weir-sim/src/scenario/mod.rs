//! A checked scenario: who calls, through what, and what goes wrong when.

mod check;
mod check_callers;
mod check_retry;
mod fields;
mod sides;
mod syntax;
mod values;

use std::fmt;

use ipnet::IpNet;
use weir_policy::{Diagnostic, Policy, Rate, Span};
use weir_yaml::{nearest, quote};

use crate::distribution::Distribution;
use crate::retry::{CLIENTS, Retry};
use crate::template::{Placeholders, Template};
pub use sides::{Side, has_mixed_retries, read_retries, write_retries};

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    pub seed: u64,
    pub duration: Span,
    /// The finest step of the time series.
    pub step: Span,
    pub peak_over: Option<Span>,
    pub groups: Vec<Group>,
    /// The retry behaviours that the scenario names.
    pub retries: Vec<(String, Retry)>,
    /// For sides A and B, the behaviour that replaces every group's.
    pub side_retries: [Option<Retry>; 2],
    pub proxies: Proxies,
    pub ledger: Link,
    pub upstream: Upstream,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub count: u32,
    /// The exponent of a power law over the callers.
    pub skew: Option<f64>,
    pub arrivals: Arrivals,
    pub start: Span,
    pub stop: Span,
    pub addresses: IpNet,
    pub request: RequestForm,
    pub response: ResponseForm,
    pub cost: Distribution,
    pub timeout: Option<Span>,
    pub retry: Retry,
    /// The shares of the first proxies; the others divide the rest.
    pub balance: Vec<f64>,
}

impl Group {
    pub(crate) fn retry_for_its_method(&self) -> Retry {
        let mut method = String::new();
        let (_, template) = &self.request.headers[0];
        template.fill(Placeholders::default(), &mut method);
        match self.retry.resends(method.as_bytes()) {
            true => self.retry,
            false => Retry {
                attempts: 1,
                ..self.retry
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Arrivals {
    Steady(Rate),
    Poisson(Rate),
    Ramp {
        from: Rate,
        to: Rate,
        poisson: bool,
    },
    Burst {
        size: u32,
        over: Span,
        every: Option<Span>,
    },
    Sessions(Sessions),
    ClosedLoop {
        think: Distribution,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sessions {
    pub rate: Rate,
    pub poisson: bool,
    /// The mean number of requests in one. At least 1.
    pub size: f64,
    pub over: Span,
    pub bursts: u32,
    /// At most `over`.
    pub each_over: Span,
    pub scattered: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RequestForm {
    /// With `:method`, `:authority` and `:path` first.
    pub headers: Vec<(String, Template)>,
    pub route: Option<Template>,
    pub peer: Option<Template>,
    pub body: Option<Template>,
    pub claims: Vec<(String, Template)>,
    pub attributes: Vec<(String, Template)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResponseForm {
    pub status: u16,
    pub headers: Vec<(String, Template)>,
    pub body: Option<Template>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Proxies {
    pub count: u32,
    pub workers: u32,
    /// How long a proxy waits for the upstream.
    pub timeout: Option<Span>,
    pub clock_skew: Span,
}

/// The network between the proxies and the ledger.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub delay: Distribution,
    pub loss: f64,
    pub repeat: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Upstream {
    pub service: Distribution,
    pub per_cost: Span,
    pub cache_service: Distribution,
    pub queue: Option<u32>,
    /// Whether it drops work when the caller leaves.
    pub cancels: bool,
    pub limit: Option<UpstreamLimit>,
    pub health: Health,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UpstreamLimit {
    pub policy: Policy,
    pub retry_after: bool,
}

/// The part of an upstream that a fault can change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Health {
    pub pool: Option<u32>,
    pub slowdown: f64,
    pub failure_ratio: f64,
    pub hit_ratio: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub at: Span,
    pub until: Span,
    pub label: String,
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Pool(u32),
    Slowdown(f64),
    FailureRatio(f64),
    HitRatio(f64),
    /// A proxy, counted from 0, is down. It comes back with no state.
    Crash(u32),
    /// A proxy cannot reach the ledger.
    CutOff(u32),
    LedgerDelay(Distribution),
    LedgerLoss(f64),
    LedgerRepeat(f64),
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = |ratio: &f64| (ratio * 1e4).round() / 100.0;
        match self {
            Self::Pool(pool) => write!(f, "pool of {pool}"),
            Self::Slowdown(factor) => write!(f, "service time × {factor}"),
            Self::FailureRatio(ratio) => write!(f, "{}% fail", percent(ratio)),
            Self::HitRatio(ratio) => write!(f, "{}% cache hits", percent(ratio)),
            Self::Crash(proxy) => write!(f, "proxy {} down", proxy + 1),
            Self::CutOff(proxy) => write!(f, "proxy {} cut off", proxy + 1),
            Self::LedgerDelay(_) => f.write_str("ledger delayed"),
            Self::LedgerLoss(1.0) => f.write_str("ledger down"),
            Self::LedgerLoss(ratio) => write!(f, "{}% of ledger messages lost", percent(ratio)),
            Self::LedgerRepeat(ratio) => {
                write!(f, "{}% of ledger messages repeated", percent(ratio))
            }
        }
    }
}

impl Scenario {
    /// Reads a scenario from YAML or JSON, or gives every error in it.
    pub fn parse(text: &str) -> Result<Self, Vec<Diagnostic>> {
        weir_yaml::read(text, "scenario", check::scenario)
    }

    /// The scenario's own retry behaviours, then the built-in ones.
    pub fn retry_names(&self) -> Vec<String> {
        known_retries(&self.retries)
            .map(|(name, _)| name.to_owned())
            .collect()
    }

    /// The same demand, with every group retrying in the named way.
    pub fn with_retry(&self, name: &str) -> Result<Self, UnknownRetry> {
        let (_, retry) = known_retries(&self.retries)
            .find(|(known, _)| *known == name)
            .ok_or_else(|| UnknownRetry {
                name: name.to_owned(),
                known: self.retry_names(),
            })?;
        Ok(self.clone().retrying(retry))
    }

    /// The scenario as it meets one side of a comparison.
    pub fn on_side(self, side: Side) -> Self {
        match self.side_retries[side as usize] {
            Some(retry) => self.retrying(retry),
            None => self,
        }
    }

    fn retrying(mut self, retry: Retry) -> Self {
        self.groups.iter_mut().for_each(|group| group.retry = retry);
        self
    }
}

fn known_retries(own: &[(String, Retry)]) -> impl Iterator<Item = (&str, Retry)> + Clone {
    own.iter()
        .map(|(name, retry)| (name.as_str(), *retry))
        .chain(CLIENTS.iter().map(|client| (client.name, client.retry)))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownRetry {
    name: String,
    known: Vec<String>,
}

impl fmt::Display for UnknownRetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown retry behaviour {}; ", quote(&self.name))?;
        match nearest(&self.name, self.known.iter().map(String::as_str)) {
            Some(meant) => write!(f, "did you mean `{meant}`?"),
            None => write!(f, "expected one of {}", self.known.join(", ")),
        }
    }
}

impl std::error::Error for UnknownRetry {}

/// The JSON Schema of a scenario.
#[cfg(feature = "schema")]
pub fn schema() -> serde_json::Value {
    weir_yaml::schema::<syntax::Scenario>("Weir scenario")
}
