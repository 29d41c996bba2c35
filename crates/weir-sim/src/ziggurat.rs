//! Exponential draws by Marsaglia and Tsang's ziggurat, which seldom needs a logarithm.
//!
//! `rand_distr` has one, but its rare paths use the platform's maths as soon as any crate in the
//! build turns on `num-traits/std`, and then a seed differs between native code and Wasm.

use std::sync::LazyLock;

use crate::Dice;

const LAYERS: usize = 256;
/// Where the tail begins, when 256 layers of equal area cover the density.
const TAIL: f64 = 7.697_117_470_131_05;

/// The width of each layer from the bottom up, then zero.
static WIDTHS: LazyLock<[f64; LAYERS + 1]> = LazyLock::new(|| {
    let area = (TAIL + 1.0) * density(TAIL);
    let mut widths = [0.0; LAYERS + 1];
    (widths[0], widths[1]) = (TAIL + 1.0, TAIL);
    for layer in 2..LAYERS {
        let below = widths[layer - 1];
        widths[layer] = -libm::log(density(below) + area / below);
    }
    widths
});

fn density(x: f64) -> f64 {
    libm::exp(-x)
}

pub(crate) fn exponential(dice: &mut Dice) -> f64 {
    let widths = &*WIDTHS;
    loop {
        let layer = dice.below(LAYERS as u32) as usize;
        let x = dice.unit() * widths[layer];
        if x < widths[layer + 1] {
            return x;
        }
        if layer == 0 {
            return TAIL + exponential(dice);
        }
        let (floor, ceiling) = (density(widths[layer]), density(widths[layer + 1]));
        if floor + (ceiling - floor) * dice.unit() < density(x) {
            return x;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_follow_the_exponential_distribution_into_its_tail() {
        let mut dice = Dice::new(1);
        let draws: Vec<f64> = (0..1_000_000).map(|_| exponential(&mut dice)).collect();
        for x in [0.02, 0.1, 0.5, 1.0, 3.0, 7.0, 9.0] {
            let above = draws.iter().filter(|draw| **draw > x).count() as f64;
            let expected = 1e6 * density(x);
            let deviation = (expected * (1.0 - density(x))).sqrt();
            assert!(
                (above - expected).abs() < 4.0 * deviation,
                "{above} above {x}"
            );
        }
    }
}
