//! A checked policy.

use std::ops::RangeInclusive;

use crate::replies::{Cors, RefusalFormat};
use crate::{
    Amount, Defer, Key, KeyId, KeyedTerms, Kind, Llm, Match, PathPattern, Queueing, Span,
    TextPattern,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub name: Option<String>,
    /// The same for two texts that differ only in comments, layout and the order of fields.
    pub hash: String,
    pub exempt: Vec<Match>,
    /// The built-in keys, then the named ones.
    pub keys: Vec<Key>,
    pub costs: Vec<Cost>,
    pub limits: Vec<Limit>,
    pub refusal: RefusalFormat,
    pub cors: Option<Cors>,
    /// How many keys each limit remembers.
    pub max_keys: u32,
    pub fleet: Option<Fleet>,
    /// Where callers read their own usage. Every segment is literal.
    pub usage_path: Option<PathPattern>,
    /// The most bytes of a request's body that are held.
    pub max_body: u32,
    /// The most bytes that one worker holds of all bodies.
    pub body_memory: u32,
    /// How long a held body may take to arrive.
    pub body_timeout: Span,
    /// Where callers poll their jobs, if a limit defers. It has no trailing slash.
    pub jobs_path: String,
}

impl Policy {
    pub const DEFAULT_JOBS_PATH: &str = "/_weir/jobs";
    /// What names a policy that has no `name` and is [given a fleet](crate::parse_in_fleet).
    pub const DEFAULT_NAME: &str = "weir";

    /// For requests from a log or a scenario, which hold a key's digest in place of its value: makes
    /// each digest of these keys match its own digits.
    pub fn match_digests_as_logged(&mut self, is_logged: impl Fn(KeyId) -> bool) {
        let of_limits = self.limits.iter_mut().flat_map(|limit| {
            (limit.matches.iter_mut().chain(&mut limit.except))
                .chain(limit.overrides.iter_mut().flat_map(|it| &mut it.matches))
                .chain(limit.queue.iter_mut().flat_map(|it| &mut it.priority))
        });
        let keys = of_limits
            .chain(&mut self.exempt)
            .flat_map(|it| &mut it.keys);
        for (_, patterns) in keys.filter(|it| is_logged(it.0)) {
            let as_texts = |pattern| match pattern {
                TextPattern::Digest(digest) => [digest, digest.logged()]
                    .map(|it| TextPattern::Exact(it.to_string()))
                    .into(),
                other => vec![other],
            };
            *patterns = patterns.drain(..).flat_map(as_texts).collect();
        }
    }

    /// For a run that counts every request as admitted or refused: no limit refuses one for usage.
    pub fn exempt_usage_path(&mut self) {
        self.exempt.extend(self.usage_match());
        self.usage_path = None;
    }

    pub(crate) fn usage_match(&self) -> Option<Match> {
        Some(Match {
            methods: vec!["GET".into(), "HEAD".into()],
            paths: vec![self.usage_path.clone()?],
            ..Match::default()
        })
    }

    /// The same limits with no ledger, as one proxy that saw all the traffic would enforce them.
    pub fn on_one_proxy(mut self) -> Self {
        self.fleet = None;
        self.limits.iter_mut().for_each(|limit| limit.fleet = None);
        self
    }

    pub fn defers(&self) -> bool {
        self.limits.iter().any(|limit| limit.defer.is_some())
    }

