//! Whose job a request is, and the job that it would become.

use std::borrow::Cow;

use serde_bytes::ByteBuf;
use weir_policy::{Defer, DeferWhen, KeyId, KeySource, Limit};

use super::prefer::{PREFER, prefers_async, without_async};
use super::secret::{JobId, Purpose, Secret};
use super::ticket::{TICKET, Voucher};
use super::wire::{Message, NewJob, QueueName, StoredRequest};
use crate::body::BodyFault;
use crate::claim::Claim;
use crate::matching::Facts;
use crate::request::{Attribute, Body, Headers, Request, is_grpc};
use crate::rules::Rules;

/// A request that becomes a job if a limit will not have it now.
pub(crate) struct Candidate {
    /// The claim whose limit it would wait for.
    pub claim: usize,
    pub id: JobId,
    pub job: NewJob,
    pub request: StoredRequest,
    pub was_asked: bool,
    pub is_always: bool,
    /// Why its body could not be held, and so cannot be stored.
    pub body_fault: Option<BodyFault>,
    pub has_idempotency_key: bool,
}

/// The limit's `defer`, if it covers a request that did or did not ask for it.
pub(crate) fn covering(limit: &Limit, was_asked: bool) -> Option<Defer> {
    (limit.defer).filter(|defer| !limit.shadow && (was_asked || defer.when != DeferWhen::Asked))
}

pub(crate) struct Callers {
    pub secret: Secret,
    /// For each limit that defers, the keys that split its jobs into queues, in order of name.
    queue_keys: Vec<Vec<KeyId>>,
    /// Each set of keys that names the owner of some limit's jobs.
    owner_keys: Vec<Vec<KeyId>>,
    seed: [u8; 16],
    made: u64,
    sends_headers_early: bool,
}

impl Callers {
    pub fn new(rules: &Rules, seed: u128, sends_headers_early: bool) -> Self {
        let keys_of = |limit: &Limit| {
            let fair = limit.defer.and_then(|defer| defer.fair);
            let mut keys: Vec<_> = limit.per.iter().copied().chain(fair).collect();
            tiny_sort::unstable::sort_by_key(&mut keys, |key| &rules.policy.keys[key.0].name);
            keys.dedup();
            keys
        };
        let queue_keys: Vec<_> = rules.policy.limits.iter().map(keys_of).collect();
        let mut owner_keys = Vec::new();
        for (keys, limit) in queue_keys.iter().zip(&rules.policy.limits) {
            let keys = of_caller(rules, keys);
            if limit.defer.is_some() && !owner_keys.contains(&keys) {
                owner_keys.push(keys);
            }
        }
        Self {
            secret: Secret::new(&rules.digest_key, &rules.name),
            queue_keys,
            owner_keys,
            seed: seed.to_le_bytes(),
            made: 0,
            sends_headers_early,
        }
    }

    /// Every owner that the request can stand for.
    pub fn owners<R: Request>(
        &self,
        rules: &Rules,
        facts: &Facts<'_, R>,
    ) -> impl Iterator<Item = u128> {
        (self.owner_keys.iter()).map(move |keys| self.owner(rules, facts, keys))
    }

    /// Under the keys' names, and not the limit's, so that renaming a limit loses no job.
    fn owner(&self, rules: &Rules, facts: &Facts<'_, impl Request>, keys: &[KeyId]) -> u128 {
        let caller = facts.caller(keys, &[]).to_le_bytes();
        let names = keys
            .iter()
            .map(|it| rules.policy.keys[it.0].name.as_bytes());
        self.secret.sign(Purpose::Owner, names.chain([&caller[..]]))
    }

    /// Whether the voucher's job would run as someone other than the caller who left it.
    pub fn has_changed(&self, rules: &Rules, facts: &Facts<'_, impl Request>, owner: u128) -> bool {
        let is_missing = |key: &KeyId| facts.value(*key, &[]).is_empty();
        // If all its keys have values, it is the policy that has changed.
        self.owner_keys.iter().flatten().any(is_missing)
            && self.owners(rules, facts).all(|other| other != owner)
    }

    /// It can be told before the body has come.
    pub fn may_defer(&self, rules: &Rules, request: &impl Request, claims: &[Claim]) -> bool {
        let was_asked = prefers_async(request);
        claims
            .iter()
            .any(|claim| covering(claim.limit(rules), was_asked).is_some())
            && can_be_stored(request)
            && request.first(TICKET).is_none()
            && (!self.sends_headers_early || matches!(request.body(), Body::Absent))
    }

