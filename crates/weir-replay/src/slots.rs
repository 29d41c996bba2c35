//! What policies need from each line, and the fields of a log that may hold it.

use weir_policy::{Cost, CostSource, Key, KeySource, Limit, Policy};
use weir_yaml::quote;

use crate::format::{DIGEST_PREFIX, KEY_PREFIX};
use crate::{Error, Mapping, Result};

const TIME: &[&str] = &[
    "start_time",
    "timestamp",
    "time",
    "time_iso8601",
    "time_local",
    "ts",
    "datetime",
    "date_time",
    "msec",
    "created_at",
    "date",
];
const IP: &[&str] = &[
    "downstream_remote_address",
    "downstream_remote_address_without_port",
    "remote_addr",
    "client_ip",
    "ip",
    "ip_address",
    "remote_ip",
    "source_ip",
    "x_forwarded_for",
    "http_x_forwarded_for",
];
const METHOD: &[&str] = &["method", "request_method", "http_method", "request"];
const PATH: &[&str] = &[
    "path",
    "x_envoy_origin_path",
    "request_uri",
    "uri",
    "url",
    "request",
];
const HOST: &[&str] = &["authority", "host", "http_host"];
const STATUS: &[&str] = &["response_code", "status", "status_code"];
const DURATION: &[&str] = &["duration", "duration_ms", "request_time", "latency_ms"];
const BYTES: &[&str] = &["bytes_sent", "body_bytes_sent", "bytes"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Time,
    Ip,
    Method,
    Path,
    Host,
    Route,
    Peer,
    Status,
    Duration,
    RetryAfter,
    Key(String),
    /// Only whether the path has this query parameter; the limiter reads it from there.
    Parameter {
        key: String,
        name: String,
    },
    Cost(String),
}

/// One value that is kept of every request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub role: Role,
    /// Fields to try, best first; for a mapped slot, the field or the sum that the user named.
    pub fields: Vec<String>,
    pub mapped: bool,
}

impl Slot {
    fn new(role: Role, mapped: Option<&str>, defaults: &[&str]) -> Self {
        let fields = mapped.as_ref().map_or(defaults, std::slice::from_ref);
        Self {
            role,
            fields: fields.iter().map(|&name| name.to_owned()).collect(),
            mapped: mapped.is_some(),
        }
    }

    pub fn name(&self) -> &str {
        match &self.role {
            Role::Time => "time",
            Role::Ip => "ip",
            Role::Method => "method",
            Role::Path => "path",
            Role::Host => "host",
            Role::Route => "route",
            Role::Peer => "peer",
            Role::Status => "status",
            Role::Duration => "duration",
            Role::RetryAfter => "retry-after",
            Role::Key(name) | Role::Parameter { key: name, .. } | Role::Cost(name) => name,
        }
    }

    /// Says that the log lacks this, and what to do.
    pub fn lack(&self) -> String {
        let name = self.name();
        let flag = match self.role {
            Role::Time | Role::Status | Role::Duration => format!("--{name} FIELD"),
            Role::Cost(_) => format!("--cost {name}=FIELD"),
            Role::RetryAfter => return "the log has no `retry_after` field".to_owned(),
            _ => format!("--key {name}=FIELD"),
        };
        format!("the log has no `{name}`; if a field holds it, pass {flag}")
    }
}

impl Mapping {
    /// The time, then all else that the policies read.
    pub(crate) fn slots(&self, policies: &[&Policy]) -> Vec<Slot> {
        let mut slots = vec![Slot::new(Role::Time, self.time.as_deref(), TIME)];
        for policy in policies {
            let of_keys = policy
                .keys_used()
                .into_iter()
                .flat_map(|id| self.key_slots(&policy.keys[id.0]));
            let of_limits = policy
                .limits
                .iter()
                .flat_map(|limit| self.reply_slots(policy, limit));
            let logged = policy
                .keys_to_log()
                .into_iter()
                .filter_map(|id| self.logged_slots(&policy.keys[id.0]));
            for slot in of_keys.chain(logged.flatten()).chain(of_limits) {
                if !slots.contains(&slot) {
                    slots.push(slot);
                }
            }
        }
        // A reply that settles or refunds does so when it ends, if the log says when that was.
        let ends_matter = slots
            .iter()
            .any(|slot| matches!(slot.role, Role::Cost(_) | Role::Status));
        if ends_matter && !slots.contains(&self.duration_slot()) {
            slots.push(self.duration_slot());
        }
        slots
    }

