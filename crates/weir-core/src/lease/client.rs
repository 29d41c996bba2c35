//! One worker's calls to the ledger: it asks in batches, takes in the answers, and notices when
//! the ledger is gone.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weir_policy::{Amount, Kind, Span};

use super::account::{Asking, Lease, Upkeep};
use super::backlog::Backlog;
use super::batch::{Batch, Target, Waiting, Want};
use super::member::{Member, Reach};
use super::sync::Synchroniser;
use super::terms::LeaseTerms;
use super::waiters::Waiters;
use super::watch::Watch;
use crate::blocks::Blocks;
use crate::kind::{Env, LedgerStatus};
use crate::proxy_only::ProxyOnly;
use crate::shared::Shared;
use crate::time::Instant;
use crate::wire::{self, Annotations, Answer, Ask, Grant, Hello, Item, Label, Notify, RecordId};

/// More would only split batches that the ledger serves better whole.
const MOST_CALLS: usize = 4;
/// One failure may be chance, so the first probe comes quickly.
const FIRST_PROBE: Span = Span::millis(50);
/// How often a worker compares notes with the others, and probes a ledger that is unreachable.
const REFRESH: Span = Span::millis(250);
/// How old a figure that reports show may grow, in a small fleet.
const POLL_INTERVAL: Span = Span::millis(400);
const MOST_POLLS: usize = 256;
const LOOKS_PER_TICK: usize = 1000;

/// The proxy's leases, wherever they are kept.
pub(crate) trait Leases {
    /// May call `change` more than once. Numbers that come from keys are those of `kind`, or else
    /// those that the lease remembers.
    fn update<R>(
        &mut self,
        env: &Env<'_>,
        target: Target,
        kind: Option<Kind>,
        change: impl FnMut(&mut dyn Lease, &LeaseTerms) -> R,
    ) -> Option<R>;

