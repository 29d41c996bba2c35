//! Where a sweep's curve bends.

use serde::Serialize;

use super::{SweepFigures, SweepPoint};

/// A smaller bend, as a share of the curve's highest value, is taken for chance.
const LEAST_GOODPUT_BEND: f64 = 0.03;
const LEAST_LATENCY_BEND: f64 = 0.2;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(tsify::Tsify))]
pub struct Knee {
    /// An index into the points.
    pub point: usize,
    /// What happens there, to follow "Beyond it,".
    pub beyond: &'static str,
}

/// The point where goodput lies farthest above the straight line between its ends. If goodput is
/// straight, the point where p99 lies farthest below its own.
pub fn knee(points: &[SweepPoint]) -> Option<Knee> {
    let curve = |height: fn(&SweepFigures) -> Option<f64>| {
        let heights = points.iter().map(|it| height(it.figures.as_ref()?));
        let heights = heights.enumerate();
        heights
            .filter_map(|(index, height)| Some((index, points[index].value, height?)))
            .collect::<Vec<_>>()
    };
    let goodput = curve(|figures| Some(figures.goodput));
    if let Some((point, height)) = bend(&goodput, LEAST_GOODPUT_BEND) {
        let beyond = match goodput.last()?.2 / height {
            ..0.95 => "goodput falls",
            ..1.05 => "goodput gains nothing",
            _ => "goodput gains less",
        };
        return Some(Knee { point, beyond });
    }
    let latency = curve(|figures| Some(-figures.p99?));
    let (point, height) = bend(&latency, LEAST_LATENCY_BEND)?;
    let beyond = match latency.last()?.2 / height {
        1.2.. => "p99 climbs",
        _ => "p99 gains little",
    };
    Some(Knee { point, beyond })
}

/// The index and height of the point that is farthest above the chord.
fn bend(curve: &[(usize, f64, f64)], least: f64) -> Option<(usize, f64)> {
    let (&(_, x0, y0), &(_, x1, y1)) = (curve.first()?, curve.last()?);
    let above = |&(_, x, y): &(usize, f64, f64)| y - (y0 + (y1 - y0) * (x - x0) / (x1 - x0));
    let highest = curve.iter().map(|point| point.2.abs()).fold(0.0, f64::max);
    let farthest = curve.iter().max_by(|a, b| above(a).total_cmp(&above(b)))?;
    (above(farthest) > least * highest).then_some((farthest.0, farthest.2))
}
