//! Faults on the timeline.

use super::{Event, Flight, Simulation};
use crate::network::Network;
use crate::retry::Cause;
use crate::scenario::Effect;

impl Simulation {
    pub(super) fn schedule_faults(&mut self) {
        let edges = self
            .scenario
            .faults
            .iter()
            .flat_map(|fault| [fault.at, fault.until]);
        for at in edges {
            self.events.push(at, Event::FaultsChange);
        }
    }

    /// Works out the state of the world afresh, from the faults that now hold.
    pub(super) fn apply_faults(&mut self) {
        let mut health = self.scenario.upstream.health;
        let Network {
            link, is_cut_off, ..
        } = &mut self.network;
        link.clone_from(&self.scenario.ledger);
        is_cut_off.fill(false);
        let mut down = vec![false; self.proxies.all.len()];
        let holding = self
            .scenario
            .faults
            .iter()
            .filter(|it| (it.at..it.until).contains(&self.now));
        for effect in holding.flat_map(|fault| &fault.effects) {
            match *effect {
                Effect::Pool(pool) => health.pool = Some(pool),
                Effect::Slowdown(factor) => health.slowdown = factor,
                Effect::FailureRatio(ratio) => health.failure_ratio = ratio,
                Effect::HitRatio(ratio) => health.hit_ratio = ratio,
                Effect::Crash(proxy) => down[proxy as usize] = true,
                Effect::CutOff(proxy) => is_cut_off[proxy as usize] = true,
                Effect::LedgerDelay(ref delay) => link.delay.clone_from(delay),
                Effect::LedgerLoss(ratio) => link.loss = ratio,
                Effect::LedgerRepeat(ratio) => link.repeat = ratio,
            }
        }
        self.upstream.set_health(self.now, health);
        for (proxy, is_down) in (0..).zip(down) {
            match (self.proxies.is_up(proxy), is_down) {
                (true, true) => self.crash(proxy),
                (false, false) => self.start(proxy),
                _ => {}
            }
        }
    }

    /// Its connections break, and its limiters get no word of it.
    fn crash(&mut self, proxy: u32) {
        self.proxies.crash(proxy);
        let is_lost = |flight: &Flight| flight.worker.proxy == proxy;
        let held = self.held.iter().filter(|(_, flight)| is_lost(flight));
        let mut held: Vec<_> = held.map(|(id, _)| *id).collect();
        // A hash table's order differs between platforms.
        held.sort_unstable();
        let jobs = self.flights.iter().filter(|(_, flight)| is_lost(flight));
        let jobs: Vec<_> = jobs.map(|(job, _)| job).collect();

        let mut lost: Vec<_> = held
            .into_iter()
            .filter_map(|id| self.take_held(id))
            .collect();
        for job in jobs {
            self.admissions.remove(job);
            lost.extend(self.abandon(job));
        }
        for flight in lost {
            self.end(flight, Err(Cause::Failed.into()));
        }
    }
}
