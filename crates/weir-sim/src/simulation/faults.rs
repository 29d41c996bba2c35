//! Faults on the timeline.

use super::{Event, Simulation};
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

    /// Recomputes the upstream, the network and the proxies from the faults that are active now.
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

    /// Its connections break, and its limiters are not told.
    fn crash(&mut self, proxy: u32) {
        let mut lost = self.proxies.crash(proxy);
        lost.iter().for_each(|sent| self.end_wait(sent));
        let jobs = self.at_upstream.iter();
        let jobs = jobs.filter(|(_, (sent, _))| sent.worker.proxy == proxy);
        let jobs: Vec<_> = jobs.map(|(job, _)| job).collect();
        for job in jobs {
            lost.extend(self.abandon(job).map(|(sent, _)| sent));
        }
        for sent in lost {
            self.end(sent, Err(Cause::Failed.into()));
        }
    }
}
