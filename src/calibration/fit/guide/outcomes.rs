//! The guide for numeric outcomes: an [`Average`] of least-squares models.

use super::average::Average;
use super::axis::{Axis, Bin, pool};
use super::factor::{Positives, factors};
use super::model::Likelihood;
use super::priors::{Normal, outcomes as prior};
use crate::calibration::fit::balance::balancing_odds;
use crate::calibration::fit::outcomes::OutcomeSummary;
use crate::calibration::fit::path::{Hold, Path, hold_loosely};
use crate::calibration::fit::polyline::Polyline;
use crate::calibration::fit::steps::Step;
use crate::calibration::float::{along, between, share};
use crate::calibration::rows::Point;

/// The part of the guide that rises evenly over the range, so that it keeps the scores' ranking.
const LEAST_RISE: f64 = 1e-5;

#[derive(Debug, Clone)]
pub struct OutcomeGuide {
    pub curve: Polyline,
    pub hold: Hold,
    pub spread: Spread,
    /// All zero if outcomes can be negative, if too few are positive, and in format 2.
    pub positives: Positives,
}

/// How outcomes vary.
#[derive(Debug, Clone, Copy)]
pub struct Spread {
    /// The range that outcomes are clipped to. The other fields are shares of it.
    pub range: (f64, f64),
    pub mean: f64,
    pub deviation: f64,
    /// The deviation around a straight line.
    pub noise: f64,
}

impl Spread {
    fn of(points: &[Bin], squares: f64, axis: &Axis, range: (f64, f64)) -> Self {
        let rows: f64 = points.iter().map(|point| point.weight).sum();
        let mean = points.iter().map(|point| point.total).sum::<f64>() / rows;
        let variance = (squares / rows - mean * mean).max(1e-14);
        let moment = |point: &Bin| (point.x - axis.mean) * (point.total - point.weight * mean);
        let slope = points.iter().map(moment).sum::<f64>() / rows / axis.deviation;
        let noise = (variance - slope * slope).max(1e-8 * variance).sqrt();
        Self { range, mean, deviation: variance.sqrt(), noise }
    }

    fn mean_outcome(&self) -> f64 {
        along(self.range.0, self.range.1, self.mean)
    }

    /// The noise as a share of a range that holds this one.
    fn noise_within(&self, (low, high): (f64, f64)) -> f64 {
        let [start, end] = [self.range.0, self.range.1].map(|end| share(low, high, end));
        if low < high { self.noise * (end - start) } else { self.noise }
    }
}

