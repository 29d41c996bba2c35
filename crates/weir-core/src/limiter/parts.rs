//! The parts of a limiter, and the steps that every request shares.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weir_policy::Policy;

use super::catalog::catalog;
use crate::admission::Admission;
use crate::claim::{Arrival, Claim, Pending};
use crate::decide::{Context, StoredLeases, retry_time};
use crate::digest::DigestKey;
use crate::fine::Remainders;
use crate::held_bodies::HeldBodies;
use crate::jobs::{Callers, Jobs};
use crate::kind::Env;
use crate::lease::{LeasedLimit, LedgerClient, Synchroniser, Target, Upkeep};
use crate::matching::Facts;
use crate::metrics::{Metrics, Sources, log_refusal, log_shadow};
use crate::proxy_only::ProxyOnly;
use crate::queue::Queues;
use crate::reason::Reason;
use crate::refusal::Refusal;
use crate::request::Request;
use crate::rules::Rules;
use crate::shared::EntryId;
use crate::store::CellStore;
use crate::time::{Instant, Now};
use crate::wire::{Hello, Label, Notify};
use crate::workers::WorkerRegistry;

#[derive(Clone, Copy, Debug, Default)]
pub struct Setup<'a> {
    /// Names the state of a policy that has no name of its own.
    pub default_name: &'a str,
    /// Keys the digests of callers' keys. Without it, the store's first limiter's seed does.
    pub digest_key: Option<&'a [u8]>,
    /// Secret, and different for each worker.
    pub seed: u128,
    /// Whether to keep stats, reports and log lines.
    pub reporting: bool,
    /// Whether a worker can die while the others live, so that each must show that it is alive.
    pub heartbeats: bool,
    /// Whether the host makes [calls about jobs](crate::jobs::is_call). If not, `defer` does nothing.
    pub jobs: bool,
    /// Whether headers go upstream ahead of a held body. Such a request cannot become a job.
    pub sends_headers_early: bool,
    /// The most held requests that the host can answer after one event.
    pub answers_per_call: Option<usize>,
}

#[derive(Debug)]
pub enum Decision {
    Admit(Admission),
    /// The answer comes later, as an [`Action`].
    Hold,
    /// The proxy answers it. That is also how a caller is [told its usage](Reason::UsageQuery).
    Refuse(Refusal),
}

/// Held requests are answered only after ticks, wakes and the ledger's replies, since Envoy cannot
/// safely answer one stream from inside another's callback.
#[derive(Debug)]
pub enum Action {
    Release {
        id: u64,
        admission: Admission,
    },
    Refuse {
        id: u64,
        refusal: Refusal,
    },
    /// From now on, wakes for this mailbox are for this limiter.
    Listen {
        mailbox: u32,
    },
    /// Have the mailbox's limiter, which may be this one, handle a wake for `line`.
    Wake {
        mailbox: u32,
        line: u64,
    },
    /// Post the body to the ledger, and report to [`crate::Limiter::handle_ledger_reply`].
    Call {
        id: u64,
        body: Vec<u8>,
    },
}

/// All that a request can change. The rules are apart, so that a request may borrow from them.
pub(super) struct Parts<S> {
    pub cells: S,
    pub workers: WorkerRegistry,
    pub queues: Queues,
    pub ledger: Option<Box<LedgerClient>>,
    pub metrics: Option<ProxyOnly<Metrics>>,
    pub jobs: Option<Box<Jobs>>,
    /// The requests that wait in a queue or for a lease, and the answers that the host has yet to collect.
    pub held: FxHashMap<u64, Pending>,
    pub answers: VecDeque<Action>,
    pub answers_per_call: usize,
    /// When the lookups that usage queries have caused will have been spread at their allowed pace.
    pub lookups_paid_at: Instant,
    pub bodies: HeldBodies,
    remainders: Remainders,
    used_leases: Vec<(Target, Upkeep)>,
    pub random: fastrand::Rng,
}

