//! Outcomes as shares of a range, the straight line through them, and what that line leaves over.
//!
//! The *skew* is the most that an outcome is of what the line, or else the mean, explains, both
//! counted from the lowest outcome; or the same from the highest. This is the project's own measure.

use std::ops::Range;

use super::axis::{Axis, Bin};
use crate::calibration::fit::outcomes::Scatter;
use crate::calibration::float::{along, max, share, within};
use crate::calibration::rows::OutcomeRows;
use crate::calibration::sums::in_chunks;
use crate::calibration::weights::Sums;

/// Points whose outcomes are clipped to a range, and are shares of it.
pub struct Shares {
    pub range: (f64, f64),
    pub points: Vec<Bin>,
    scatters: Vec<Scatter>,
    pub rows: f64,
    pub mean: f64,
    /// Of the least-squares line, for each unit of the axis.
    slope: f64,
    centre: f64,
}

impl Shares {
    pub fn new(range: (f64, f64), points: Vec<Bin>, scatters: Vec<Scatter>, axis: &Axis) -> Self {
        let rows: f64 = points.iter().map(|point| point.weight).sum();
        let mean = points.iter().map(|point| point.total).sum::<f64>() / rows;
        let moment = |point: &Bin| (point.x - axis.mean) * (point.total - point.weight * mean);
        let slope =
            points.iter().map(moment).sum::<f64>() / rows / (axis.deviation * axis.deviation);
        Self { range, points, scatters, rows, mean, slope, centre: axis.mean }
    }

    /// The same in a range that holds this one, and that every clipped outcome reaches.
    pub fn unclipped(&self, range: (f64, f64), axis: &Axis) -> Self {
        let [start, end] = [self.range.0, self.range.1].map(|end| share_of(range, end));
        let moved = |(point, scatter): (&Bin, &Scatter)| {
            let ([below, above], scale) = (scatter.clipped, end - start);
            // Outcomes that were clipped from above are at 1, unless the range had no length.
            let at_top = if scale > 0.0 { above } else { 0.0 };
            let (inside, sum) = (point.weight - below - above, scale * (point.total - at_top));
            let squares =
                start * (start * inside + 2.0 * sum) + scale * scale * (scatter.squares - at_top);
            (
                Bin { total: start * inside + sum + above, ..*point },
                Scatter { squares: squares + above, ..*scatter },
            )
        };
        let (points, scatters) = self.points.iter().zip(&self.scatters).map(moved).unzip();
        Self::new(range, points, scatters, axis)
    }

    pub fn mean_outcome(&self) -> f64 {
        along(self.range.0, self.range.1, self.mean)
    }

    /// The straight line at a position.
    pub fn line(&self, x: f64) -> f64 {
        self.mean + self.slope * (x - self.centre)
    }

    pub fn variance(&self) -> f64 {
        let squares: f64 = self.scatters.iter().map(|scatter| scatter.squares).sum();
        (squares / self.rows - self.mean * self.mean).max(1e-14)
    }

    /// The variance around the line, if that at each position is `relative` times as large.
    pub fn residual_variance(&self, relative: impl Fn(f64) -> f64) -> f64 {
        let part = |(point, scatter): (&Bin, &Scatter)| {
            let line = self.line(point.x);
            (scatter.squares - line * (2.0 * point.total - point.weight * line)) / relative(point.x)
        };
        let squares: f64 = self.points.iter().zip(&self.scatters).map(part).sum();
        (squares / self.rows).max(1e-8 * self.variance())
    }

    /// The skew of the `rows`, or any number up to `least` if it is no more than that.
    pub fn skew(&self, rows: OutcomeRows, axis: &Axis, least: f64) -> f64 {
        let (low, high) = (self.mean, 1.0 - self.mean);
        if self.range.0 == self.range.1 || least * low.min(high) >= 1.0 {
            return 0.0;
        }
        let of_row = |row: usize| {
            let (outcome, line) = self.of_row(rows, row, axis);
            max(outcome / max(line, low), (1.0 - outcome) / max(1.0 - line, high))
        };
        let of_chunk = |chunk: Range<usize>| chunk.map(of_row).fold(0.0, f64::max);
        in_chunks(rows.scores.len(), of_chunk, max)
    }

    /// How many times its variance a weighted mean has, against one whose weights say nothing of
    /// the residuals `r`: `(Σ w² r² / Σ w r²) / (Σ w² / Σ w)`. Brief exposures have large rates.
    pub fn design_effect(&self, rows: OutcomeRows, axis: &Axis) -> f64 {
        let Some(weights) = rows.weights.weights else { return 1.0 };
        let heaviest = weights.iter().copied().fold(0.0, max);
        let of_chunk = |chunk: Range<usize>| {
            let mut sums = [Sums::default(); 2];
            for row in chunk {
                let (outcome, line) = self.of_row(rows, row, axis);
                let (weight, count) = (weights[row] / heaviest, rows.weights.count(row));
                let residual = within(outcome - line, -1.0, 1.0);
                sums[0].add_row(weight, count * residual * residual);
                sums[1].add_row(weight, count);
            }
            sums
        };
        let join = |mut sums: [Sums; 2], other: [Sums; 2]| {
            sums.iter_mut().zip(other).for_each(|(sums, other)| sums.add(other));
            sums
        };
        let [residuals, all] = in_chunks(weights.len(), of_chunk, join);
        residuals.unit() / all.unit()
    }

    /// A row's outcome, and the line at its score.
    #[inline(always)]
    fn of_row(&self, rows: OutcomeRows, row: usize, axis: &Axis) -> (f64, f64) {
        let outcome = within(rows.outcomes[row], self.range.0, self.range.1);
        (share_of(self.range, outcome), self.line(axis.position(rows.scores[row])))
    }
}

#[inline(always)]
fn share_of((low, high): (f64, f64), outcome: f64) -> f64 {
    if low < high { share(low, high, outcome) } else { 0.0 }
}
