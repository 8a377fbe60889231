//! How often intervals or sets hold their outcomes, and how large they are.
//!
//! The interval score at a level `1 - α` is the width plus `2 / α` times the distance of a miss
//! (Gneiting and Raftery, 2007).

use crate::calibration::sums::{add, in_chunks};
use crate::calibration::weights::Weights;

/// Whether a row is covered, its size, and the distance of its miss.
pub type Judged = (bool, f64, f64);

/// Ends that cross are swapped, as `predict` swaps them.
pub fn of_interval(low: f64, high: f64, outcome: f64) -> Judged {
    let (low, high) = (low.min(high), low.max(high));
    let miss = (low - outcome).max(outcome - high).max(0.0);
    (miss == 0.0, if high > low { high - low } else { 0.0 }, miss)
}

pub struct Coverage {
    pub rows: f64,
    pub covered: f64,
    pub size: f64,
    miss: f64,
}

impl Coverage {
    pub fn of(len: usize, weights: Weights, judge: impl Fn(usize) -> Judged + Sync) -> Self {
        let heaviest = weights.weights.map_or(1.0, |all| all.iter().copied().fold(0.0, f64::max));
        let terms = |row| {
            let (is_covered, size, miss) = judge(row);
            let weight = weights.count(row) * (weights.weight(row) / heaviest);
            [
                weights.count(row),
                weight,
                weight * f64::from(is_covered),
                weight * size,
                weight * miss,
            ]
        };
        let [rows, weight, covered, size, miss] =
            in_chunks(len, |rows| rows.map(terms).fold([0.0; 5], add), add);
        Self { rows, covered: covered / weight, size: size / weight, miss: miss / weight }
    }

    pub fn interval_score(&self, level: f64) -> f64 {
        self.size + 2.0 / (1.0 - level) * self.miss
    }
}
