//! What policies need from each line, and the fields of a log that may hold it.

use weir_policy::{Cost, CostSource, Key, KeyId, KeySource, Limit, Policy};
use weir_yaml::quote;

use crate::format::{DIGEST_PREFIX, KEY_PREFIX};
use crate::producers::{Meaning, Producer, UNKNOWN};
use crate::{Error, Mapping, Result};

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
    /// The field or the sum that the user named.
    pub mapped: Option<String>,
    /// What it is to a producer, and for a header, its name.
    meaning: Option<(Meaning, String)>,
    /// Other fields to try, best first.
    names: Vec<String>,
    /// No limit needs it, so a value that cannot be read is no fault.
    pub is_optional: bool,
}

impl Slot {
    fn named(role: Role, mapped: Option<&str>, names: &[&str]) -> Self {
        Self {
            role,
            mapped: mapped.map(str::to_owned),
            meaning: None,
            names: names.iter().map(|&name| name.to_owned()).collect(),
            is_optional: false,
        }
    }

    fn new(role: Role, mapped: Option<&str>, meaning: Meaning) -> Self {
        Self::named(role, mapped, &[]).meaning(meaning, "")
    }

    fn meaning(mut self, meaning: Meaning, header: &str) -> Self {
        self.meaning = Some((meaning, header.to_owned()));
        self
    }

    /// The size of a reply, for a policy that has no such cost.
    pub fn bytes() -> Self {
        Self::new(Role::Cost("bytes".to_owned()), None, Meaning::Bytes)
    }

    /// What Weir's own log says that a request to a model reserved.
    pub fn reservation(cost: &Cost) -> Option<Self> {
        let name = cost.reservation_name();
        matches!(cost.source, Some(CostSource::Llm(_)))
            .then(|| Self::named(Role::Cost(name.clone()), None, &[&name]).optional())
    }

    /// What a flag names is never optional.
    pub fn optional(mut self) -> Self {
        self.is_optional = self.mapped.is_none();
        self
    }

