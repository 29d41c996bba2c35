//! A proxy on the page's clock, for trying requests by hand. Times are in seconds since it opened.

mod call;
mod worker;

use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use weir_core::{Instant, Limiter, MemoryCells, Now, Setup};
use weir_policy::Span;

pub use call::{Budget, Call, Exchange, News, Phase, check_call};
use worker::Worker;

use crate::{list_to_js, problems};

fn span(seconds: f64) -> Span {
    Span((seconds * 1e6).round() as u64)
}

#[wasm_bindgen]
pub struct Desk {
    store: MemoryCells,
    seed: u128,
    epoch: Span,
    clock: Instant,
    /// The newest takes requests. As in Envoy, older policies see their own requests out.
    workers: Vec<Worker>,
    sent: u32,
    news: News,
}

#[wasm_bindgen]
impl Desk {
    /// `epoch` is the Unix time at which it opens, and `seed` is 16 random bytes.
    #[wasm_bindgen(constructor)]
    pub fn new(policy: &str, epoch: f64, seed: &[u8]) -> Result<Self, JsError> {
        let mut desk = Self {
            store: MemoryCells::default(),
            seed: u128::from_le_bytes(seed.try_into()?),
            epoch: span(epoch),
            clock: Instant(0),
            workers: Vec::new(),
            sent: 0,
            news: News::default(),
        };
        desk.reload(policy)?;
        Ok(desk)
    }

    pub fn reload(&mut self, policy: &str) -> Result<(), JsError> {
        let policy = problems::policy(policy)?;
        let now = self.now();
        for mut idle in self.workers.extract_if(.., |worker| worker.is_idle()) {
            idle.limiter.retire(now);
        }
        self.seed = self.seed.wrapping_add(1);
        let setup = Setup {
            default_name: "weir",
            digest_key: Some(b"playground"),
            seed: self.seed,
            ..Setup::default()
        };
        self.workers.push(Worker::new(Limiter::new(
            policy.on_one_proxy(),
            setup,
            self.store.clone(),
        )));
        Ok(())
    }

    pub fn send(&mut self, at: f64, call: Ts<Call>) -> Result<(), JsError> {
        let call = call.to_rust()?;
        self.run_until(at);
        self.sent += 1;
        let now = self.now();
        if let Some(worker) = self.workers.last_mut() {
            worker.handle_call(now, self.sent, call, &mut self.news);
        }
        self.deliver_wakes();
        Ok(())
    }

    pub fn advance(&mut self, to: f64) -> Result<Ts<News>, JsError> {
        self.run_until(to);
        let news = self.news.into_ts()?;
        self.news.changed.clear();
        Ok(news)
    }

    /// Each budget that the call would draw on now.
    pub fn budgets(&mut self, call: Ts<Call>) -> Result<Vec<Ts<Budget>>, JsError> {
        let now = self.now();
        let Some(Worker { limiter, .. }) = self.workers.last_mut() else {
            return Ok(Vec::new());
        };
        let standings = limiter.peek(now, &call.to_rust()?.request);
        let budgets = standings.iter().map(|standing| {
            let limit = &limiter.policy().limits[standing.limit];
            Budget {
                name: limit.name.clone(),
                kind: limit.kind.name().into(),
                shadow: limit.shadow,
                capacity: standing.capacity.as_f64(),
                remaining: standing.remaining.as_f64(),
            }
        });
        list_to_js(&budgets.collect::<Vec<_>>())
    }

    fn now(&self) -> Now {
        Now {
            monotonic: self.clock,
            wall: self.epoch + Span(self.clock.0),
        }
    }

    /// Each event happens at its own time, however seldom the page asks.
    fn run_until(&mut self, time: f64) {
        let end = self.clock.max(Instant(span(time).0));
        while let Some(next) = self.workers.iter().filter_map(Worker::next_event).min()
            && next <= end
        {
            self.clock = self.clock.max(next);
            let now = self.now();
            for worker in &mut self.workers {
                worker.handle_time(now, &mut self.news);
            }
            self.deliver_wakes();
        }
        self.clock = end;
    }

    fn deliver_wakes(&mut self) {
        let now = self.now();
        while let Some((mailbox, line)) = self
            .workers
            .iter_mut()
            .find_map(|worker| worker.poll_wake(now, &mut self.news))
        {
            for worker in self
                .workers
                .iter_mut()
                .filter(|worker| worker.mailbox == Some(mailbox))
            {
                worker.limiter.handle_wake(now, line);
            }
        }
    }
}
