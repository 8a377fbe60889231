//! Outcomes as shares of a range, the straight line through them, and what that line leaves over.
//!
//! The *skew* is the most that an outcome is of what the line, or else the mean, explains, both
//! counted from the lowest outcome; or both from the highest. This is the project's own measure.

use std::ops::Range;

use super::axis::{Axis, Bin};
use crate::calibration::fit::outcomes::Scatter;
use crate::calibration::float::{along, max, share_or_zero, within};
use crate::calibration::lookup::Backend;
use crate::calibration::mass::{fixed_halves, from_halves};
use crate::calibration::rows::OutcomeRows;
use crate::calibration::sums::in_chunks;

/// Points whose outcomes are clipped to a range, and are shares of it.
pub struct Shares {
    pub range: (f64, f64),
    pub points: Vec<Bin>,
    scatters: Vec<Scatter>,
    pub rows: f64,
    pub mean: f64,
    /// The slope of the least-squares line, for each unit of the axis.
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

    /// These points as shares of a wider `range`, whose ends the clipped outcomes move to.
    pub fn unclipped(&self, range: (f64, f64), axis: &Axis) -> Self {
        let [start, end] = [self.range.0, self.range.1].map(|end| share_or_zero(range, end));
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
    #[inline(always)]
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
        let of_chunk = |chunk: Range<usize>| {
            let mut skew = 0.0;
            self.in_blocks(
                rows,
                chunk,
                axis,
                #[inline(always)]
                |_, outcomes, lines| {
                    for (&outcome, &line) in outcomes.iter().zip(lines) {
                        let ratio =
                            max(outcome / max(line, low), (1.0 - outcome) / max(1.0 - line, high));
                        skew = max(ratio, skew);
                    }
                },
            );
            skew
        };
        in_chunks(rows.scores.len(), of_chunk, max)
    }

    /// How many times its variance a weighted mean has, against one whose weights say nothing of
    /// the residuals `r`: `(Σ w² r² / Σ w r²) / (Σ w² / Σ w)`. Brief exposures have large rates.
    pub fn design_effect(&self, rows: OutcomeRows, axis: &Axis) -> f64 {
        let Some(weights) = rows.weights.weights else { return 1.0 };
        let heaviest = weights.iter().copied().fold(0.0, max);
        let most = rows.weights.counts.map_or(1.0, |counts| counts.iter().copied().fold(0.0, max));
        let of_chunk = |chunk: Range<usize>| {
            let (given, mut sums) = (rows.weights.slice(chunk.clone()), [0i128; 4]);
            self.in_blocks(
                rows,
                chunk,
                axis,
                #[inline(always)]
                |start, outcomes, lines| {
                    // Whole numbers give one sum in any order.
                    let mut halves = [[0u64; 2]; 4];
                    for (row, (&outcome, &line)) in (start..).zip(outcomes.iter().zip(lines)) {
                        let (weight, residual) =
                            (given.weight(row) / heaviest, within(outcome - line, -1.0, 1.0));
                        let mass = weight * (given.count(row) / most);
                        let squares = mass * residual * residual;
                        for (sums, term) in
                            halves.iter_mut().zip([squares * weight, squares, mass * weight, mass])
                        {
                            let [high, low] = fixed_halves(term);
                            *sums = [sums[0] + high, sums[1] + low];
                        }
                    }
                    for (sum, [high, low]) in sums.iter_mut().zip(halves) {
                        *sum += from_halves(high, low);
                    }
                },
            );
            sums
        };
        let join = |a: [i128; 4], b: [i128; 4]| std::array::from_fn(|at| a[at] + b[at]);
        let [a, b, c, d] = in_chunks(weights.len(), of_chunk, join).map(|sum| sum.max(1) as f64);
        (a / b) / (c / d)
    }

    /// Hands `visit` each block of a `chunk`: its start within the chunk, its outcomes, and the
    /// line at its scores.
    #[inline(always)]
    fn in_blocks(
        &self,
        rows: OutcomeRows,
        chunk: Range<usize>,
        axis: &Axis,
        mut visit: impl FnMut(usize, &[f64], &[f64]),
    ) {
        const BLOCK: usize = 256;
        let (range, mut outcomes, mut lines) = (self.range, [0.0; BLOCK], [0.0; BLOCK]);
        let blocks =
            rows.outcomes[chunk.clone()].chunks(BLOCK).zip(rows.scores[chunk].chunks(BLOCK));
        Backend::fastest().run(
            #[inline(always)]
            || {
                for (at, (given, scores)) in blocks.enumerate() {
                    for (share, &outcome) in outcomes.iter_mut().zip(given) {
                        *share = share_or_zero(range, within(outcome, range.0, range.1));
                    }
                    for (line, &score) in lines.iter_mut().zip(scores) {
                        *line = self.line(axis.position(score));
                    }
                    visit(at * BLOCK, &outcomes[..given.len()], &lines[..given.len()]);
                }
            },
        );
    }
}