    /// Whether both hold the same value.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.role, &self.mapped, &self.meaning, &self.names)
            == (&other.role, &other.mapped, &other.meaning, &other.names)
    }

    pub fn is_sum(&self) -> bool {
        matches!(self.role, Role::Cost(_)) && self.mapped.is_some()
    }

    /// The fields that may hold it when no flag names one, best first.
    pub fn field_names(&self, producer: &Producer) -> impl Iterator<Item = String> {
        let by_meaning = self.meaning.iter().flat_map(move |(meaning, header)| {
            let names = producer.fields(*meaning).chain(UNKNOWN.fields(*meaning));
            names.map(|name| name.replace("{}", header))
        });
        by_meaning.chain(self.names.iter().cloned())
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

/// Adds a slot unless it is there. It is optional only if all who want it can do without.
pub fn add(slots: &mut Vec<Slot>, slot: Slot) {
    match slots.iter_mut().find(|kept| kept.is_like(&slot)) {
        Some(kept) => kept.is_optional &= slot.is_optional,
        None => slots.push(slot),
    }
}

fn tells_who_calls(key: &Key) -> bool {
    !matches!(
        key.source,
        KeySource::Method | KeySource::Path | KeySource::Host | KeySource::Route
    )
}

/// Whether several callers may share one of the limit's budgets, as under a limit without `per`.
pub fn is_shared(policy: &Policy, limit: &Limit) -> bool {
    !limit
        .per
        .iter()
        .any(|id| tells_who_calls(&policy.keys[id.0]))
}

impl Mapping {
    /// The time, then all else that the policies read.
    pub(crate) fn slots(&self, policies: &[&Policy]) -> Vec<Slot> {
        let mut slots = vec![Slot::named(Role::Time, self.time.as_deref(), &[])];
        for policy in policies {
            let key = |id: KeyId| &policy.keys[id.0];
            let of_keys = policy
                .keys_used()
                .into_iter()
                .flat_map(|id| self.key_slots(key(id)));
            let of_limits = policy
                .limits
                .iter()
                .flat_map(|limit| self.reply_slots(policy, limit));
            let logged = policy
                .keys_to_log()
                .into_iter()
                .filter_map(|id| self.logged_slots(key(id)));
            let charged = policy.limits.iter().flat_map(Limit::named_costs);
            let reserved = charged.filter_map(|id| Slot::reservation(&policy.costs[id.0]));
            let has_shared = policy.limits.iter().any(|limit| is_shared(policy, limit));
            let naming = self.naming_keys(policy).into_iter().filter(|_| has_shared);
            let naming = naming.map(|id| self.key_slot(key(id)).optional());
            for slot in of_keys
                .chain(logged.flatten())
                .chain(of_limits)
                .chain(reserved)
                .chain(naming)
            {
                add(&mut slots, slot);
            }
        }
        // A reply that settles or refunds does so when it ends, if the log says when that was.
        if slots
            .iter()
            .any(|slot| matches!(slot.role, Role::Cost(_) | Role::Status))
        {
            add(&mut slots, self.duration_slot());
        }
        slots
    }

    /// The keys that could name those whom a shared budget refuses, best first.
    pub(crate) fn naming_keys(&self, policy: &Policy) -> Vec<KeyId> {
        let key = |id: &KeyId| &policy.keys[id.0];
        let is_mapped = |id: &KeyId| named(&self.keys, &key(id).name).is_some();
        let is_in_path = |id: &KeyId| {
            matches!(
                key(id).source,
                KeySource::Query(_) | KeySource::PathParam(_)
            )
        };
        let ids = (0..policy.keys.len())
            .map(KeyId)
            .filter(|id| tells_who_calls(key(id)));
        let (mapped, others): (Vec<_>, Vec<_>) = ids.partition(is_mapped);
        mapped
            .into_iter()
            .chain(others.into_iter().filter(|id| !is_in_path(id)))
            .collect()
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
            Slot::named(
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
            Slot::named(
                Role::Key(key.name.clone()),
                mapped,
                &[also, &[&key.name]].concat(),
            )
        };
        match &key.source {
            KeySource::Ip => Slot::new(Role::Ip, mapped, Meaning::Ip),
            KeySource::Method => Slot::new(Role::Method, mapped, Meaning::Method),
            KeySource::Path => Slot::new(Role::Path, mapped, Meaning::Path),
            KeySource::Host => Slot::new(Role::Host, mapped, Meaning::Host),
            KeySource::Route => Slot::new(Role::Route, mapped, Meaning::Route),
            KeySource::Peer => Slot::new(Role::Peer, mapped, Meaning::Peer),
            KeySource::Query(_) | KeySource::PathParam(_) if mapped.is_none() => {
                Slot::new(Role::Path, named(&self.keys, "path"), Meaning::Path)
            }
            KeySource::Query(_) | KeySource::PathParam(_) => own(&[]),
            KeySource::Header(name) => own(&[]).meaning(Meaning::RequestHeader, name),
            KeySource::Cookie(name) => {
                own(&[&format!("cookie_{name}"), &format!("cookies.{name}")])
            }
            KeySource::Jwt(claim) => own(&[claim, &format!("jwt_{claim}")]),
            KeySource::Body(field) => own(&[&field.json.join("."), &field.form]),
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
        let slot = Slot::named(Role::Cost(cost.name.clone()), mapped, &[&cost.name]);
        match (&cost.source, &cost.request_header) {
            (Some(CostSource::ResponseHeader(name)), _) => {
                Some(slot.meaning(Meaning::ResponseHeader, name))
            }
            (None, Some(name)) => Some(slot.meaning(Meaning::RequestHeader, name)),
            (Some(CostSource::ResponseBytes), _) => Some(slot.meaning(Meaning::Bytes, "")),
            (Some(CostSource::ResponseJson(_) | CostSource::Llm(_)), _) => Some(slot),
            (None, None) if cost.is_stated() => Some(slot),
            (Some(CostSource::Duration) | None, _) => mapped.and(Some(slot)),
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
            slots.push(Slot {
                is_optional: false,
                ..self.duration_slot()
            });
        }
        if traits.follows_upstream || limit.count.is_some() {
            slots.push(self.status_slot());
        }
        if traits.reads_retry_after {
            slots.push(
                Slot::named(Role::RetryAfter, None, &[])
                    .meaning(Meaning::ResponseHeader, "retry-after"),
            );
        }
        slots
    }

    pub(crate) fn status_slot(&self) -> Slot {
        Slot::new(Role::Status, self.status.as_deref(), Meaning::Status)
    }

    pub(crate) fn duration_slot(&self) -> Slot {
        Slot::named(Role::Duration, self.duration.as_deref(), &[]).optional()
    }
}

fn named<'a>(flags: &'a [String], name: &str) -> Option<&'a str> {
    flags
        .iter()
        .rev()
        .find_map(|flag| flag.strip_prefix(name)?.strip_prefix('='))
}