    /// The cost of the requests that are queued for a lease's budget.
    fn queued(&self, env: &Env<'_>, target: Target) -> Amount;

    /// A grant may have made room for them.
    fn wake_queue(&self, env: &Env<'_>, target: Target);
}

pub(crate) struct LeasedLimit {
    pub identity: u64,
    /// Whether a lease can be open though no worker has asked for it and is watching it.
    pub opens_unasked: bool,
    pub notify: Option<Notify>,
}

struct Call {
    id: u64,
    sent: Instant,
    asks: Vec<(Want, Ask)>,
}

pub(crate) struct LedgerClient {
    member: Member,
    pub waiters: Waiters,
    timeout: Span,
    limits: Vec<LeasedLimit>,
    random: fastrand::Rng,
    batch: Batch,
    watch: Watch,
    backlog: Backlog,
    /// Those that the ledger has yet to acknowledge.
    labels: FxHashMap<(u16, u64), Label>,
    synchroniser: Option<ProxyOnly<Synchroniser>>,
    calls: Vec<Call>,
    unsent: VecDeque<(u64, Vec<u8>)>,
    last_call: u64,
    last_answer: Instant,
    /// When to next look at what the other workers know.
    next_refresh: Instant,
    next_poll: Instant,
    /// How many requests a shadow has admitted that turned out to be over its limit.
    excesses: Vec<(Target, u64)>,
}

impl LedgerClient {
    pub fn new(
        shared: Shared,
        hello: Hello,
        timeout: Span,
        limits: Vec<LeasedLimit>,
        synchroniser: Option<ProxyOnly<Synchroniser>>,
    ) -> Self {
        Self {
            random: fastrand::Rng::with_seed(hello.proxy),
            member: Member::new(shared, hello),
            waiters: Waiters::new(timeout),
            timeout,
            limits,
            batch: Batch::default(),
            watch: Watch::default(),
            backlog: Backlog::default(),
            labels: FxHashMap::default(),
            synchroniser,
            calls: Vec::new(),
            unsent: VecDeque::new(),
            last_call: 0,
            last_answer: Instant::default(),
            next_refresh: Instant::default(),
            next_poll: Instant::default(),
            excesses: Vec::new(),
        }
    }

    pub fn status(&self) -> LedgerStatus {
        self.member.status
    }

    /// `None` if nobody is blocked.
    #[inline]
    pub fn blocks(&self) -> Option<&Blocks> {
        Some(&self.synchroniser.as_ref()?.blocks).filter(|blocks| !blocks.is_empty())
    }

    /// The label goes with the lease's next ask, which it makes sure of.
    pub fn label(&mut self, env: &Env<'_>, target: Target, label: impl FnOnce() -> Label) {
        if self.synchroniser.is_some() && !self.labels.contains_key(&target.cell()) {
            let mut label = label();
            if !label.is_sound() {
                // It is sent all the same, so that it is not asked for again.
                label.caller.clear();
            }
            self.labels.insert(target.cell(), label);
            self.schedule(env, target, Upkeep::Renew(FIRST_PROBE));
        }
    }

    /// Returns the call's id, unless there is nothing to send.
    fn send(&mut self, items: &[Item]) -> Option<u64> {
        (!items.is_empty()).then(|| {
            self.last_call += 1;
            self.unsent.push_back((self.last_call, wire::encode(items)));
            self.last_call
        })
    }

    fn item(&self, target: Target, ask: Ask) -> Item {
        let notify = &self.limits[usize::from(target.limit)].notify;
        match (self.labels.get(&target.cell()).cloned(), notify.clone()) {
            (None, None) => Item::Ask(ask),
            (label, notify) => Item::AnnotatedAsk(ask, Box::new(Annotations { label, notify })),
        }
    }

    pub fn schedule(&mut self, env: &Env<'_>, target: Target, upkeep: Upkeep) {
        match upkeep {
            Upkeep::Renew(delay) if !self.member.status.is_unreachable => {
                self.batch.want(target);
                self.send_within(env, delay);
            }
            Upkeep::Renew(_) => self.backlog.add(target),
            Upkeep::Watch(due) => self.watch.add(target, due),
            Upkeep::Closed => return,
        }
        self.member.announce_open(env);
    }

    /// After a request has changed a lease.
    pub fn handle_use(&mut self, env: &Env<'_>, target: Target, upkeep: Upkeep) {
        self.member.status.last_use = env.now;
        if !matches!(upkeep, Upkeep::Watch(_))
            || self.limits[usize::from(target.limit)].opens_unasked
        {
            self.schedule(env, target, upkeep);
        }
    }

    /// Keeps the figures of the budgets that reports show up to date, with or without traffic here.
    pub fn poll(&mut self, now: Instant, shown: impl Iterator<Item = Target>) {
        if now < self.next_poll || self.member.status.is_unreachable {
            return;
        }
        self.next_poll = now + self.member.scaled(POLL_INTERVAL);
        for target in shown.take(MOST_POLLS) {
            self.batch.poll(target);
            self.batch.send_within(Span::ZERO, now);
        }
    }

    pub fn take_excesses(&mut self) -> Vec<(Target, u64)> {
        std::mem::take(&mut self.excesses)
    }

    fn send_within(&mut self, env: &Env<'_>, delay: Span) {
        if self.batch.send_within(delay, env.now) && delay == Span::ZERO {
            // A timer would take a millisecond. The wake comes after the requests at hand, so they share a call.
            env.wake(env.worker(), 0);
        }
    }

    /// Asks for a lease that a request of cost `unit` lacks.
    pub fn ask(
        &mut self,
        env: &Env<'_>,
        (target, kind): (Target, Kind),
        unit: Amount,
        need: Amount,
        waiting: Option<Waiting>,
        delay: Span,
    ) {
        let want = self.batch.want(target);
        // A call asks under one set of terms. The first request's, so that none is passed over for ever.
        if want.unit.is_none() {
            (want.target, want.kind) = (target, Some(kind));
        }
        want.unit = Some(want.unit.map_or(unit, |least| least.min(unit)));
        want.need += need;
        want.waiting.extend(waiting);
        self.member.announce_open(env);
        self.send_within(env, delay);
    }

    /// Asks for the fleet's figure, and for no quota.
    pub fn ask_figure(
        &mut self,
        env: &Env<'_>,
        target: Target,
        kind: Kind,
        waiting: Option<Waiting>,
    ) {
        let want = self.batch.want(target);
        want.kind.get_or_insert(kind);
        want.waiting.extend(waiting);
        self.send_within(env, Span::ZERO);
    }

    pub fn poll_call(&mut self) -> Option<(u64, Vec<u8>)> {
        self.unsent.pop_front()
    }

    fn next_send(&self) -> Option<Instant> {
        // Until those who were answered have spent, what was granted for them would look spare.
        self.batch
            .due
            .filter(|_| self.calls.len() < MOST_CALLS && !self.waiters.has_answered())
    }

    pub fn next_tick(&self) -> Instant {
        let times = [
            self.next_send(),
            self.calls.first().map(|call| call.sent + self.timeout),
            self.waiters.next_due(),
            self.watch.next_due(),
        ];
        times
            .into_iter()
            .flatten()
            .fold(self.next_refresh, Instant::min)
    }

    pub fn handle_tick(&mut self, env: &Env<'_>, leases: &mut impl Leases) {
        while let Some(call) = self
            .calls
            .first()
            .filter(|call| call.sent + self.timeout <= env.now)
        {
            self.handle_reply(env, leases, call.id, None);
        }
        if self.next_refresh <= env.now {
            self.refresh(env);
        }
        let env = &env.with_ledger(self.member.status);
        for _ in 0..LOOKS_PER_TICK {
            let Some(target) = self.watch.take_due(env.now) else {
                break;
            };
            if let Some(upkeep) =
                leases.update(env, target, None, |lease, terms| lease.upkeep(terms, env))
            {
                self.schedule(env, target, upkeep);
            }
        }
    }

    fn refresh(&mut self, env: &Env<'_>) {
        let (now, open) = (env.now, self.count_open());
        // Others may be granted what is still unreported here, so the ledger's return is urgent.
        self.next_refresh = match self.backlog.all().is_empty() {
            true => now + REFRESH,
            false => now + self.member.scaled(FIRST_PROBE).min(REFRESH),
        };
        let items = self.synchroniser.as_mut().map(|it| it.refresh(now));
        self.send(&items.unwrap_or_default());
        let handed_off = self.member.refresh(env, open);
        if self.member.owes_hello() {
            self.batch.send_within(Span::ZERO, now);
        }
        self.report_backlog(now);
        for (budget, key, rule) in handed_off {
            if let Some(limit) = self.limits.iter().position(|own| own.identity == budget) {
                let target = Target {
                    limit: limit as u16,
                    rule,
                    key,
                };
                self.watch.add(target, now);
            }
        }
    }

    /// The leases that have something to report or hand back, or that it is asking for.
    fn count_open(&self) -> usize {
        let asks = self.calls.iter().flat_map(|call| &call.asks);
        let asked = asks.filter(|ask| ask.0.is_needed).count();
        asked + self.batch.targets().count() + self.watch.len() + self.backlog.all().len()
    }

    /// Leaves this worker's leases to the next configuration.
    pub fn hand_off(&self) {
        let asked = self
            .calls
            .iter()
            .flat_map(|call| &call.asks)
            .map(|ask| ask.0.target);
        let targets = self
            .batch
            .targets()
            .chain(asked)
            .chain(self.watch.all())
            .chain(self.backlog.all().iter().copied());
        let leases: Vec<_> = targets
            .map(|it| (self.limits[usize::from(it.limit)].identity, it.key, it.rule))
            .collect();
        self.member.hand_off(&leases);
    }

    pub fn send_due(&mut self, env: &Env<'_>, leases: &mut impl Leases) {
        while self.next_send().is_some_and(|due| due <= env.now) {
            let wants = self.batch.take(env.now).into_iter();
            let asks: Vec<_> = wants
                .filter_map(|want| self.compose(env, leases, want))
                .collect();
            let mut items: Vec<_> = asks
                .iter()
                .map(|(want, ask)| self.item(want.target, *ask))
                .collect();
            items.extend(self.member.take_hello().map(Item::Hello));
            if let Some(id) = self.send(&items) {
                let sent = env.now;
                self.calls.push(Call { id, sent, asks });
            }
        }
    }

    /// `None` if there is nothing to ask after all, as when another worker has asked.
    fn compose(
        &mut self,
        env: &Env<'_>,
        leases: &mut impl Leases,
        want: Want,
    ) -> Option<(Want, Ask)> {
        let Want {
            target, need, unit, ..
        } = want;
        let asking = Asking {
            timeout: self.timeout,
            record: RecordId {
                budget: self.limits[usize::from(target.limit)].identity,
                key: target.key,
            },
            fresh_id: self.random.u64(1..),
            need,
            queued: leases.queued(env, target),
            unit,
        };
        let stale_after = want
            .is_poll
            .then(|| Span(self.member.scaled(POLL_INTERVAL).0 / 2));
        let has_label = self.labels.contains_key(&target.cell());
        let ask = leases.update(env, target, want.kind, |lease, terms| {
            let (upkeep, account) = (lease.upkeep(terms, env), lease.account());
            let is_stale = account.in_flight.is_none()
                && stale_after.is_some_and(|age| account.renewed + age <= env.now);
            match want.kind.is_some() || is_stale || has_label || matches!(upkeep, Upkeep::Renew(_))
            {
                true => Ok(lease.ask(terms, env, &asking)),
                false => Err(upkeep),
            }
        });
        if ask.is_none() {
            self.labels.remove(&target.cell());
        }
        let ask = ask?;
        if let (Err(upkeep), true) = (ask, want.is_needed) {
            self.schedule(env, target, upkeep);
        }
        Some((want, ask.ok()?))
    }

    /// `body` is `None` if the call failed. One that cannot be read is from a ledger of another format.
    pub fn handle_reply(
        &mut self,
        env: &Env<'_>,
        leases: &mut impl Leases,
        id: u64,
        body: Option<&[u8]>,
    ) {
        let answers = body.and_then(|body| wire::decode_answers(body).ok());
        let Some(position) = self.calls.iter().position(|call| call.id == id) else {
            let reply = self.synchroniser.as_mut().zip(answers);
            let items = reply.map(|(synchroniser, answers)| synchroniser.receive(env.now, answers));
            self.send(&items.unwrap_or_default());
            return;
        };
        let Call { sent, asks, .. } = self.calls.remove(position);
        let answers = answers.filter(|answers| answers.len() >= asks.len());
        if answers.is_some() {
            self.last_answer = env.now;
        }
        let reach = match body {
            // A lost call is no outage if a later one got through.
            _ if answers.is_some() || self.last_answer > sent => Reach::Reached,
            Some(_) => Reach::Incompatible,
            None => Reach::Unreachable,
        };
        if reach != Reach::Reached && !self.member.status.is_unreachable {
            self.next_refresh = env.now + FIRST_PROBE;
        }
        let took = answers.is_some().then(|| env.now - sent);
        self.backlog.handle_reply(asks.len(), took, self.timeout);
        let answers = answers.unwrap_or_default();
        let membership = answers.last().and_then(Answer::fleet);
        self.member.handle_reply(env.now, reach, membership);
        self.report_backlog(env.now);

        let env = &env.with_ledger(self.member.status);
        for (index, (want, ask)) in asks.into_iter().enumerate() {
            let (target, mut excess) = (want.target, 0);
            let upkeep = leases.update(env, target, Some(ask.kind), |lease, terms| {
                match answers.get(index) {
                    Some(Answer::Grant(grant)) => {
                        excess = lease.receive(terms, env, &ask, sent, grant)
                    }
                    Some(_) => lease.account().fail(env.now),
                    None => lease.account().in_flight = None,
                }
                lease.upkeep(terms, env)
            });
            match upkeep {
                // Those who waited for it will see to its renewal when they have spent, if they do.
                Some(Upkeep::Renew(_)) if !want.waiting.is_empty() => {
                    self.watch.add(target, env.now + FIRST_PROBE)
                }
                Some(upkeep) => self.schedule(env, target, upkeep),
                None => {}
            }
            if self.labels.contains_key(&target.cell()) {
                match answers.get(index) {
                    None | Some(Answer::Grant(Grant { label: None, .. })) => {
                        self.schedule(env, target, Upkeep::Renew(REFRESH))
                    }
                    Some(_) => _ = self.labels.remove(&target.cell()),
                }
            }
            self.excesses
                .extend((excess > 0).then_some((target, excess)));
            self.waiters.answer(want.waiting);
            leases.wake_queue(env, want.target);
        }
    }

    /// Until it is reported, the ledger may grant again what was spent without it.
    fn report_backlog(&mut self, now: Instant) {
        // A step at a time, and with room for the calls of requests that wait.
        if !self.member.status.is_unreachable && self.calls.len() < MOST_CALLS / 2 {
            for target in self.backlog.take_step() {
                self.batch.want(target);
                self.batch.send_within(Span::ZERO, now);
            }
        }
    }
}
