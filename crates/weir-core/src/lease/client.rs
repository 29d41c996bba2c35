//! One worker's calls to the ledger: it asks in batches, takes in the answers, and notices when
//! the ledger is gone.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weir_policy::{Amount, Kind, Span};

use super::account::{Asking, Lease, Upkeep};
use super::backlog::Backlog;
use super::batch::{Batch, Target, Waiting, Want};
use super::status::FleetStatus;
use super::sync::Synchroniser;
use super::terms::LeaseTerms;
use super::watch::Watch;
use crate::blocks::Blocks;
use crate::kind::{Env, LedgerStatus};
use crate::shared::{EntryId, Shared};
use crate::time::Instant;
use crate::wire::{
    self, Annotations, Answer, Ask, Grant, Hello, Item, Label, Membership, Notify, RecordId,
};

/// More would only split batches that the ledger serves better whole.
const MOST_CALLS: usize = 4;
/// One failure may be chance, so the first probe comes quickly.
const FIRST_PROBE: Span = Span::millis(50);
/// How often a worker compares notes with the others, and probes a ledger that is unreachable.
const REFRESH: Span = Span::millis(250);
/// How old a figure that reports show may grow, in a fleet of up to `SMALL_FLEET` proxies.
const POLL_INTERVAL: Span = Span::millis(400);
const SMALL_FLEET: u64 = 8;
const MOST_POLLS: usize = 256;
const HELLO_INTERVAL: Span = Span::secs(5);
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
    shared: Shared,
    entry: EntryId,
    hello: Hello,
    timeout: Span,
    limits: Vec<LeasedLimit>,
    random: fastrand::Rng,
    status: LedgerStatus,
    batch: Batch,
    watch: Watch,
    backlog: Backlog,
    /// Those that the ledger has yet to acknowledge.
    labels: FxHashMap<(u16, u64), Label>,
    synchroniser: Option<Synchroniser>,
    calls: Vec<Call>,
    unsent: VecDeque<(u64, Vec<u8>)>,
    last_call: u64,
    last_answer: Instant,
    /// When to next look at what the other workers know.
    next_refresh: Instant,
    next_poll: Instant,
    owes_hello: bool,
    /// Whether the other workers know that this one has open leases.
    is_known_open: bool,
    is_incompatible: bool,
    /// How many requests a shadow has admitted that turned out to be over its limit.
    excesses: Vec<(Target, u64)>,
    /// Those whose answer has come.
    answered: VecDeque<Waiting>,
    /// When each held request's time is up.
    deadlines: VecDeque<(Instant, u64)>,
}

impl LedgerClient {
    /// `hello.proxy` becomes the proxy's id, unless another worker has chosen one.
    pub fn new(
        shared: Shared,
        hello: Hello,
        timeout: Span,
        limits: Vec<LeasedLimit>,
        synchroniser: Option<Synchroniser>,
    ) -> Self {
        Self {
            shared,
            entry: FleetStatus::entry(&hello.policy),
            random: fastrand::Rng::with_seed(hello.proxy),
            hello,
            timeout,
            limits,
            status: LedgerStatus::default(),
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
            owes_hello: false,
            is_known_open: false,
            is_incompatible: false,
            excesses: Vec::new(),
            answered: VecDeque::new(),
            deadlines: VecDeque::new(),
        }
    }

    pub fn status(&self) -> LedgerStatus {
        self.status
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

    fn send_sync(&mut self, items: &[Item]) {
        if !items.is_empty() {
            self.last_call += 1;
            self.unsent.push_back((self.last_call, wire::encode(items)));
        }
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
            Upkeep::Renew(delay) if !self.status.is_unreachable => {
                self.batch.want(target);
                self.send_within(env, delay);
            }
            Upkeep::Renew(_) => self.backlog.add(target),
            Upkeep::Watch(due) => self.watch.add(target, due),
            Upkeep::Closed => return,
        }
        self.announce_open(env);
    }

    /// The count may lag, but must not read 0 while stopping the proxy would lose something.
    fn announce_open(&mut self, env: &Env<'_>) {
        if !std::mem::replace(&mut self.is_known_open, true) {
            self.shared.update(self.entry, |fleet: &mut FleetStatus| {
                fleet.set_open_leases(env, 1)
            });
        }
    }

    /// After a request has changed a lease.
    pub fn handle_use(&mut self, env: &Env<'_>, target: Target, upkeep: Upkeep) {
        if !matches!(upkeep, Upkeep::Watch(_))
            || self.limits[usize::from(target.limit)].opens_unasked
        {
            self.schedule(env, target, upkeep);
        }
    }

    /// Keeps the figures of the budgets that reports show up to date, with or without traffic here.
    pub fn poll(&mut self, now: Instant, shown: impl Iterator<Item = Target>) {
        if now < self.next_poll || self.status.is_unreachable {
            return;
        }
        self.next_poll = now + self.scaled(POLL_INTERVAL);
        for target in shown.take(MOST_POLLS) {
            self.batch.poll(target);
            self.batch.send_within(Span::ZERO, now);
        }
    }

