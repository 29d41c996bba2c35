//! What happens to the fleet.

use fastrand::Rng;
use weir_policy::Span;

use super::setting::{DAY, ESTIMATE, Setting};
use crate::fleet_rig::Fleet;
use crate::rig::{NEW_YEAR, response, user};

/// A time in which some proxy may have gone without the ledger.
#[derive(Debug)]
pub struct Outage {
    pub from: Span,
    /// When the ledger was back. Proxies may take a moment to notice.
    pub until: Span,
    /// Whether no call got through.
    pub is_total: bool,
    /// The proxies that ran at its start.
    pub views: [View; 3],
    /// The proxies that started in it.
    pub newcomers: std::ops::Range<usize>,
}

/// What a proxy told of the fleet.
#[derive(Debug)]
pub struct View {
    pub proxy: usize,
    pub proxies: u32,
    pub used: f64,
}

pub struct Week {
    pub setting: Setting,
    pub fleet: Fleet,
    random: Rng,
    pub running: [usize; 3],
    /// When each limit came into force.
    pub limits: Vec<(Span, u64)>,
    pub outages: Vec<Outage>,
    pub killed: Vec<usize>,
    /// What the shadow counted as admitted, in proxies that have stopped.
    pub shadow_admitted: u64,
}

impl Week {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let setting = Setting::new(&mut random);
        let fleet = Fleet::starting_at(
            &setting.policy(setting.lower_limit),
            3,
            NEW_YEAR + DAY - setting.to_midnight,
            seed,
        );
        Self {
            limits: vec![(Span::ZERO, setting.lower_limit)],
            setting,
            fleet,
            random,
            running: [0, 1, 2],
            outages: Vec::new(),
            killed: Vec::new(),
            shadow_admitted: 0,
        }
    }

    fn policy(&self) -> String {
        self.setting.policy(self.limits.last().unwrap().1)
    }

    fn traffic(&mut self) {
        let (pause, favourite) = (
            self.random.choice([0, 2000, 100_000]).unwrap(),
            self.random.usize(..6),
        );
        for _ in 0..self.random.u32(1..40) {
            let cost = self.random.u64(..=ESTIMATE + 5).to_string();
            self.fleet.response = response(
                self.random.choice([200, 401]).unwrap(),
                &[("x-cost", &cost)],
            );
            self.fleet.service = Span(self.random.u64(..20_000_000) >> (4 * self.random.u32(..4)));
            let proxy = if favourite < 3 {
                favourite
            } else {
                self.random.usize(..3)
            };
            self.fleet.offer(self.running[proxy], &user("a"));
            self.fleet.sleep(Span(self.random.u64(..=pause)));
        }
    }

    pub fn step(&mut self, is_cut_off: bool) {
        let place = self.random.usize(..3);
        match self.random.u8(..12) {
            0 if !is_cut_off => {
                self.shadow_admitted += self.fleet.stop(self.running[place]).limits[0]
                    .traffic
                    .admitted;
                self.running[place] = self.fleet.start(&self.policy());
            }
            1 if self.random.bool() => self.kill(place),
            2 => self.fleet.reload(self.running[place], &self.policy()),
            3 => {
                self.limits.push((
                    self.fleet.elapsed,
                    self.setting.lower_limit * self.random.u64(1..=2),
                ));
                for proxy in self.running {
                    self.fleet.reload(proxy, &self.policy());
                }
            }
            4 | 5 if !is_cut_off => self.outage(),
            6 => self.fleet.sleep(Span::millis(self.random.u64(..18_000))),
            _ => self.traffic(),
        }
    }

    fn kill(&mut self, place: usize) {
        self.killed.push(self.running[place]);
        self.fleet.kill(self.running[place]);
        self.running[place] = self.fleet.start(&self.policy());
    }

    fn outage(&mut self) {
        let (from, started) = (self.fleet.elapsed, self.fleet.proxies.len());
        let limit = self.limits.last().unwrap().1 as f64;
        let views = self.running.map(|proxy| View {
            proxy,
            proxies: self.fleet.report(proxy).fleet.unwrap().proxies,
            used: limit - self.fleet.proxies[proxy].remaining(&user("a")),
        });
        match self.random.u8(..3) {
            0 => self.fleet.is_ledger_down = true,
            1 => self.fleet.loss = 1.0,
            _ => (self.fleet.loss, self.fleet.echo) = (0.4, 0.4),
        }
        (0..self.random.u8(1..5)).for_each(|_| self.step(true));
        if self.random.u8(..4) == 0 && self.fleet.echo == 0.0 {
            // Nothing happens in the rest of a long outage, so it can be skipped.
            self.fleet.sleep(Span::secs(21));
            self.fleet.elapsed += Span::secs(self.random.u64(..50_000));
        }
        self.outages.push(Outage {
            from,
            until: self.fleet.elapsed,
            is_total: self.fleet.echo == 0.0,
            views,
            newcomers: started..self.fleet.proxies.len(),
        });
        (self.fleet.is_ledger_down, self.fleet.loss, self.fleet.echo) = (false, 0.0, 0.0);
    }
}
