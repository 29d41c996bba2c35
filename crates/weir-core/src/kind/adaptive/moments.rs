//! Running statistics of replies: each one's latency, and the load when it was admitted.

use serde::{Deserialize, Serialize};

/// Both are logarithms, which a few very slow replies cannot drag far.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Point {
    /// Of the requests in flight.
    pub load: f32,
    /// Of microseconds.
    pub latency: f32,
}

/// Kept by Welford's method, which stays accurate in 32 bits.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Moments {
    pub count: u32,
    pub mean: Point,
    load_squares: f32,
    latency_squares: f32,
    products: f32,
}

impl Moments {
    pub fn add(&mut self, point: Point) {
        self.merge(&Self {
            count: 1,
            mean: point,
            ..Self::default()
        });
    }

    pub fn merge(&mut self, other: &Self) {
        let count = self.count.saturating_add(other.count);
        let share = other.count as f32 / count.max(1) as f32;
        let weight = self.count as f32 * share;
        let load = other.mean.load - self.mean.load;
        let latency = other.mean.latency - self.mean.latency;
        self.count = count;
        self.mean.load += share * load;
        self.mean.latency += share * latency;
        self.load_squares += other.load_squares + weight * load * load;
        self.latency_squares += other.latency_squares + weight * latency * latency;
        self.products += other.products + weight * load * latency;
    }

    /// Halves the weight of what has been seen so far.
    pub fn decay(&mut self) {
        self.count /= 2;
        self.load_squares /= 2.0;
        self.latency_squares /= 2.0;
        self.products /= 2.0;
    }

    /// Of the latency.
    pub fn variance(&self) -> f32 {
        self.latency_squares.max(0.0) / (self.count.max(2) - 1) as f32
    }

    /// The standard error of the mean latency.
    pub fn error(&self) -> f32 {
        libm::sqrtf(self.variance() / self.count.max(1) as f32)
    }

    /// Whether latency is in proportion to the load, so closely that little else moves it.
    pub fn follows_load(&self) -> bool {
        (0.6..1.5).contains(&self.slope())
            && self.slope() * self.products > 0.6 * self.latency_squares
    }

    /// Whether the load varied widely, and latency plainly did not follow it.
    pub fn ignores_load(&self) -> bool {
        let error = libm::sqrtf(self.variance() / self.load_squares);
        self.load_squares > 0.015 * self.count as f32 && self.slope() + 2.0 * error < 0.4
    }

    /// Of latency on load: 1 in a queue, and 0 with no queue or a load that never varied.
    fn slope(&self) -> f32 {
        self.products / (self.load_squares + 0.01)
    }
}
