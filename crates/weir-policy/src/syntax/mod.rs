//! A policy as it is written. These doc comments are the descriptions in the JSON Schema.

mod bodies;
mod defer;
mod keyed;
mod kinds;
mod patterns;
mod quantities;
mod replies;
mod request;
mod values;

pub use bodies::*;
pub use defer::*;
pub use kinds::*;
pub use patterns::*;
pub use replies::*;
pub use request::*;
pub use values::*;

use weir_yaml::{Name, Named, OneOrMany, Positive, Spanned, Whole, record};

use crate::{Amount, HeaderStyle, OnFailure, Span};

/// Names of keys, resolved once all keys are known.
pub type KeyNames<const EMPTY: bool = false> = OneOrMany<Spanned<String>, EMPTY>;

record! {
    /// Limits on the requests that pass through a proxy.
    pub struct Policy {
        /// Names the policy's state and stats. Default: the plugin's name.
        optional name: Name,
        /// The limits. Every one that matches a request must admit it.
        required limits: Vec<Limit>,
        /// Who is calling: named values taken from a request. `ip`, `method`, `host`, `path`,
        /// `route` and `peer` are built in.
        optional keys: Named<Name, Key>,
        /// What a request spends, by name.
        optional costs: Named<Name, Cost>,
        /// Requests that no limit applies to.
        optional exempt: OneOrMany<Match, true>,
        /// The rate-limit headers on replies. Default `draft-10`.
        optional headers: HeaderStyle,
        /// What a refusal looks like: `problem`, `openai`, `anthropic`, or your own `body` and
        /// `headers`. Default `problem`.
        optional refusal: Refusal,
        /// Lets pages of other origins read Weir's own replies.
        optional cors: Cors,
        /// How many keys each limit remembers. Default 1000000.
        optional max_keys: Whole<1, 50_000_000>,
        /// How many leading bits of an IPv6 address are one caller in `per: [ip]`. Default 64.
        optional ipv6_prefix: Whole<1, 128>,
        /// Shares the limits between proxies, through a ledger. Needs `name`.
        optional fleet: Fleet,
        /// A path at which a caller can read their own usage, such as `/v1/usage`.
        optional usage_path: UsagePath,
        /// The largest request body that is held, to read a key or a cost from it or to defer it. Default `8MiB`.
        optional max_body: Size,
        /// The most that one worker holds of all request bodies. Default `64MiB`, or twice `max_body`.
        optional body_memory: Size,
        /// How long a held body may take to arrive. Default `30s`.
        optional body_timeout: Period,
        /// The path under which callers poll their jobs. Default `/_weir/jobs`.
        optional jobs_path: JobsPath,
    }

    /// How a proxy reaches the ledger.
    pub struct Fleet {
        /// The Envoy cluster of the ledger.
        required cluster: String,
        /// The longest that a request waits for the ledger. Default `250ms`; at most `2s`.
        optional timeout: Period,
        /// What limits do while the ledger is unreachable. Default `share`.
        optional on_failure: OnFailure,
    }

    /// A value taken from a request. It has exactly one source, or both `json` and `form`.
    pub struct Key {
        /// A request header.
        optional header: HeaderName,
        /// A parameter of the query string.
        optional query: String,
        /// A cookie.
        optional cookie: CookieName,
        /// A `{name}` in the path that the limit matched.
        optional path_param: String,
        /// A claim that Envoy's `jwt_authn` filter has verified.
        optional jwt: String,
        /// An Envoy attribute: a dotted path, or a list of its segments.
        optional attribute: AttributePath,
        /// A member of a JSON body: names joined by dots, such as `user.email`.
        optional json: JsonPath,
        /// A field of a form, URL-encoded or multipart.
        optional form: String,
        /// Whether values that differ only in case are one caller. Default false.
        optional lowercase: bool,
        /// Whether logs and reports hold its values, rather than digests. Default false, except for
        /// a key that only supplies a number or `starts`.
        optional show: bool,
    }

    /// An amount that is reserved on entry and settled from at most one part of the reply.
    pub struct Cost {
        /// Reserved on entry. Default 1; for `llm`, worked out from the request.
        optional estimate: Amount,
        /// Whether the reservation rises to the budget's recent mean cost. Default true.
        optional learn: bool,
        /// A request header that states the cost. It can only raise the reservation.
        optional request_header: HeaderName,
        /// Numbers in a JSON request, whose sum states the cost. It can only raise the reservation.
        optional request_json: OneOrMany<JsonEntry>,
        /// Whether what the request states can also lower the reservation. Default false.
        optional trusted: bool,
        /// A response header or trailer that holds the real cost.
        optional response_header: HeaderName,
        /// Numbers in a JSON or SSE reply, which are summed.
        optional response_json: OneOrMany<JsonEntry>,
        /// Charge the bytes of the reply's body.
        optional response_bytes: bool,
        /// Charge the seconds that the request took.
        optional duration: bool,
        /// Charge a language model's tokens: `true` to count them, or `prices` for money.
        optional llm: Llm,
        /// Charged when the reply holds no cost. Default: the estimate, or the learned cost.
        optional missing: Amount,
    }