    /// A mapping that no policy uses is most likely a mistake, so it is an error.
    pub(crate) fn check(&self, policies: &[&Policy]) -> Result<()> {
        let keys = || {
            policies
                .iter()
                .flat_map(|policy| &policy.keys)
                .map(|key| key.name.as_str())
        };
        for flag in &self.keys {
            match flag.split_once('=') {
                None => return Err(Error(format!("write --key KEY=FIELD, not {}", quote(flag)))),
                Some((name, _)) if keys().any(|key| key == name) => {}
                Some((name, _)) => {
                    return Err(Error(format!(
                        "--key: the policy has no key {}",
                        quote(name)
                    )));
                }
            }
        }
        let costs = || {
            let of = |policy: &&'_ Policy| -> Vec<String> {
                let ids = policy.limits.iter().flat_map(Limit::named_costs);
                ids.map(|id| policy.costs[id.0].name.clone()).collect()
            };
            policies.iter().flat_map(of)
        };
        for flag in &self.costs {
            let name = flag.split_once('=').map(|(name, _)| name);
            if !costs().any(|cost| name.is_none_or(|name| name == cost)) {
                return Err(Error(format!(
                    "--cost: no limit charges {}; declare it under `costs`, and name it in the limit's `cost`",
                    name.map_or("a named cost".to_owned(), quote)
                )));
            }
        }
        Ok(())
    }

    /// Where the key's value is, and for a key in the query, what shows that any path has it.
    pub(crate) fn key_slots(&self, key: &Key) -> Vec<Slot> {
        let slot = self.key_slot(key);
        match (&key.source, &slot.role) {
            (KeySource::Query(name), Role::Path) => {
                let role = Role::Parameter {
                    key: key.name.clone(),
                    name: name.clone(),
                };
                vec![
                    Slot {
                        role,
                        ..slot.clone()
                    },
                    slot,
                ]
            }
            _ => vec![slot],
        }
    }

    /// Where Weir's own log states the key: as a value, and as a digest. A flag overrides both.
    pub(crate) fn logged_slots(&self, key: &Key) -> Option<[Slot; 2]> {
        let slot = |prefix| {
            Slot::new(
                Role::Key(key.name.clone()),
                None,
                &[&format!("{prefix}{}", key.name)],
            )
        };
        named(&self.keys, &key.name)
            .is_none()
            .then(|| [KEY_PREFIX, DIGEST_PREFIX].map(slot))
    }

    pub(crate) fn key_slot(&self, key: &Key) -> Slot {
        let mapped = named(&self.keys, &key.name);
        let own = |also: &[&str]| {
            Slot::new(
                Role::Key(key.name.clone()),
                mapped,
                &[also, &[&key.name]].concat(),
            )
        };
        match &key.source {
            KeySource::Ip => Slot::new(Role::Ip, mapped, IP),
            KeySource::Method => Slot::new(Role::Method, mapped, METHOD),
            KeySource::Path => Slot::new(Role::Path, mapped, PATH),
            KeySource::Host => Slot::new(Role::Host, mapped, HOST),
            KeySource::Route => Slot::new(Role::Route, mapped, &["route_name", "route"]),
            KeySource::Peer => Slot::new(Role::Peer, mapped, &["downstream_peer_uri_san", "peer"]),
            KeySource::Query(_) | KeySource::PathParam(_) if mapped.is_none() => {
                Slot::new(Role::Path, named(&self.keys, "path"), PATH)
            }
            KeySource::Query(_) | KeySource::PathParam(_) => own(&[]),
            KeySource::Header(name) => {
                own(&[name, &format!("http_{name}"), &format!("headers.{name}")])
            }
            KeySource::Cookie(name) => own(&[&format!("cookie_{name}")]),
            KeySource::Jwt(claim) => own(&[claim, &format!("jwt_{claim}")]),
            KeySource::Attribute(path) => own(&[&path.join(".")]),
        }
    }

    /// `None` if the cost needs no field of its own.
    pub(crate) fn cost_slot(&self, cost: &Cost) -> Option<Slot> {
        let for_all = || {
            self.costs
                .iter()
                .map(String::as_str)
                .rfind(|flag| !flag.contains('='))
        };
        let mapped = named(&self.costs, &cost.name).or_else(for_all);
        let slot = |also: &[&str]| {
            Some(Slot::new(
                Role::Cost(cost.name.clone()),
                mapped,
                &[also, &[&cost.name]].concat(),
            ))
        };
        match (&cost.source, &cost.request_header) {
            (Some(CostSource::ResponseHeader(name)), _) | (None, Some(name)) => slot(&[name]),
            (Some(CostSource::ResponseBytes), _) => slot(BYTES),
            (Some(CostSource::ResponseJson(_)), _) => slot(&[]),
            (Some(CostSource::Duration) | None, _) => mapped.and_then(|_| slot(&[])),
        }
    }

    /// What a limit needs to know of how a request went.
    pub(crate) fn reply_slots(&self, policy: &Policy, limit: &Limit) -> Vec<Slot> {
        let traits = limit.kind.traits();
        let mut timed = traits.holds_permits || traits.reads_latency;
        let mut slots = Vec::new();
        for cost in limit.named_costs().map(|id| &policy.costs[id.0]) {
            match self.cost_slot(cost) {
                Some(slot) if !slots.contains(&slot) => slots.push(slot),
                Some(_) => {}
                None => timed |= cost.source == Some(CostSource::Duration),
            }
        }
        if timed {
            slots.push(self.duration_slot());
        }
        if traits.follows_upstream || limit.count.is_some() {
            slots.push(Slot::new(Role::Status, self.status.as_deref(), STATUS));
        }
        if traits.reads_retry_after {
            slots.push(Slot::new(
                Role::RetryAfter,
                None,
                &["retry_after", "upstream_http_retry_after"],
            ));
        }
        slots
    }

    pub(crate) fn duration_slot(&self) -> Slot {
        Slot::new(Role::Duration, self.duration.as_deref(), DURATION)
    }
}

fn named<'a>(flags: &'a [String], name: &str) -> Option<&'a str> {
    flags
        .iter()
        .rev()
        .find_map(|flag| flag.strip_prefix(name)?.strip_prefix('='))
}
