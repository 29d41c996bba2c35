//! One configuration on one worker. A reload makes a new plugin, and the old one lives until its
//! streams have ended.

use weir_core::host::Worker;
use weir_core::jobs;
use weir_core::{Limiter, Now, Setup};
use weir_policy::KeyId;

use crate::actions::Actions;
use crate::calls::{CallReply, Envoy};
use crate::clock::Clock;
use crate::edits::HeaderEdits;
use crate::flow::{Flow, LocalReply};
use crate::ledger::Ledger;
use crate::settings::Settings;
use crate::stats::Stats;

pub struct Plugin<E: Envoy> {
    pub(crate) worker: Worker<E::Cells>,
    pub(crate) actions: Actions<E>,
    pub(crate) clock: Clock,
    pub(crate) edits: HeaderEdits,
    /// Empty unless the environment asks for keys in the access log.
    pub(crate) logged_keys: Vec<KeyId>,
    pub(crate) serves_report: bool,
    pub(crate) holds_headers: bool,
    stats: Stats,
}

impl<E: Envoy> Plugin<E> {
    /// Defines every stat. `seed` is secret, and different for each plugin.
    pub fn new(settings: Settings, seed: u128, cells: E::Cells, envoy: E) -> Self {
        let policy = settings.policy;
        let token = settings.ledger_token.as_deref();
        let setup = Setup {
            default_name: &settings.default_name,
            digest_key: settings.digest_key.as_deref(),
            seed,
            reporting: !settings.serves_report,
            heartbeats: true,
            jobs: !settings.serves_report,
            sends_headers_early: !settings.holds_headers,
            answers_per_call: E::ANSWERS_PER_CALL,
        };
        let mut plugin = Self {
            actions: Actions {
                envoy,
                ledger: policy.fleet.as_ref().map(|it| Ledger::new(it, token)),
                inboxes: Default::default(),
                own_wakes: Default::default(),
            },
            clock: Clock::default(),
            edits: HeaderEdits::default(),
            logged_keys: match settings.logs_keys {
                true => policy.keys_to_log(),
                false => Vec::new(),
            },
            serves_report: settings.serves_report,
            holds_headers: settings.holds_headers,
            stats: Stats::default(),
            worker: Worker::new(Limiter::new(policy, setup, cells)),
        };
        plugin.publish_stats();
        plugin
    }

    pub fn envoy(&mut self) -> &mut E {
        &mut self.actions.envoy
    }

    /// Sets the timer, so that a proxy joins its fleet before any request comes.
    pub fn start(&mut self) {
        if !self.serves_report {
            let now = self.now();
            self.worker.run_actions(now, &mut self.actions);
        }
    }

    pub fn handle_tick(&mut self) {
        let now = self.now();
        // In case a wake was lost.
        self.actions.own_wakes.pending = None;
        self.worker.handle_tick(now, &mut self.actions);
        self.publish_stats();
    }

    pub fn handle_wake(&mut self, line: u64) {
        let now = self.now();
        self.actions.own_wakes.pending = None;
        self.worker.handle_wake(now, line, &mut self.actions);
    }

    /// `reply` is `None` if the call failed.
    pub fn handle_call_reply(&mut self, id: u64, reply: Option<CallReply>) {
        let now = self.now();
        let actions = &mut self.actions;
        let body = (actions.ledger.as_mut()).and_then(|it| match jobs::is_call(id) {
            true => it.read_about_jobs(reply),
            false => it.read_leases::<E>(reply),
        });
        (self.worker).handle_ledger_reply(now, id, body.as_deref(), actions);
    }

    /// For a host that learns only later that a call could not be made.
    pub fn handle_unmade_call(&mut self, id: u64) {
        let now = self.now();
        let actions = &mut self.actions;
        if let Some(ledger) = &mut actions.ledger {
            ledger.log_unmade_call::<E>();
        }
        self.worker.handle_ledger_reply(now, id, None, actions);
    }

    /// Hands over what it knows. Call it once its streams have ended.
    pub fn retire(&mut self) {
        let now = self.now();
        self.worker.retire(now, &mut self.actions);
        self.publish_stats();
    }

    #[inline]
    pub(crate) fn now(&mut self) -> Now {
        self.clock.now::<E>()
    }

    #[cold]
    pub(crate) fn report(&mut self) -> Flow {
        let now = self.now();
        Flow::from(LocalReply {
            status: 200,
            headers: vec![
                ("content-type".into(), "application/json".into()),
                ("cache-control".into(), "no-store".into()),
            ],
            body: serde_json::to_vec(&self.worker.limiter.report(now)).unwrap_or_default(),
        })
    }

    fn publish_stats(&mut self) {
        (self.stats).publish(&mut self.worker.limiter, &mut self.actions.envoy);
    }
}
