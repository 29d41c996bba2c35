//! A scenario as it is written. These doc comments are the descriptions in the JSON Schema.

use weir_policy::{Amount, Rate, Span};
use weir_yaml::{
    Errors, FromYaml, Name, Named, Node, OneOrMany, Positive, Ratio, Shape, Spanned, Value, Whole,
    record,
};

use super::values::{Client, Network, Varying};
use crate::retry::{Cause, Obey};

type Count = Whole<1, 1_000_000_000>;
type Size = Whole<0, 1_000_000_000>;
pub type ProxyNumbers = OneOrMany<Spanned<Whole<1, 1000>>>;
type Texts = Named<String, String>;

record! {
    /// Callers, proxies and an upstream to rehearse a policy against.
    pub struct Scenario {
        /// How much time to simulate.
        required duration: Span,
        /// Groups of callers who behave alike.
        required callers: Vec<Group>,
        /// The service behind the proxies. Default: it answers everything in `10ms`.
        optional upstream: Upstream,
        /// The proxies that enforce the policy. Default: one, with one worker.
        optional proxies: Proxies,
        /// The network between the proxies and the ledger, for a policy with a `fleet`.
        optional ledger: Link,
        /// What goes wrong, and when. Where faults overlap, the later one in the list wins.
        optional faults: Vec<Fault>,
        /// Retry behaviours, by name.
        optional retries: Named<Name, Retry>,
        /// What differs on side A of a comparison. `weir simulate` runs this side by default.
        optional side_a: Side,
        /// What differs on side B of a comparison, which `weir simulate --side b` runs.
        optional side_b: Side,
        /// The same seed gives the same run. Default 1.
        optional seed: Whole<0, { u32::MAX }>,
        /// The finest step of the charts. Raise it to smooth sparse traffic.
        optional step: Span,
        /// Also report the most attempts admitted in any span of this length.
        optional peak_over: Span,
    }

    /// What sets one side of a comparison apart, beside its policy.
    pub struct Side {
        /// How every group retries on this side, in place of its own `retry`.
        optional retry: RetryChoice,
    }

    /// Callers who behave alike, such as one tenant's.
    pub struct Group {
        /// Names the group in results. Its arrivals depend only on this name and the seed.
        required name: Name,
        /// When the group makes requests. Rates are for the whole group.
        required arrivals: Arrivals,
        /// How many distinct callers it has. Default 1.
        optional count: Count,
        /// Makes caller `n` send in proportion to `1 / n^skew`. Default: all alike.
        optional skew: Positive,
        /// When it starts. Default `0s`.
        optional start: Span,
        /// When it stops making new requests. Default: at the end.
        optional stop: Span,
        /// What the proxy sees. In any value, `$caller`, `$request` and `$cost` stand for numbers.
        optional request: Request,
        /// The upstream's good reply. In any value, `$cost` stands for what the request cost.
        optional response: Response,
        /// What a request really costs. Default 1.
        optional cost: Varying<Amount>,
        /// How long a caller waits for each attempt. Default: for ever.
        optional timeout: Span,
        /// A real client, a name from `retries`, or a block. Default `none`.
        optional retry: RetryChoice,
        /// The share of attempts that goes to each of the first proxies. The others divide the rest.
        optional balance: OneOrMany<Ratio>,
    }

    /// When requests are made. It has exactly one field.
    pub struct Arrivals {
        /// Evenly spaced, at this rate.
        optional steady: Rate,
        /// At random, at this mean rate.
        optional poisson: Rate,
        /// At a rate that changes in a straight line from `start` to `stop`.
        optional ramp: Ramp,
        /// A crowd, once or at intervals.
        optional burst: Burst,
        /// Callers who arrive, send a few bursts, and leave.
        optional sessions: Sessions,
        /// Each caller makes one request at a time.
        optional closed_loop: ClosedLoop,
    }

    /// A rate that changes in a straight line.
    pub struct Ramp {
        /// The rate at `start`.
        required from: Rate,
        /// The rate at `stop`.
        required to: Rate,
        /// Whether arrivals are at random rather than evenly spaced. Default false.
        optional poisson: bool,
    }

    /// A crowd of requests.
    pub struct Burst {
        /// How many requests.
        required size: Count,
        /// The time that they are spread over. Default `0s`.
        optional over: Span,
        /// How often it comes. Default: once.
        optional every: Span,
    }

    /// Callers who arrive, send a few bursts of requests, and leave.
    pub struct Sessions {
        /// How often a session starts. The group's callers take turns.
        required rate: Rate,
        /// Whether sessions start at random rather than evenly. Default false.
        optional poisson: bool,
        /// The mean number of requests in a session, from 1.
        required size: Amount,
        /// How long a session lasts. Default `0s`.
        optional over: Span,
        /// How many bursts its requests come in. Default 1.
        optional bursts: Count,
        /// How long each burst lasts. Default: its share of `over`.
        optional each_over: Span,
        /// The share of its requests that come at random times, outside the bursts. Default 0.
        optional scattered: Ratio,
    }

    /// Callers who wait for one request to end before they make the next.
    pub struct ClosedLoop {
        /// The pause before each request. Default `0s`.
        optional think: Varying<Span>,
    }