    pub fn candidate(
        &mut self,
        rules: &Rules,
        facts: &Facts<'_, impl Request>,
        claims: &[Claim],
    ) -> Option<Box<Candidate>> {
        let request = facts.request;
        let was_asked = prefers_async(request);
        let covers = |(index, claim): (usize, &Claim)| {
            let defer = covering(claim.limit(rules), was_asked)?;
            Some((index, defer, usize::from(claim.limit)))
        };
        let deferring = || claims.iter().enumerate().filter_map(covers);
        // Whichever limit refuses, one caller's jobs stay in one queue, and so in order.
        let (claim, defer, index) = deferring()
            .min_by_key(|it| (std::cmp::Reverse(self.queue_keys[it.2].len()), it.2))
            .filter(|_| self.may_defer(rules, request, claims))?;
        let (body, body_fault) = match request.body() {
            Body::Absent => (&[][..], None),
            Body::Whole(bytes, _) => (bytes, None),
            Body::Skipped(fault) => (&[][..], Some(fault)),
            Body::Pending => return None,
        };
        let (limit, keys) = (&rules.policy.limits[index], &self.queue_keys[index]);
        let owner_keys = of_caller(rules, keys);
        let owner = self.owner(rules, facts, &owner_keys);

        let idempotency_key = request.first("idempotency-key").filter(|it| !it.is_empty());
        self.made += 1;
        let unique = match idempotency_key {
            Some(key) => {
                let scope = [&owner.to_le_bytes()[..], key];
                let hints = identity_hints(rules, facts, &owner_keys);
                let hints = hints.iter().map(|hint| &**hint);
                (self.secret).sign(Purpose::IdempotencyKey, scope.into_iter().chain(hints))
            }
            None => (self.secret).sign(Purpose::Random, [&self.seed[..], &self.made.to_le_bytes()]),
        };
        let id = JobId::new(&self.secret, unique, owner);
        let key = id.key(&self.secret);
        let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
        let voucher = Voucher {
            job: key,
            owner,
            address: facts.address(),
            peer: (request.attribute(Attribute::Peer)).map(|peer| ByteBuf::from(&*peer)),
            headers: Voucher::HEADERS.map(|name| request.first(name).map(text)),
        };
        let caller = facts.caller(keys, &limit.matches).to_le_bytes();
        let named = |key: &KeyId| {
            let name = rules.policy.keys[key.0].name.clone();
            (name, facts.digest(*key, &limit.matches))
        };
        let job = NewJob {
            key,
            queue: QueueName {
                id: (self.secret).sign(Purpose::Queue, [limit.name.as_bytes(), &caller]),
                policy: rules.name.clone(),
                limit: limit.name.clone(),
                caller: facts.label(keys, &limit.matches),
                digests: keys.iter().map(named).collect(),
            },
            wait: defer.wait,
            keep: defer.keep,
            size: defer.size,
            fingerprint: 0,
            is_idempotent: matches!(
                request.first(":method"),
                Some(b"GET" | b"HEAD" | b"PUT" | b"DELETE" | b"TRACE")
            ),
        };
        Some(Box::new(Candidate {
            claim,
            id,
            job,
            request: StoredRequest {
                voucher: voucher.sign(&self.secret),
                message: Message {
                    body: body.into(),
                    ..head(request)
                },
            },
            was_asked,
            is_always: deferring().any(|it| it.1.when == DeferWhen::Always),
            body_fault,
            has_idempotency_key: idempotency_key.is_some(),
        }))
    }

    pub fn fingerprint(&self, request: &Message) -> u64 {
        let target =
            [":method", ":authority", ":path"].map(|it| request.first(it).unwrap_or_default());
        let parts = target.into_iter().chain([&request.body[..]]);
        self.secret.sign(Purpose::Fingerprint, parts) as u64
    }
}

/// Those of the keys that a poll has too.
fn of_caller(rules: &Rules, keys: &[KeyId]) -> Vec<KeyId> {
    let is_kept = |key: &KeyId| {
        let source = &rules.policy.keys[key.0].source;
        !source.is_about_request() && !matches!(source, KeySource::Body { .. })
    };
    keys.iter().copied().filter(is_kept).collect()
}

/// If the owner's keys name nobody in particular, whatever else tells callers apart. Otherwise one
/// of them could get another's job by sending the same idempotency key.
fn identity_hints<'a>(
    rules: &Rules,
    facts: &'a Facts<'_, impl Request>,
    owner_keys: &[KeyId],
) -> Vec<Cow<'a, [u8]>> {
    let is_named = |key: &KeyId| !rules.policy.keys[key.0].source.is_built_in();
    let has_value = |key: &KeyId| !facts.value(*key, &[]).is_empty();
    if owner_keys.iter().any(|key| is_named(key) && has_value(key)) {
        return Vec::new();
    }
    let keys: Vec<_> = (0..rules.policy.keys.len())
        .map(KeyId)
        .filter(is_named)
        .collect();
    let keys = of_caller(rules, &keys).into_iter();
    let credentials = ["authorization", "cookie", "x-api-key"].into_iter();
    let address = facts.address().map(|it| it.to_string().into_bytes().into());
    keys.map(|key| facts.value(key, &[]).into())
        .chain(credentials.flat_map(|name| facts.request.all(name).map(Cow::from)))
        .chain(address)
        .collect()
}

/// A stream, a tunnel or a browser's preflight makes no sense later.
fn can_be_stored(request: &impl Headers) -> bool {
    !is_grpc(request)
        && request.first("upgrade").is_none()
        && !matches!(request.first(":method"), Some(b"CONNECT" | b"OPTIONS"))
}

fn head(request: &impl Headers) -> Message {
    let mut message = Message::end_to_end(request.headers());
    message.headers.retain_mut(|(name, value)| {
        let is_prefer = **name == *PREFER.as_bytes();
        if is_prefer {
            *value = without_async(value).into();
        }
        // A timeout was for the wait on the caller's own connection.
        !(is_prefer && value.is_empty()) && **name != *b"x-envoy-expected-rq-timeout-ms"
    });
    message
}
