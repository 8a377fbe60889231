//! The guide for numeric outcomes.

use super::average::{Priors, average};
use super::axis::{Axis, Bin, pool};
use super::model::Likelihood;
use crate::calibration::fit::outcomes::Survey;
use crate::calibration::fit::polyline::Polyline;
use crate::calibration::fit::steps::Step;
use crate::calibration::float::{along, between, share};

/// The part of the guide that rises evenly over the range, so that it keeps the scores' ranking.
const LEAST_RISE: f64 = 1e-5;

#[derive(Debug, Clone)]
pub struct OutcomeGuide {
    pub curve: Polyline,
    pub spread: Spread,
}

/// How outcomes vary. Segments take it from their parent, having too few rows to tell.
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
}

impl OutcomeGuide {
    /// `range` is what the survey's outcomes are shares of, and the guide stays within `limits`.
    /// Without a `parent`, the curve to stay near is "the model is already right".
    pub fn fit(
        survey: &Survey,
        range: (f64, f64),
        limits: (f64, f64),
        parent: Option<&Self>,
    ) -> Self {
        let (axis, points) = Axis::new(&survey.points, survey.ends, false);
        let own = || Spread::of(&points, survey.squares, &axis, range);
        let spread = parent.map_or_else(own, |parent| parent.spread);
        let bins = pool(&points, 64);
        let inherited = parent.iter().flat_map(|parent| &parent.curve.0).map(|knot| knot.from);
        let knots = axis.knots(&bins, 0, inherited);

        let (low, high) = range;
        let place = |(score, x): (f64, f64)| {
            let expected = parent.map_or(axis.linked(x), |parent| parent.curve.at(score));
            (x, share(low, high, expected))
        };
        let at_bins: Vec<_> = bins.iter().map(|bin| place((axis.score(bin.x), bin.x))).collect();
        let at_knots: Vec<_> = knots.iter().copied().map(place).collect();
        let Spread { mean, deviation, noise, .. } = spread;
        let priors = Priors {
            likelihood: Likelihood::Normal(noise * noise),
            near: [[0.05 * noise, 0.05], [0.3 * noise, 0.2]],
            trust: if parent.is_some() { 5.0 } else { 1.0 },
            level: (mean, deviation),
            slope: (0.0, deviation),
            has_line: true,
            damped: None,
            bends: &[0.1 * deviation, 0.4 * deviation],
        };
        let shares = average(&axis, &bins, &at_bins, &at_knots, &priors);

        let (start, end) = if low < high { range } else { limits };
        let mut least = limits.0;
        let knot = |(at, (&(from, _), share)): (usize, (&(f64, f64), f64))| {
            let even = between(start, end, (at + 1) as f64 / (knots.len() + 1) as f64);
            let value = along(low, high, share).max(limits.0).min(limits.1);
            least = (value + (LEAST_RISE * even - LEAST_RISE * value)).clamp(least, limits.1);
            Step { from, value: least }
        };
        Self { curve: Polyline(knots.iter().zip(shares).enumerate().map(knot).collect()), spread }
    }
}
