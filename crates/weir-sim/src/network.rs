//! The real ledger, at the far end of a network that delays, loses and repeats messages.

use weir_ledger_core::MemoryLedger;
use weir_policy::Span;

use crate::Dice;
use crate::agenda::Agenda;
use crate::clock::Clock;
use crate::distribution::micros;
use crate::outcome::LedgerSummary;
use crate::proxies::WorkerId;
use crate::scenario::{Link, Scenario};

/// A repeated message comes up to this much later, halved a random number of times, so that it may
/// land anywhere from just behind the first to well after the call has timed out.
const LATEST_REPEAT: Span = Span::secs(4);
const HALVINGS: u32 = 12;

#[derive(Clone)]
pub(crate) struct Packet {
    pub worker: WorkerId,
    /// Which life of the proxy made the call. A later one never sees the reply.
    pub incarnation: u32,
    pub call: u64,
    pub body: Vec<u8>,
}

enum Leg {
    ToLedger(Box<Packet>),
    ToProxy(Box<Packet>),
}

pub(crate) struct Network {
    pub link: Link,
    /// By proxy.
    pub is_cut_off: Vec<bool>,
    ledger: MemoryLedger,
    under_way: Agenda<Leg>,
    dice: Dice,
    counts: LedgerSummary,
}

impl Network {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            link: scenario.ledger.clone(),
            is_cut_off: vec![false; scenario.proxies.count as usize],
            ledger: MemoryLedger::default(),
            under_way: Agenda::default(),
            dice: Dice::named(scenario.seed, "the network"),
            counts: LedgerSummary::default(),
        }
    }

    pub fn next_at(&self) -> Span {
        self.under_way.next_at()
    }

    pub fn call(&mut self, now: Span, packet: Packet) {
        self.counts.calls += 1;
        self.transmit(now, Box::new(packet), Leg::ToLedger);
    }

    /// Moves the message that is due, and gives it if it is a reply that has reached its proxy.
    pub fn deliver(&mut self, now: Span) -> Option<Box<Packet>> {
        match self.under_way.pop()? {
            Leg::ToProxy(reply) => return Some(reply),
            Leg::ToLedger(mut packet) => {
                let answer = self.ledger.handle(&packet.body, Clock::TRUE.read(now).wall);
                packet.body = answer.expect("the ledger reads what the limiter wrote");
                self.transmit(now, packet, Leg::ToProxy);
            }
        }
        None
    }

    pub fn summary(&self) -> LedgerSummary {
        LedgerSummary {
            updates: self.ledger.items(),
            ..self.counts
        }
    }

    fn transmit(&mut self, now: Span, packet: Box<Packet>, leg: fn(Box<Packet>) -> Leg) {
        if self.is_cut_off[packet.worker.proxy as usize] || self.dice.chance(self.link.loss) {
            self.counts.lost += 1;
            return;
        }
        // At least a moment, or a proxy and the ledger could talk for ever at one instant.
        let at = now + micros(self.link.delay.draw(&mut self.dice)).max(Span(1));
        if self.dice.chance(self.link.repeat) {
            let lag = self.dice.below(LATEST_REPEAT.0 as u32) >> self.dice.below(HALVINGS);
            self.under_way
                .push(at + Span(lag.into()), leg(packet.clone()));
        }
        self.under_way.push(at, leg(packet));
    }
}