impl<S: CellStore> Parts<S> {
    pub fn new(mut policy: Policy, setup: Setup<'_>, cells: S) -> (Rules, Self) {
        let shared = cells.shared();
        let first_seed = |key: &mut Option<[u8; 16]>| *key.get_or_insert(setup.seed.to_le_bytes());
        let digest_key = match setup.digest_key {
            Some(key) => DigestKey::from_text(key),
            None => DigestKey::from_bytes(shared.update(EntryId::named(["secret"]), first_seed)),
        };
        let name = policy
            .name
            .clone()
            .unwrap_or_else(|| setup.default_name.into());
        if setup.jobs && policy.defers() {
            policy.add_job_queues();
        }
        let rules = Rules::new(policy, name, digest_key);
        let parts = Self::for_rules(&rules, setup, cells);
        (rules, parts)
    }

    pub fn for_rules(rules: &Rules, setup: Setup<'_>, mut cells: S) -> Self {
        let (shared, digest_key) = (cells.shared(), rules.digest_key);
        cells.open(&rules.layout());
        // Hashed, because callers see what this generator yields.
        let mut random = fastrand::Rng::with_seed(digest_key.hash(&setup.seed.to_le_bytes()));
        let proxy = random.u64(..);
        let ledger = rules.policy.fleet.as_ref().map(|fleet| {
            let hello = Hello {
                policy: rules.name.clone(),
                proxy,
                digest_check: digest_key.check(),
            };
            let limits = rules
                .limits
                .iter()
                .zip(&rules.policy.limits)
                .map(|(own, limit)| LeasedLimit {
                    identity: own.names.identity,
                    // Permits may be in use long after the worker that asked has gone, and a shadow never asks.
                    opens_unasked: own.rules[0].lends() || limit.shadow,
                    notify: (!limit.notify.is_empty()).then(|| Notify {
                        policy: rules.name.clone(),
                        limit: limit.name.clone(),
                        thresholds: limit.notify.clone(),
                    }),
                });
            Box::new(LedgerClient::new(
                shared.clone(),
                hello,
                fleet.timeout,
                limits.collect(),
                // A rehearsal has no operator.
                ProxyOnly::new(setup.reporting, || {
                    Synchroniser::new(shared.clone(), catalog(rules))
                }),
            ))
        });
        let has_jobs = setup.jobs && (rules.policy.defers() || rules.policy.fleet.is_some());
        let registers =
            setup.reporting || ledger.is_some() || rules.holds_anything() || rules.follows_health();
        Self {
            cells,
            workers: WorkerRegistry::new(shared.clone(), registers, setup.heartbeats),
            queues: Queues::new(shared.clone(), rules),
            ledger,
            metrics: ProxyOnly::new(setup.reporting, || Metrics::new(shared, rules)),
            jobs: has_jobs.then(|| {
                let callers = Callers::new(rules, setup.seed, setup.sends_headers_early);
                Box::new(Jobs::new(rules, callers, setup.reporting))
            }),
            held: FxHashMap::default(),
            answers: VecDeque::new(),
            answers_per_call: setup.answers_per_call.unwrap_or(usize::MAX),
            lookups_paid_at: Instant::default(),
            bodies: HeldBodies::default(),
            remainders: Remainders::default(),
            used_leases: Vec::new(),
            random,
        }
    }

