//! Random numbers that are the same on every platform.
//!
//! Each group has a stream of its own, and each request forks its generator from that stream before
//! any limiter sees it. So no policy can change what callers ask for, or what it costs.
//!
//! Distributions use `libm`. `rand_distr` switches to the platform's maths when any crate in the
//! build turns on `num-traits/std`, and a seed then differs between native code and Wasm.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng as _, SeedableRng};

#[derive(Clone, Debug)]
pub struct Rng(SplitMix64);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(SplitMix64::seed_from_u64(seed))
    }

    /// A stream that depends only on the seed and the name.
    pub fn named(seed: u64, name: &str) -> Self {
        let mix = |seed: u64, byte: u8| Self::new(seed).bits() ^ u64::from(byte);
        Self::new(name.bytes().fold(seed, mix)).fork()
    }

    /// A new stream, which takes one draw from this one.
    pub fn fork(&mut self) -> Self {
        Self::new(self.bits())
    }

    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// From 0 up to, but not including, 1.
    pub fn unit(&mut self) -> f64 {
        to_unit(self.bits())
    }

    pub fn below(&mut self, bound: u32) -> u32 {
        (((self.bits() >> 32) * u64::from(bound)) >> 32) as u32
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        let bits = self.bits();
        // Most probabilities in a scenario are zero. The draw is taken anyway, so that later ones stay the same.
        probability > 0.0 && to_unit(bits) < probability
    }

    /// With mean 1.
    pub fn exponential(&mut self) -> f64 {
        -libm::log(1.0 - self.unit())
    }

    /// Standard normal, by the Box-Muller transform.
    pub fn normal(&mut self) -> f64 {
        (2.0 * self.exponential()).sqrt() * libm::cos(std::f64::consts::TAU * self.unit())
    }
}

fn to_unit(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}
