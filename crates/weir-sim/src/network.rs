//! The real ledger, at the far end of a network that delays, loses and repeats messages.

use weir_ledger_core::MemoryLedger;
use weir_policy::Span;

use crate::clock::TRUE_CLOCK;
use crate::distribution::micros;
use crate::outcome::LedgerSummary;
use crate::proxies::WorkerAddress;
use crate::rng::Rng;
use crate::scenario::{Link, Scenario};
use weir_core::host::EventQueue;

/// A repeated message comes up to this much later, halved a random number of times, so that it may
/// land anywhere from just behind the first to well after the call has timed out.
const LATEST_REPEAT: Span = Span::secs(4);
const HALVINGS: u32 = 12;

#[derive(Clone)]
pub(crate) struct Packet {
    pub worker: WorkerAddress,
    /// How many times the proxy had crashed. After another crash, the reply is dropped.
    pub incarnation: u32,
    pub call: u64,
    pub body: Vec<u8>,
}

enum Delivery {
    ToLedger(Box<Packet>),
    ToProxy(Box<Packet>),
}

pub(crate) struct Network {
    pub link: Link,
    /// By proxy.
    pub is_cut_off: Vec<bool>,
    ledger: MemoryLedger,
    in_transit: EventQueue<Delivery>,
    rng: Rng,
    counts: LedgerSummary,
}

impl Network {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            link: scenario.ledger.clone(),
            is_cut_off: vec![false; scenario.proxies.count as usize],
            ledger: MemoryLedger::default(),
            in_transit: EventQueue::default(),
            rng: Rng::named(scenario.seed, "the network"),
            counts: LedgerSummary::default(),
        }
    }

    pub fn next_at(&self) -> Span {
        self.in_transit.next_at()
    }

    pub fn call(&mut self, now: Span, packet: Packet) {
        self.counts.calls += 1;
        self.transmit(now, Box::new(packet), Delivery::ToLedger);
    }

    /// Moves the message that is due, and gives it if it is a reply that has reached its proxy.
    pub fn deliver(&mut self, now: Span) -> Option<Box<Packet>> {
        match self.in_transit.pop()? {
            Delivery::ToProxy(reply) => return Some(reply),
            Delivery::ToLedger(mut packet) => {
                let answer = self.ledger.handle(&packet.body, TRUE_CLOCK.read(now).wall);
                packet.body = answer.expect("the ledger reads what the limiter wrote");
                self.transmit(now, packet, Delivery::ToProxy);
            }
        }
        None
    }

    /// The time that a call and its reply take; `None` if the call is lost.
    pub fn round_trip(&mut self, proxy: u32) -> Option<Span> {
        let is_lost = self.is_cut_off[proxy as usize] || self.rng.chance(self.link.loss);
        let mut one_way = || micros(self.link.delay.draw(&mut self.rng)).max(Span(1));
        (!is_lost).then(|| one_way() + one_way())
    }

    pub fn summary(&self) -> LedgerSummary {
        LedgerSummary {
            updates: self.ledger.items(),
            ..self.counts
        }
    }

    fn transmit(&mut self, now: Span, packet: Box<Packet>, direction: fn(Box<Packet>) -> Delivery) {
        if self.is_cut_off[packet.worker.proxy as usize] || self.rng.chance(self.link.loss) {
            self.counts.lost += 1;
            return;
        }
        // At least 1 µs, so that time advances while a proxy and the ledger exchange messages.
        let at = now + micros(self.link.delay.draw(&mut self.rng)).max(Span(1));
        if self.rng.chance(self.link.repeat) {
            let lag = self.rng.below(LATEST_REPEAT.0 as u32) >> self.rng.below(HALVINGS);
            self.in_transit
                .push(at + Span(lag.into()), direction(packet.clone()));
        }
        self.in_transit.push(at, direction(packet));
    }
}