    /// A request, as the proxy sees it.
    pub struct Request {
        /// Default `GET`.
        optional method: String,
        /// With its query. Default `/`.
        optional path: String,
        /// Default `example.com`.
        optional host: String,
        /// An address, or a block whose addresses the callers take in turn. Default: one each.
        optional ip: Network,
        /// Request headers.
        optional headers: Texts,
        /// Claims of a verified token.
        optional claims: Texts,
        /// The name of Envoy's route.
        optional route: String,
        /// The identity in a client certificate.
        optional peer: String,
        /// Envoy attributes, each named as a policy names it.
        optional attributes: Texts,
        /// JSON, or a URL-encoded form.
        optional body: String,
    }

    /// A reply from the upstream that the caller does not retry.
    pub struct Response {
        /// Default 200.
        optional status: Whole<200, 499>,
        /// Response headers.
        optional headers: Texts,
        /// The body. Its type is JSON unless a header says otherwise.
        optional body: String,
    }

    /// What a caller does when an attempt goes wrong.
    pub struct Retry {
        /// A real client to start from. Other fields change it.
        optional client: Client,
        /// The most tries, the first included. Default 3.
        optional attempts: Whole<1, 1000>,
        /// What is retried. Default: everything.
        optional when: OneOrMany<Cause>,
        /// Whether POST and PATCH are retried too. Default true, but false for `urllib3` and `undici`.
        optional any_method: bool,
        /// The wait before the first retry. Default `0s`.
        optional backoff: Span,
        /// How much each later wait grows. Default 2.
        optional multiplier: Positive,
        /// The longest back-off. Default `1h`.
        optional max_backoff: Span,
        /// The largest share of a back-off that chance takes away; 1 is full jitter. Default 0.
        optional jitter: Ratio,
        /// Which stated time replaces the back-off. Default `nothing`.
        optional obey: Obey,
        /// How many retries follow each failure, a retry's too. Default 1.
        optional fan_out: Whole<1, 100>,
        /// Holds the group's retries to this share of its requests.
        optional budget: Ratio,
        /// Sends about this many attempts for each one accepted lately, and drops the rest. 2 is usual.
        optional throttle: Positive,
        /// No retry is sent later than this after the first try.
        optional give_up_after: Span,
    }

    /// The proxies. Each attempt goes to a proxy and a worker at random.
    pub struct Proxies {
        /// Default 1.
        optional count: Whole<1, 1000>,
        /// In each proxy. Default 1.
        optional workers: Whole<1, 64>,
        /// How long a proxy waits for the upstream before it answers 504. Default: for ever.
        optional timeout: Span,
        /// Each proxy's wall clock is wrong by up to this, either way. Default `0s`.
        optional clock_skew: Span,
    }

    /// The network between the proxies and the ledger. Each field applies in each direction.
    pub struct Link {
        /// How long a message takes. Default `0.5ms`.
        optional delay: Varying<Span>,
        /// The share of messages that are lost. Default 0.
        optional loss: Ratio,
        /// The share of messages that arrive again, up to 4 seconds later. Default 0.
        optional repeat: Ratio,
    }

    /// The service behind the proxies.
    pub struct Upstream {
        /// How long a request takes. Default `10ms`.
        optional service: Varying<Span>,
        /// Time added for each unit of a request's cost. Default `0s`.
        optional per_cost: Span,
        /// How many requests it works on at once. Default: any number.
        optional pool: Count,
        /// How many may wait for the pool; the rest get 503. Default: any number.
        optional queue: Size,
        /// Whether it drops a request whose caller has left. Default false.
        optional cancels: bool,
        /// The share of requests that end in 500. Default 0.
        optional failure_ratio: Ratio,
        /// A cache in front of the pool.
        optional cache: Cache,
        /// A limit of its own, past which it answers 429.
        optional limit: UpstreamLimit,
    }

    /// A cache. A hit costs nothing and needs no place in the pool.
    pub struct Cache {
        /// The share of requests that hit.
        required hit_ratio: Ratio,
        /// How long a hit takes. Default `1ms`.
        optional service: Varying<Span>,
    }

    /// The upstream's own limit.
    pub struct UpstreamLimit {
        /// A fixed window: `500/5s` admits 500 in each window of five seconds.
        required rate: Rate,
        /// Makes it a token bucket of this size.
        optional burst: Count,
        /// Whether its 429 has `Retry-After`. Default true.
        optional retry_after: bool,
    }

    /// Something that goes wrong for a time.
    pub struct Fault {
        /// When it starts.
        required at: Span,
        /// When it ends. Default: never.
        optional until: Span,
        /// Its name on charts. Default: what it does.
        optional label: String,
        /// The upstream's pool has this size.
        optional pool: Size,
        /// Service takes this many times as long.
        optional slowdown: Positive,
        /// This share of requests ends in 500.
        optional failure_ratio: Ratio,
        /// This share of requests hits the cache.
        optional hit_ratio: Ratio,
        /// These proxies, counted from 1, are down. They come back with no state.
        optional crash: ProxyNumbers,
        /// These proxies, counted from 1, cannot reach the ledger.
        optional cut_off: ProxyNumbers,
        /// The network to the ledger is like this; `loss: 1` is an outage.
        optional ledger: Link,
    }
}

pub enum RetryChoice {
    Named(String),
    Block(Box<Retry>),
}

impl FromYaml for RetryChoice {
    fn read(node: &Node, errors: &mut Errors) -> Option<Self> {
        match node.value {
            Value::Map(_) => Retry::read(node, errors).map(Box::new).map(Self::Block),
            _ => String::read(node, errors).map(Self::Named),
        }
    }

    fn shape() -> Shape {
        Shape::AnyOf(vec![Client::shape(), Retry::shape()])
    }
}