    /// Gives each limit that can have a queue, and has none, one in which only jobs wait. Whichever
    /// limit holds a job back, new requests then come after it.
    pub fn add_job_queues(&mut self) {
        let can_queue =
            |it: &&mut Limit| !it.shadow && it.kind.traits().queueing != Queueing::Never;
        for limit in self.limits.iter_mut().filter(can_queue) {
            limit.queue.get_or_insert(Queue {
                wait: Span::ZERO,
                size: 100_000,
                fair: None,
                weights: Vec::new(),
                priority: Vec::new(),
            });
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fleet {
    pub cluster: String,
    pub timeout: Span,
}

/// What a fleet's limit does while the ledger is unreachable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    Share,
    Open,
    Closed,
}

/// An index into [`Policy::costs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CostId(pub usize);

#[derive(Clone, Debug, PartialEq)]
pub struct Cost {
    pub name: String,
    pub estimate: Amount,
    pub learn: bool,
    /// Lower case.
    pub request_header: Option<String>,
    /// Terms in the request's body, whose sum states the cost as that header does.
    pub request_json: Vec<JsonTerm>,
    pub trusted: bool,
    /// Only a replay sets it: the header in which a request brings what it reserved when it was logged.
    pub logged_reservation: Option<String>,
    /// Where the real cost is read. Without one, the reservation stands.
    pub source: Option<CostSource>,
    pub missing: Option<Amount>,
}

impl Cost {
    /// What an access log calls an `llm` cost's reservation.
    pub fn reservation_name(&self) -> String {
        format!("{}.reserved", self.name)
    }

    /// Whether a request can say what it will cost.
    pub fn is_stated(&self) -> bool {
        self.request_header.is_some() || !self.request_json.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum CostSource {
    /// A header or trailer; lower case.
    ResponseHeader(String),
    /// Terms that are summed.
    ResponseJson(Vec<JsonTerm>),
    ResponseBytes,
    Duration,
    Llm(Llm),
}

/// The greatest number seen at any of the paths, multiplied by `times`.
#[derive(Clone, Debug, PartialEq)]
pub struct JsonTerm {
    /// Each path is its member names, from the top of the document. `*` stands for the elements of
    /// an array, whose numbers are added up.
    pub any: Vec<Vec<String>>,
    pub times: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    /// ASCII letters, digits, `-` and `_`, so it is safe in a header or a stat's name.
    pub name: String,
    /// Any of these; if empty, every request.
    pub matches: Vec<Match>,
    pub except: Vec<Match>,
    pub per: Vec<KeyId>,
    pub kind: Kind,
    /// Set if some of the kind's numbers come from keys.
    pub keyed: Option<KeyedTerms>,
    pub overrides: Vec<Override>,
    pub price: Price,
    pub cost_range: CostRange,
    pub count: Option<Count>,
    /// Set if its kind counts failures.
    pub outcomes: Option<Outcomes>,
    pub shadow: bool,
    /// Always set for a leaky bucket.
    pub queue: Option<Queue>,
    pub defer: Option<Defer>,
    /// The status of a refusal.
    pub status: u16,
    pub headers: HeaderStyle,
    /// In place of the policy's.
    pub refusal: Option<RefusalFormat>,
    pub spread: Span,
    /// Set if the whole fleet shares the limit.
    pub fleet: Option<OnFailure>,
    /// Whether callers are shown it at the policy's `usage_path`.
    pub shows_usage: bool,
    /// Whether the upstream is told the caller's usage.
    pub forward: bool,
    /// Shares of the limit that the ledger announces, in rising order. Only for a fixed window.
    pub notify: Vec<f64>,
}

impl Limit {
    /// The kind that applies under an override or under none, and which of its numbers come from keys.
    pub fn numbers(&self, terms: Option<&Override>) -> (Kind, Option<KeyedTerms>) {
        let own = terms.and_then(|terms| Some((terms.kind?, terms.keyed)));
        own.unwrap_or((self.kind, self.keyed))
    }

    /// Whether it holds callers' own requests, and not only [jobs](Policy::add_job_queues).
    pub fn holds_requests(&self) -> bool {
        (self.queue.as_ref()).is_some_and(|queue| queue.wait > Span::ZERO)
    }
}

/// What a limit's `cost` field says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Price {
    Fixed(Amount),
    Named(CostId),
}

/// What a request may be charged at some price.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CostRange {
    pub least: Amount,
    pub estimate: Amount,
    pub most: Amount,
}

impl CostRange {
    pub(crate) fn of(price: Price, costs: &[Cost]) -> Self {
        let (estimate, may_fall, may_rise) = match price {
            Price::Fixed(amount) => (amount, false, false),
            Price::Named(id) => {
                let cost = &costs[id.0];
                let is_measured = cost.source.is_some();
                let is_stated = cost.is_stated();
                (
                    cost.estimate,
                    is_measured || cost.trusted,
                    is_measured || is_stated,
                )
            }
        };
        Self {
            least: if may_fall { Amount::ZERO } else { estimate },
            estimate,
            most: if may_rise { Amount::MAX } else { estimate },
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    /// Any of these.
    pub matches: Vec<Match>,
    /// Of the limit's own kind and window.
    pub kind: Option<Kind>,
    pub keyed: Option<KeyedTerms>,
    pub price: Option<Price>,
    /// Of its own price, or else the limit's.
    pub cost_range: CostRange,
    pub unlimited: bool,
    /// Whether it picks out whole callers of the limit, rather than some of a caller's requests.
    pub picks_callers: bool,
    /// Whether it has a `kind` or says `unlimited`. With `unlimited: false` alone, the limit's own
    /// numbers apply.
    pub sets_numbers: bool,
    /// Set if it has its own `kind` and is chosen by what is asked for, such as a path, rather than
    /// by who calls. Overrides of a limit that have the same text share one budget; those with
    /// none share the limit's. Ledger records are named after the text, so it never changes.
    pub own_budget: Option<String>,
}

/// Which replies count; the others are refunded.
#[derive(Clone, Debug, PartialEq)]
pub struct Count {
    pub statuses: Vec<RangeInclusive<u16>>,
    /// Whether `statuses` lists the replies that do not count.
    pub except: bool,
}

/// The statuses that are failures, and those that clear the count of them. None is both.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcomes {
    pub failure: Vec<RangeInclusive<u16>>,
    pub success: Vec<RangeInclusive<u16>>,
}

impl Outcomes {
    pub fn is_failure(&self, status: u16) -> bool {
        self.failure.iter().any(|range| range.contains(&status))
    }

    pub fn is_success(&self, status: u16) -> bool {
        self.success.iter().any(|range| range.contains(&status))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    pub wait: Span,
    pub size: u32,
    pub fair: Option<KeyId>,
    /// Values of the `fair` key and their shares, above zero. Any other value has 1.
    pub weights: Vec<(String, f64)>,
    /// Highest first; a request that fits none comes last.
    pub priority: Vec<Match>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HeaderStyle {
    #[default]
    Draft10,
    XRateLimit,
    None,
}
