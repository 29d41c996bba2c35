//! Gives contenders the same load in turn, round after round, so that a noisy second hurts none for long.

use std::time::Duration;

use weir_e2e::Proxy;

use crate::contender::Contender;
use crate::cores::{self, Side};
use crate::load::{Load, Sent};
use crate::nginx::Nginx;
use crate::table::median;

/// A contender in front of nginx, on cores of its own.
pub struct Runner {
    pub proxy: Proxy,
    /// Requests answered so far.
    pub answered: u64,
}

impl Runner {
    pub async fn start(contender: &Contender, nginx: &Nginx, workers: usize) -> Self {
        let proxy = contender
            .start(workers, |options| options.upstream = nginx.address.into())
            .await;
        cores::pin(proxy.envoy.pid(), Side::Proxy { workers });
        Self { proxy, answered: 0 }
    }

    pub async fn round(&mut self, load: Load) -> Round {
        let pid = self.proxy.envoy.pid();
        let before = cores::cpu_time(pid);
        let sent = load.send(self.proxy.address, self.answered).await;
        self.answered += sent.answered;
        Round {
            sent,
            cpu: cores::cpu_time(pid).saturating_sub(before),
        }
    }
}

pub struct Round {
    pub sent: Sent,
    cpu: Duration,
}

impl Round {
    pub fn throughput(&self) -> f64 {
        self.sent.answered as f64 / self.sent.seconds
    }

    /// Envoy's microseconds for each request.
    pub fn cpu(&self) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / self.sent.answered as f64
    }
}

pub struct Entry {
    name: &'static str,
    contender: Contender,
    refusing: bool,
}

impl Entry {
    /// One that must admit every request.
    pub fn new(name: &'static str, contender: Contender) -> Self {
        Self {
            name,
            contender,
            refusing: false,
        }
    }

    /// The same on the native module.
    pub fn native(&self) -> Self {
        Self {
            contender: self.contender.clone().native(),
            ..*self
        }
    }

    /// One that must refuse every request after the warm-up.
    pub fn refusing(name: &'static str, contender: Contender) -> Self {
        Self {
            name,
            contender,
            refusing: true,
        }
    }
}

pub struct Score {
    pub name: &'static str,
    rounds: Vec<Round>,
}

impl Score {
    pub fn median(&self, figure: fn(&Round) -> f64) -> f64 {
        median(self.rounds.iter().map(figure))
    }

    /// The median over rounds of a figure that relates this contender to another in the same round.
    pub fn against(&self, other: &Self, figure: fn(&Round, &Round) -> f64) -> f64 {
        median(
            self.rounds
                .iter()
                .zip(&other.rounds)
                .map(|(own, other)| figure(own, other)),
        )
    }

    /// The median over rounds of the microseconds that it adds to `bare`'s for each request.
    pub fn added_cpu(&self, bare: &Self) -> f64 {
        self.against(bare, |own, bare| own.cpu() - bare.cpu())
    }

    /// Name, requests a second, CPU for each request, and throughput as a ratio to each peer's.
    pub fn cells(&self, peers: &[&Self]) -> Vec<String> {
        let mut cells = vec![
            self.name.to_owned(),
            format!("{:.0}", self.median(Round::throughput)),
            format!("{:.1} µs", self.median(Round::cpu)),
        ];
        let ratio = |peer| self.against(peer, |own, peer| own.throughput() / peer.throughput());
        cells.extend(peers.iter().map(|peer| format!("{:.2}", ratio(peer))));
        cells
    }
}

pub struct Comparison<'a> {
    pub nginx: &'a Nginx,
    pub load: Load,
    pub workers: usize,
    pub rounds: usize,
    /// Requests that each contender answers before it is measured.
    pub warm_up: u64,
}

impl<'a> Comparison<'a> {
    pub fn new(nginx: &'a Nginx, rounds: usize) -> Self {
        let load = Load::default();
        Self {
            nginx,
            load,
            workers: 1,
            rounds,
            warm_up: load.keys,
        }
    }

    pub async fn run(&self, entries: &[Entry]) -> Vec<Score> {
        let mut field = Vec::new();
        for entry in entries {
            let mut runner = Runner::start(&entry.contender, self.nginx, self.workers).await;
            while runner.answered < self.warm_up {
                runner.round(self.load).await;
            }
            field.push((
                entry,
                runner,
                Score {
                    name: entry.name,
                    rounds: Vec::new(),
                },
            ));
        }
        for _ in 0..self.rounds {
            for (entry, runner, score) in &mut field {
                let round = runner.round(self.load).await;
                let Sent {
                    answered, refused, ..
                } = round.sent;
                // The keys of requests that were in flight when a round ended may still be unspent.
                let as_meant = if entry.refusing {
                    refused * 100 >= answered * 99
                } else {
                    refused == 0
                };
                assert!(as_meant, "{} refused {refused} of {answered}", entry.name);
                score.rounds.push(round);
            }
        }
        field.into_iter().map(|(_, _, score)| score).collect()
    }
}