    /// A limit. It has exactly one kind, such as `token_bucket`.
    pub struct Limit {
        /// Names the limit in replies, logs and stats. Renaming it forgets its usage.
        required name: Name,
        /// The requests that it applies to: any of these. Default: all.
        optional r#match: OneOrMany<Match>,
        /// The keys that split it into budgets. Default: one budget for all requests.
        optional per: KeyNames<true>,
        /// Requests that it does not apply to.
        optional except: OneOrMany<Match, true>,
        /// Other terms for some requests. The numbers come from the first that matches and sets them,
        /// and so does the cost.
        optional overrides: Vec<Override>,
        /// What a request spends: a number, or a name from `costs`. Default 1.
        optional cost: Price,
        /// Which replies count. The others are refunded.
        optional count: Count,
        /// Count and report, but never refuse or hold. Default false.
        optional shadow: bool,
        /// Hold requests that are over the limit, rather than refuse them at once.
        optional queue: Queue,
        /// Take requests that are over the limit as jobs, and answer them later. Needs a ledger.
        optional defer: Defer,
        /// The status of a refusal. Default 429, or 503 where the limit means that the service is full.
        optional status: Whole<400, 599>,
        /// The rate-limit headers for this limit. Default: the policy's.
        optional headers: HeaderStyle,
        /// What this limit's refusals look like. Default: the policy's.
        optional refusal: Refusal,
        /// The most that is added to a retry time to keep refused callers apart. Default `30s`.
        optional spread: Span,
        /// Where usage is counted. Default: `fleet`, if the policy has one and the kind allows it.
        /// Without a fleet, a window of a day or more must say `proxy`.
        optional scope: Scope,
        /// What it does while the ledger is unreachable. Default: the fleet's.
        optional on_failure: OnFailure,
        /// Tell the upstream the caller's usage, in request headers. Default false.
        optional forward: bool,
        /// Shares of the limit, such as `[0.8, 1]`, at which the ledger calls its webhook. Only for
        /// a `fixed_window` that a fleet shares.
        optional notify: OneOrMany<Positive>,
        ..kinds: Kinds,
    }

    /// Other terms for some of a limit's requests. A block of the limit's own kind and window
    /// replaces the limit's.
    pub struct Override {
        /// The requests that it applies to: any of these.
        required r#match: OneOrMany<Match>,
        /// Replaces the limit's `cost`.
        optional cost: Price,
        /// The limit does not apply to these requests.
        optional unlimited: bool,
        ..kinds: Kinds,
    }

    /// Which replies count, by exactly one of these fields.
    pub struct Count {
        /// Only these count: codes such as 401, or classes such as `2xx`.
        optional status: OneOrMany<Statuses>,
        /// All but these count.
        optional except_status: OneOrMany<Statuses>,
    }

    /// Where requests wait for a limit.
    pub struct Queue {
        /// The longest wait. Default `1s`.
        optional wait: Period,
        /// The most requests that wait for this limit in one proxy. Default 1000.
        optional size: Whole<1, 100_000>,
        /// A key whose values take turns.
        optional fair: String,
        /// Shares for values of the `fair` key. Any other value has 1.
        optional weights: Named<String, Positive>,
        /// Matches, highest priority first. A request that fits none comes last.
        optional priority: OneOrMany<Match, true>,
    }

    /// Conditions on a request. Every field must hold; in a list, any entry will do.
    pub struct Match {
        /// An HTTP method. `GET` also stands for `HEAD`.
        optional method: OneOrMany<Method>,
        /// A whole path, a template such as `/users/{id}`, or a `glob`.
        optional path: OneOrMany<Path>,
        /// Whole segments at the start of the path.
        optional prefix: OneOrMany<Prefix>,
        /// A host name without a port. `*.example.com` stands for its subdomains.
        optional host: OneOrMany<Host>,
        /// The name of an Envoy route.
        optional route: OneOrMany<RouteName>,
        /// The client's address, or a CIDR range.
        optional ip: OneOrMany<Network>,
        /// Keys and the values that they must have. `{ digest: … }` stands for a secret value.
        optional keys: Named<String, OneOrMany<KeyValue>>,
        /// A key that has a value.
        optional present: KeyNames,
        /// A key that is missing or empty.
        optional absent: KeyNames,
    }
}