impl OutcomeGuide {
    /// `range` is what the summary's outcomes are shares of, and the guide stays within `limits`.
    /// Without a `parent`, the curve to stay near is "the model is already right".
    pub fn fit(
        summary: &OutcomeSummary,
        range: (f64, f64),
        limits: (f64, f64),
        parent: Option<&Self>,
    ) -> Self {
        let (mut axis, points) = Axis::new(&summary.points, summary.scores.ends(), false);
        // A segment's range is the pooled one, which a low sentinel would drive its lines down to.
        axis.extend_to_ends([parent.is_none(), true]);
        let rows: f64 = points.iter().map(|point| point.weight).sum();
        let (bins, mut spread) =
            (pool(&points, 64, 1), Spread::of(&points, summary.squares, &axis, range));
        let (mut factor, mut largest_unit) = (1.0, f64::INFINITY);
        if let Some(parent) = parent {
            let noise_factor;
            (factor, noise_factor) = parent.scale_to(summary, rows, spread.mean_outcome());
            // Few rows of skewed outcomes mostly understate their noise.
            spread.noise = spread.noise.max(noise_factor * parent.spread.noise_within(range));
            spread.deviation = spread.deviation.max(spread.noise);
            // The noise of claims is many times their mean, and no measure of a likely shift.
            if parent.positives.frequency > 0.0 && range.0 < range.1 {
                largest_unit = factor * parent.spread.mean_outcome() / (range.1 - range.0);
            }
        }

        let has_lines = parent.is_none() || rows >= prior::ROWS_FOR_LINES;
        let inherited = parent.iter().flat_map(|parent| &parent.curve.0).map(|knot| knot.from);
        let knots = match parent {
            Some(parent) if !has_lines => axis.knots_of(&parent.curve),
            _ => axis.knots(&bins, 0, inherited),
        };
        let regressors = |(score, x): (f64, f64)| {
            let expected = parent.map_or(axis.linked(x), |parent| factor * parent.curve.at(score));
            (x, share(range.0, range.1, expected))
        };
        let at_bins: Vec<_> =
            bins.iter().map(|bin| regressors((axis.score(bin.x), bin.x))).collect();
        let at_knots: Vec<_> = knots.iter().copied().map(regressors).collect();

        let Spread { mean, deviation, noise, .. } = spread;
        let mut average = Average::new(
            Likelihood::Normal(noise * noise),
            parent.is_some(),
            &bins,
            &at_bins,
            &at_knots,
        );
        average.add_ladder(
            parent.map_or(&prior::NEAR_SCORES, |_| &prior::NEAR_POOLED),
            noise.min(largest_unit),
        );
        if has_lines {
            let line = [Normal { mean, deviation }, Normal::around_zero(deviation)];
            average.add_line(line, 1.0, |x| axis.standardise(x));
            average.add_bent_lines(&axis, line, prior::BENDS.map(|bend| bend * deviation));
        }
        let mut values = average.curve();
        values.iter_mut().for_each(|value| *value = along(range.0, range.1, *value));
        if rows >= prior::ROWS_FOR_BOUNDS {
            hold_loosely(&summary.bounds, limits, knots.iter().map(|knot| knot.0).zip(&mut values));
        }
        let curve = rising_outcomes(&knots, values, range, limits);

        let hold = match parent {
            Some(_) => Hold::Widened,
            None => {
                let path = Path::new(&summary.bounds, &curve, limits, Hold::UNSHIFTED);
                let weighed = summary.points.iter().map(|point| (point.score, point.weight));
                Hold::Exact { odds: balancing_odds(&path, weighed) }
            }
        };
        let is_known = |own: &Positives| own.frequency * rows >= prior::POSITIVE_ROWS;
        Self {
            curve,
            hold,
            spread,
            positives: summary.positives.filter(is_known).unwrap_or_default(),
        }
    }

    /// The factors of this guide and of its noise in a segment that has this `mean` outcome.
    fn scale_to(&self, segment: &OutcomeSummary, rows: f64, mean: f64) -> (f64, f64) {
        let Some(own) = segment.positives.filter(|_| self.positives.frequency > 0.0) else {
            return (1.0, 1.0);
        };
        let part = |point: &Point| point.weight / rows * self.curve.at(point.score);
        let expected: f64 = segment.points.iter().map(part).sum();
        let level = expected / self.spread.mean_outcome();
        let [frequency, severity] = factors(own, rows, self.positives, level);
        // The factor goes no further than the segment's total does.
        let observed = Some(mean / expected).filter(|ratio| ratio.is_finite()).unwrap_or(1.0);
        let factor = (frequency * severity).max(observed.min(1.0)).min(observed.max(1.0));
        (factor, (frequency.sqrt() * severity).max(factor).min(1.0))
    }
}

/// Makes the values at the knots rise strictly, within the `limits`.
fn rising_outcomes(
    knots: &[(f64, f64)],
    values: Vec<f64>,
    (low, high): (f64, f64),
    limits: (f64, f64),
) -> Polyline {
    let (start, end) = if low < high { (low, high) } else { limits };
    let mut least = limits.0;
    let knot = |(at, (&(from, _), value)): (usize, (&(f64, f64), f64))| {
        let even = between(start, end, (at + 1) as f64 / (knots.len() + 1) as f64);
        let value = value.max(limits.0).min(limits.1);
        least = (value + (LEAST_RISE * even - LEAST_RISE * value)).clamp(least, limits.1);
        Step { from, value: least }
    };
    Polyline(knots.iter().zip(values).enumerate().map(knot).collect())
}