    /// Longer in a large fleet, so that it costs the ledger no more than in a small one.
    fn scaled(&self, interval: Span) -> Span {
        interval * (u64::from(self.status.other_proxies) / SMALL_FLEET + 1)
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
        self.announce_open(env);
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

    /// A request waits for its leases no longer than the fleet's timeout.
    pub fn start_timeout(&mut self, now: Instant, id: u64) {
        self.deadlines.push_back((now + self.timeout, id));
    }

    pub fn poll_answered(&mut self) -> Option<Waiting> {
        self.answered.pop_front()
    }

    pub fn poll_overdue(&mut self, now: Instant, is_waiting: impl Fn(u64) -> bool) -> Option<u64> {
        while self
            .deadlines
            .pop_front_if(|it| !is_waiting(it.1))
            .is_some()
        {}
        Some(self.deadlines.pop_front_if(|it| it.0 <= now)?.1)
    }

    pub fn poll_call(&mut self) -> Option<(u64, Vec<u8>)> {
        self.unsent.pop_front()
    }

    fn next_send(&self) -> Option<Instant> {
        // Until those who were answered have spent, what was granted for them would look spare.
        self.batch
            .due
            .filter(|_| self.calls.len() < MOST_CALLS && self.answered.is_empty())
    }

    pub fn next_tick(&self) -> Instant {
        let times = [
            self.next_send(),
            self.calls.first().map(|call| call.sent + self.timeout),
            self.deadlines.front().map(|deadline| deadline.0),
            self.answered.front().map(|_| Instant::default()),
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
        let env = &env.with_ledger(self.status);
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
            false => now + self.scaled(FIRST_PROBE).min(REFRESH),
        };
        let items = self.synchroniser.as_mut().map(|it| it.refresh(now));
        self.send_sync(&items.unwrap_or_default());
        let (is_turn, proxies, handed_off) =
            self.shared.update(self.entry, |fleet: &mut FleetStatus| {
                fleet.set_open_leases(env, open + fleet.handed_off.len());
                let is_turn = fleet.next_hello <= now;
                if is_turn {
                    fleet.next_hello = now + HELLO_INTERVAL;
                }
                (
                    is_turn,
                    fleet.membership.proxies,
                    std::mem::take(&mut fleet.handed_off),
                )
            });
        self.status.other_proxies = proxies.saturating_sub(1);
        self.is_known_open = open + handed_off.len() > 0;
        // A worker that cannot reach the ledger probes with hellos of its own.
        if is_turn || self.status.is_unreachable {
            self.owes_hello = true;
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
        self.shared.update(self.entry, |fleet: &mut FleetStatus| {
            fleet.handed_off.extend(&leases)
        });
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
            if std::mem::take(&mut self.owes_hello) {
                let own_id = |fleet: &mut FleetStatus| *fleet.proxy.get_or_insert(self.hello.proxy);
                let proxy = self.shared.update(self.entry, own_id);
                items.push(Item::Hello(Hello {
                    proxy,
                    ..self.hello.clone()
                }));
            }
            if !items.is_empty() {
                self.last_call += 1;
                self.calls.push(Call {
                    id: self.last_call,
                    sent: env.now,
                    asks,
                });
                self.unsent
                    .push_back((self.last_call, wire::encode(&items)));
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
        let stale_after = want.is_poll.then(|| Span(self.scaled(POLL_INTERVAL).0 / 2));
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
            return self.send_sync(&items.unwrap_or_default());
        };
        let Call { sent, asks, .. } = self.calls.remove(position);
        let answers = answers.filter(|answers| answers.len() >= asks.len());
        if answers.is_some() {
            self.last_answer = env.now;
        }
        // A lost call is no outage if a later one got through.
        let is_unreachable = answers.is_none() && self.last_answer <= sent;
        let took = answers.is_some().then(|| env.now - sent);
        self.backlog.handle_reply(asks.len(), took, self.timeout);
        let is_incompatible = is_unreachable && body.is_some();
        let answers = answers.unwrap_or_default();
        self.set_status(
            env.now,
            (is_unreachable, is_incompatible),
            answers.last().and_then(Answer::fleet),
        );
        self.report_backlog(env.now);

        let env = &env.with_ledger(self.status);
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
            self.answered.extend(want.waiting);
            leases.wake_queue(env, want.target);
        }
    }

    fn set_status(
        &mut self,
        now: Instant,
        (is_unreachable, is_incompatible): (bool, bool),
        membership: Option<Membership>,
    ) {
        let was_unreachable = std::mem::replace(&mut self.status.is_unreachable, is_unreachable);
        let was_incompatible = std::mem::replace(&mut self.is_incompatible, is_incompatible);
        if (was_unreachable, was_incompatible) == (is_unreachable, is_incompatible)
            && membership.is_none()
        {
            return;
        }
        let proxies = self.shared.update(self.entry, |fleet: &mut FleetStatus| {
            (fleet.is_unreachable, fleet.is_incompatible) = (is_unreachable, is_incompatible);
            let counted_before = fleet.membership.proxies;
            fleet.membership = membership.unwrap_or(fleet.membership);
            if was_unreachable && !is_unreachable {
                // A ledger that is just back has yet to hear from the others, and may fail again.
                fleet.membership.proxies = fleet.membership.proxies.max(counted_before);
                fleet.next_hello = now + Span::SECOND;
            }
            fleet.membership.proxies
        });
        self.status.other_proxies = proxies.saturating_sub(1);
        if is_unreachable && !was_unreachable {
            self.next_refresh = now + FIRST_PROBE;
        }
    }

    /// Until it is reported, the ledger may grant again what was spent without it.
    fn report_backlog(&mut self, now: Instant) {
        // A step at a time, and with room for the calls of requests that wait.
        if !self.status.is_unreachable && self.calls.len() < MOST_CALLS / 2 {
            for target in self.backlog.take_step() {
                self.batch.want(target);
                self.batch.send_within(Span::ZERO, now);
            }
        }
    }
}
