//! Seeded workloads for an upstream that only sleeps, and so is never overloaded.

use fastrand::Rng;

/// When a request arrives and how long it takes, in seconds.
pub type Call = (f64, f64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Mixed,
    HeavyTailed,
    Stepping,
    Bursty,
    IdleThenBusy,
}

pub const FAMILIES: [Family; 5] = [
    Family::Mixed,
    Family::HeavyTailed,
    Family::Stepping,
    Family::Bursty,
    Family::IdleThenBusy,
];

const QUICKEST: f64 = 0.001;
const SLOWEST: f64 = 30.0;
/// The mean load stays under this, so that `max`, at its default of 1,000, refuses nothing.
const MOST_IN_FLIGHT: f64 = 600.0;

/// How latencies vary about their scale.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Fixed,
    /// By up to this share either way.
    Jittered(f64),
    Exponential,
    LogNormal(f64),
    Pareto(f64),
    /// This share takes this many times as long.
    Bimodal(f64, f64),
    /// Evenly over the logarithm, up to this many times as long.
    LogUniform(f64),
}

impl Shape {
    pub fn draw(self, scale: f64, random: &mut Rng) -> f64 {
        let uniform = 1.0 - random.f64();
        let factor = match self {
            Self::Fixed => 1.0,
            Self::Jittered(share) => 1.0 + share * (2.0 * uniform - 1.0),
            Self::Exponential => -uniform.ln(),
            Self::LogNormal(sigma) => {
                let angle = std::f64::consts::TAU * random.f64();
                (sigma * (-2.0 * uniform.ln()).sqrt() * angle.cos()).exp()
            }
            Self::Pareto(alpha) => uniform.powf(-1.0 / alpha),
            Self::Bimodal(share, times) if uniform <= share => times,
            Self::Bimodal(..) => 1.0,
            Self::LogUniform(times) => times.powf(uniform),
        };
        (scale * factor).clamp(QUICKEST, SLOWEST)
    }
}

pub struct Workload {
    pub calls: Vec<Call>,
    random: Rng,
    now: f64,
    is_poisson: bool,
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        Self {
            calls: Vec::new(),
            random: Rng::with_seed(seed),
            now: 0.0,
            is_poisson: true,
        }
    }

    /// The seeds take the families in turn.
    pub fn seeded(seed: u64) -> (Family, Self) {
        let (family, mut it) = (FAMILIES[seed as usize % FAMILIES.len()], Self::new(seed));
        it.is_poisson = it.random.u8(..4) > 0;
        match family {
            Family::Mixed => it.steady(Self::mixed),
            Family::HeavyTailed => it.steady(Self::heavy_tailed),
            Family::Stepping => it.stepping(),
            Family::Bursty => it.bursty(),
            Family::IdleThenBusy => it.idle_then_busy(),
        }
        (family, it)
    }

    /// Adds arrivals at this rate for this long.
    pub fn phase(&mut self, seconds: f64, rate: f64, scale: f64, shape: Shape) -> &mut Self {
        let end = self.now + seconds;
        while self.now < end {
            self.calls
                .push((self.now, shape.draw(scale, &mut self.random)));
            let gap = -(1.0 - self.random.f64()).ln();
            self.now += if self.is_poisson { gap } else { 1.0 } / rate;
        }
        self
    }

    /// Evenly over the logarithm.
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.random.f64())
    }

    fn mixed(&mut self) -> Shape {
        match self.random.u8(..3) {
            0 => Shape::LogUniform(self.between(10.0, 30_000.0)),
            _ => Shape::Bimodal(self.between(0.02, 0.95), self.between(3.0, 3000.0)),
        }
    }

    fn heavy_tailed(&mut self) -> Shape {
        match self.random.bool() {
            true => Shape::LogNormal(self.between(0.7, 2.5)),
            false => Shape::Pareto(self.between(0.8, 2.5)),
        }
    }

    fn any_shape(&mut self) -> Shape {
        match self.random.u8(..6) {
            0 => Shape::Fixed,
            1 | 2 => Shape::Jittered(self.between(0.02, 0.8)),
            3 => Shape::Exponential,
            4 => self.mixed(),
            _ => self.heavy_tailed(),
        }
    }

    /// A rate that keeps the load under `max`.
    fn rate(&mut self, scale: f64, shape: Shape) -> f64 {
        let total: f64 = (0..1000).map(|_| shape.draw(scale, &mut self.random)).sum();
        self.between(5.0, 1000.0)
            .min(MOST_IN_FLIGHT / (total / 1000.0))
    }

    fn steady(&mut self, shape: fn(&mut Self) -> Shape) {
        let (scale, shape) = (self.between(QUICKEST, 5.0), shape(self));
        let rate = self.rate(scale, shape);
        let seconds = self.between(1000.0, 6000.0) / rate;
        self.phase(seconds, rate, scale, shape);
    }

    fn stepping(&mut self) {
        let (shape, mut scales) = (self.any_shape(), vec![self.between(QUICKEST, 5.0)]);
        for step in 0..self.random.usize(1..6) {
            let factor = match self.random.u8(..4) {
                0 => self.between(0.01, 1.0),
                1 => self.between(3.0, 1000.0),
                _ => self.between(1.3, 3.0),
            };
            scales.push((scales[step] * factor).clamp(QUICKEST, SLOWEST));
        }
        let rate = self.rate(scales.iter().copied().fold(0.0, f64::max), shape);
        for scale in scales {
            let seconds = (self.between(150.0, 2000.0) / rate).max(self.between(2.0, 8.0) * scale);
            self.phase(seconds, rate, scale, shape);
        }
    }

    fn bursty(&mut self) {
        let (scale, shape) = (self.between(QUICKEST, SLOWEST), self.any_shape());
        let rate = self.rate(scale, shape) / 2.0;
        let quiet = rate / self.between(3.0, 100.0);
        // Bursts may be of other work than the rest, as a batch job's are.
        let quiet_scale = [scale, scale / self.between(1.0, 100.0)][self.random.usize(..2)];
        for _ in 0..self.random.usize(3..12) {
            let (pause, size) = (self.between(5.0, 100.0) / quiet, self.between(20.0, 300.0));
            self.phase(pause.max(scale), quiet, quiet_scale, shape);
            let rate = [rate, 100_000.0][self.random.usize(..2)];
            self.phase(size / rate, rate, scale, shape);
        }
    }

    fn idle_then_busy(&mut self) {
        let (probe, every) = (self.between(QUICKEST, 0.02), self.between(0.02, 10.0));
        let probes = self.between(5.0, 200.0);
        self.phase(probes * every, 1.0 / every, probe, Shape::Jittered(0.3));
        let (scale, shape) = (self.between(0.01, SLOWEST), self.any_shape());
        let rate = self.rate(scale, shape);
        let seconds = (self.between(300.0, 4000.0) / rate).max(4.0 * scale);
        self.phase(seconds, rate, scale, shape);
    }
}
