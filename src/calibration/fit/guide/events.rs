//! The guide for binary labels.

use super::average::{Priors, average};
use super::axis::{Axis, pool};
use super::model::Likelihood;
use crate::calibration::fit::binary::Survey;
use crate::calibration::fit::polyline::Polyline;
use crate::calibration::fit::steps::Step;
use crate::calibration::float::logit;
use crate::calibration::weights::shifted;

/// With fewer expected events or non-events, a segment's bounds would bias its estimate.
const FEWEST_EXPECTED: f64 = 20.0;
/// Fewer rows cannot tell bends from chance.
const ROWS_FOR_BENDS: f64 = 200.0;
/// How much the odds rise at least from knot to knot, so that the guide keeps the scores' ranking.
const LEAST_RISE: f64 = 1e-4;
const MARGIN: f64 = 1e-12;

/// Whether a segment has too few rows to depart from its parent. Counting its real events in
/// place of the expected ones would bias the segments that pass.
pub fn is_too_small(survey: &Survey, parent: &Polyline) -> bool {
    let (mut rows, mut expected) = (0.0, 0.0);
    for point in &survey.points {
        rows += point.weight;
        expected += point.weight * shifted(parent.at(point.score), survey.balance.odds().recip());
    }
    expected.min(rows - expected) < FEWEST_EXPECTED
}

/// Without a `parent`, the curve to stay near is "the model is already right".
pub fn fit(survey: &Survey, parent: Option<&Polyline>) -> Polyline {
    let Survey { points, ends, balance, .. } = survey;
    let in_logits = 0.0 <= ends[0] && ends[1] <= 1.0;
    let (axis, points) = Axis::new(points, *ends, in_logits);
    let rows: f64 = points.iter().map(|point| point.weight).sum();
    let bins = pool(&points, ((rows / 10.0) as usize).clamp(8, 64));
    let inherited = parent.iter().flat_map(|parent| &parent.0).map(|knot| knot.from);
    let knots = axis.knots(&bins, bins.len() / 2, inherited);

    // The models see effective rows, whose odds differ from those of the weighted population.
    let (odds, shift) = (balance.odds(), libm::log(balance.odds()));
    let place = |x: f64, score: &dyn Fn() -> f64| {
        (
            x,
            parent.map_or(axis.linked(x), |parent| logit(parent.at(score()))).clamp(-1e3, 1e3)
                - shift,
        )
    };
    let at_bins: Vec<_> = bins.iter().map(|bin| place(bin.x, &|| axis.score(bin.x))).collect();
    let at_knots: Vec<_> = knots.iter().map(|&(score, x)| place(x, &|| score)).collect();
    let priors = Priors {
        likelihood: Likelihood::Logistic,
        near: if parent.is_some() { [[0.1, 0.05], [0.4, 0.2]] } else { [[0.15, 0.08], [1.0, 0.4]] },
        trust: if parent.is_some() { 5.0 } else { 1.0 },
        level: (0.0, 3.0),
        slope: (1.2, 1.5),
        // On log odds, the curves near the scores themselves are lines already.
        has_line: !in_logits || parent.is_some() || rows >= ROWS_FOR_BENDS,
        damped: Some((0.9, 0.7)),
        bends: if rows < ROWS_FOR_BENDS { &[] } else { &[0.3, 1.0] },
    };
    let rates = average(&axis, &bins, &at_bins, &at_knots, &priors);

    let mut least = 0.0;
    let knot = |(&(from, _), rate): (&(f64, f64), f64)| {
        let value = shifted(rate, odds).clamp(MARGIN, 1.0 - MARGIN).max(least);
        least = value + LEAST_RISE * value * (1.0 - value);
        Step { from, value }
    };
    Polyline(knots.iter().zip(rates).map(knot).collect())
}