    /// Runs a step on the budgets, and then sees to the leases that it has used.
    #[inline]
    pub fn with_budgets<R>(
        &mut self,
        rules: &Rules,
        now: Now,
        step: impl FnOnce(&mut Context<'_>, &mut S) -> R,
    ) -> R {
        let env = env(&self.workers, &self.ledger, now);
        let mut context = Context {
            env,
            rules,
            queues: &self.queues,
            used_leases: &mut self.used_leases,
            remainders: &mut self.remainders,
        };
        let result = step(&mut context, &mut self.cells);
        if let Some(ledger) = &mut self.ledger {
            self.used_leases
                .drain(..)
                .for_each(|(target, upkeep)| ledger.handle_use(&env, target, upkeep));
        }
        result
    }

    /// Runs a step of the ledger's client, if there is a fleet.
    pub fn with_ledger(
        &mut self,
        rules: &Rules,
        now: Now,
        step: impl FnOnce(&mut LedgerClient, &Env<'_>, &mut StoredLeases<'_, S>),
    ) {
        let env = env(&self.workers, &self.ledger, now);
        let Some(ledger) = &mut self.ledger else {
            return;
        };
        step(
            ledger,
            &env,
            &mut StoredLeases {
                rules,
                cells: &mut self.cells,
                queues: &self.queues,
            },
        );
        let excesses = ledger.take_excesses();
        let Some(metrics) = &mut self.metrics else {
            return;
        };
        excesses
            .into_iter()
            .for_each(|(target, count)| metrics.recount_excess(rules, env.now, target, count));
        if ledger.status().is_unreachable != env.ledger.is_unreachable {
            (0..rules.limits.len()).for_each(|limit| metrics.touch(env.now, limit));
        }
    }

    /// Tells the ledger who the callers of long limits are, for its exports.
    #[cold]
    pub fn send_labels(
        &mut self,
        rules: &Rules,
        now: Now,
        facts: &Facts<'_, impl Request>,
        claims: &[Claim],
    ) {
        let env = env(&self.workers, &self.ledger, now);
        let Some(ledger) = &mut self.ledger else {
            return;
        };
        for claim in claims {
            let (limit, target) = (claim.limit(rules), claim.target(rules));
            let shown = claim.limit_rules(rules).shown_keys;
            if let (true, false, Some(shown)) =
                (claim.flags.lacks_label, claim.flags.has_overflowed, shown)
            {
                ledger.label(&env, target, || Label {
                    caller: facts.whole_label(&limit.per, &limit.matches),
                    shown,
                    own_budget: target.key ^ claim.caller,
                });
            }
        }
    }

    pub fn with_metrics<R>(
        &mut self,
        rules: &Rules,
        now: Now,
        step: impl FnOnce(Option<&mut Metrics>, &mut Sources<'_, S>) -> R,
    ) -> R {
        let env = env(&self.workers, &self.ledger, now);
        let mut sources = Sources {
            env,
            rules,
            shared: self.cells.shared(),
            cells: &mut self.cells,
            queues: &self.queues,
        };
        step(self.metrics.as_deref_mut(), &mut sources)
    }

    #[inline(always)]
    pub fn admit(
        &mut self,
        rules: &Rules,
        now: Now,
        claims: Vec<Claim>,
        arrival: &mut Arrival,
    ) -> Admission {
        let mut log = None;
        if let Some(metrics) = &mut self.metrics {
            metrics.admit(now.monotonic, &claims, now.monotonic - arrival.at);
            log = rules
                .has_shadows
                .then(|| log_shadow(rules, &claims, arrival))
                .flatten();
        }
        Admission::new(rules, now.monotonic, claims, arrival, log)
    }

    pub fn refuse(
        &mut self,
        rules: &Rules,
        now: Now,
        mut pending: Pending,
        reason: Reason,
    ) -> Refusal {
        let mut random = self.random.fork();
        let (index, used, retry) = self.with_budgets(rules, now, |context, cells| {
            retry_time(context, cells, &mut random, &mut pending)
        });
        if let Some(metrics) = &mut self.metrics {
            metrics.refuse(now.monotonic, &pending, reason, retry);
        }
        let claim = &pending.claims[index];
        Refusal {
            // The caller is not at fault.
            status: if reason == Reason::LedgerUnreachable {
                503
            } else {
                claim.limit(rules).status
            },
            retry,
            reason,
            limit: Some(claim.limit.into()),
            log: log_refusal(rules, &pending, (index, used), reason, retry),
            is_grpc: pending.arrival.is_grpc,
            claims: pending.claims,
            job: None,
            usage: None,
            client: None,
        }
    }
}

#[inline]
pub(super) fn env<'a>(
    workers: &'a WorkerRegistry,
    ledger: &Option<Box<LedgerClient>>,
    now: Now,
) -> Env<'a> {
    Env::new(
        now,
        ledger
            .as_ref()
            .map(|ledger| ledger.status())
            .unwrap_or_default(),
        workers,
    )
}
