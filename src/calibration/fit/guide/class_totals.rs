//! What the totals of the classes say about the biases of a guide.
//!
//! A class's observed total less its expected one is the slope `g` of the log likelihood in its
//! bias, and `Σ p (1 - p)` is the curvature `h`. Under a normal prior of deviation `s`, its log
//! evidence is about `g² / (2 (h + 1 / s²)) - log(1 + h s²) / 2`, by Laplace's approximation.

use std::ops::Range;

use super::priors::classes as prior;
use super::sample::ClassSample;
use super::scaling::Scaling;
use crate::calibration::float::{exp, log, max};
use crate::calibration::interrupt::Interrupt;
use crate::calibration::mass::to_fixed;
use crate::calibration::rows::ClassRows;
use crate::calibration::sums::in_chunks;

impl Scaling {
    /// How far the biases of a segment with so many `effective` rows may be from this guide's: the
    /// root of the mean variance over a ladder of priors, each weighed by its evidence.
    pub(super) fn bias_deviation(&self, rows: ClassRows, effective: f64) -> f64 {
        let totals = self.totals(rows);
        let unit = totals.iter().map(|totals| totals[0]).sum::<f64>() / effective;
        let evidence = |(deviation, odds): (f64, f64)| {
            let of_class = |&[observed, expected, squares]: &[f64; 3]| {
                // The curvature grows on the way to a total that was not expected.
                let slope = (observed - expected) / unit;
                let curvature = (expected - squares) / unit + slope.max(0.0) / 2.0;
                let variance = deviation * deviation;
                slope * slope / (curvature + variance.recip()) - log(1.0 + curvature * variance)
            };
            log(odds) + totals.iter().map(of_class).sum::<f64>() / 2.0
        };
        let evidences = prior::SEGMENT_BIASES.map(evidence);
        let best = evidences.into_iter().fold(f64::MIN, f64::max);
        let shares = evidences.map(|evidence| exp(evidence - best));
        let variances =
            shares.iter().zip(prior::SEGMENT_BIASES).map(|(share, (s, _))| share * s * s);
        let deviation = (variances.sum::<f64>() / shares.iter().sum::<f64>()).sqrt();
        if deviation.is_normal() { deviation } else { prior::NEAR_POOLED.bias }
    }

    /// A sample has few rows of each class, so this moves the biases by the totals of all `rows`.
    pub(super) fn balance(
        &mut self,
        rows: ClassRows,
        sample: &ClassSample,
        deviation: f64,
        interrupt: Interrupt,
    ) {
        const PASSES: usize = 3;
        /// A pass leaves a small part of what it moves.
        const SETTLED: f64 = 0.1;
        let width = self.corrections.len() / rows.scores.len();
        for _ in (0..PASSES).take_while(|_| !interrupt.is_requested()) {
            let mut largest = 0f64;
            for (class, [observed, expected, squares]) in self.totals(rows).into_iter().enumerate()
            {
                // The expected total grows with this power of the class's odds.
                let (power, members) = (1.0 - squares / expected, sample.members[class]);
                let step = log(observed / expected) * members
                    / (members * power + 1.0 / (deviation * deviation));
                let step = if step.is_finite() { step.clamp(-1.0, 1.0) } else { 0.0 };
                self.corrections[class * width] += step;
                largest = largest.max(step.abs());
            }
            if largest < SETTLED {
                break;
            }
        }
    }

    /// For each class, the weighted sums of its labels, its probabilities and their squares. They
    /// are added as whole numbers, so the order of the rows does not matter.
    fn totals(&self, rows: ClassRows) -> Vec<[f64; 3]> {
        const ONE: f64 = (1u64 << 40) as f64;
        let (classes, weights) = (rows.scores.len(), rows.weights);
        let heaviest = weights.weights.map_or(1.0, |all| all.iter().copied().fold(0.0, max));
        let of_chunk = |chunk: Range<usize>| {
            let mut sums = vec![[0i128; 3]; classes];
            Self::in_lanes(
                |_| self,
                rows.scores,
                chunk,
                |own, chances: &[[f64; 16]]| {
                    for (lane, row) in own.enumerate() {
                        let weight = ONE * (weights.weight(row) / heaviest);
                        let count = to_fixed(weights.count(row)) >> 44;
                        let whole = |value: f64| count * i128::from((weight * value) as i64);
                        sums[rows.labels[row] as usize][0] += whole(1.0);
                        for (sums, chance) in sums.iter_mut().zip(chances) {
                            sums[1] += whole(chance[lane]);
                            sums[2] += whole(chance[lane] * chance[lane]);
                        }
                    }
                },
            );
            sums
        };
        let join = |mut sums: Vec<[i128; 3]>, other: Vec<[i128; 3]>| {
            let pairs = sums.as_flattened_mut().iter_mut().zip(other.as_flattened());
            pairs.for_each(|(sum, other)| *sum += other);
            sums
        };
        let sums = in_chunks(rows.labels.len(), of_chunk, join);
        sums.into_iter().map(|sums| sums.map(|sum| sum as f64)).collect()
    }
}
