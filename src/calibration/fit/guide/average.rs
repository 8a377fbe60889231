//! Averages curves by their evidence: two near a parent, a line, and a few with bends.

use std::f64::consts::LN_2;

use super::axis::{Axis, Bin, quantile};
use super::model::{Likelihood, Posterior, Terms};

const BENDS: usize = 8;
/// Log odds beyond about this count logarithmically.
const DAMPED_FROM: f64 = 1.5;
/// A curve with this much less log evidence than another has no share.
const NEGLIGIBLE: f64 = 5.0;

/// What is believed before the rows are seen. Pairs are a mean and a standard deviation.
pub struct Priors<'a> {
    pub likelihood: Likelihood,
    /// For each curve near the parent, the deviations of its level and of its relative slope.
    pub near: [[f64; 2]; 2],
    /// The prior odds of each of those against another curve.
    pub trust: f64,
    pub level: (f64, f64),
    /// For each standard deviation of the positions.
    pub slope: (f64, f64),
    /// Whether the line without bends takes part.
    pub has_line: bool,
    /// The slope of a line through damped log odds, for models that grow overconfident in the tails.
    pub damped: Option<(f64, f64)>,
    /// For each bent line, the deviation of its rise over an eighth of the rows.
    pub bends: &'a [f64],
}

/// A position, and the parent's prediction there.
pub type Place = (f64, f64);

struct Average<'a> {
    bins: &'a [Bin],
    at_bins: &'a [Place],
    at_knots: &'a [Place],
    likelihood: Likelihood,
    /// The sum of the curves and of their shares, relative to the best log evidence so far.
    sum: Vec<f64>,
    shares: f64,
    best: f64,
}

impl Average<'_> {
    fn add<const N: usize>(
        &mut self,
        prior: [(f64, f64); N],
        log_odds: f64,
        terms: impl Fn(Place) -> Terms<N>,
    ) {
        let design: Vec<Terms<N>> = self.at_bins.iter().copied().map(&terms).collect();
        let fit = Posterior::fit(self.bins, &design, prior, self.likelihood);
        let evidence = fit.log_evidence + log_odds;
        if !evidence.is_finite() || evidence < self.best - NEGLIGIBLE {
            return;
        }
        let best = self.best.max(evidence);
        let (old, new) = (libm::exp(self.best - best), libm::exp(evidence - best));
        for (sum, terms) in self.sum.iter_mut().zip(self.at_knots.iter().copied().map(terms)) {
            *sum = old * *sum
                + new * self.likelihood.expectation(fit.mean(&terms), || fit.variance(&terms));
        }
        (self.shares, self.best) = (old * self.shares + new, best);
    }
}

/// The expected label at each knot, which never falls.
pub fn average(
    axis: &Axis,
    bins: &[Bin],
    at_bins: &[Place],
    at_knots: &[Place],
    priors: &Priors,
) -> Vec<f64> {
    let Priors { likelihood, near, trust, level, slope, has_line, damped, bends } = *priors;
    let weight: f64 = bins.iter().map(|bin| bin.weight).sum();
    let mean = |value: &dyn Fn(Place) -> f64| {
        bins.iter().zip(at_bins).map(|(bin, &place)| bin.weight * value(place)).sum::<f64>()
            / weight
    };
    let sum = vec![0.0; at_knots.len()];
    let mut all =
        Average { bins, at_bins, at_knots, likelihood, sum, shares: 0.0, best: f64::NEG_INFINITY };

    let standard = |x: f64| (x - axis.mean) / axis.deviation;
    if has_line {
        all.add([level, slope], 0.0, |(x, _)| ([1.0, standard(x)], 0.0));
    }

    if let Some(slope) = damped {
        let feature = |x: f64| {
            let odds = axis.linked(x).clamp(-1e3, 1e3) / DAMPED_FROM;
            DAMPED_FROM * libm::log(odds.abs() + (odds * odds + 1.0).sqrt()).copysign(odds)
        };
        let centre = feature(axis.mean);
        all.add([level, slope], LN_2, |(x, _)| ([1.0, feature(x) - centre], 0.0));
    }

    let centre = mean(&|(_, parent)| parent);
    for deviations in near {
        let prior = deviations.map(|deviation| (0.0, deviation));
        all.add(prior, libm::log(trust), |(_, parent)| ([1.0, parent - centre], parent));
    }

    if !bends.is_empty() {
        let mut knots: [f64; BENDS + 1] =
            std::array::from_fn(|at| quantile(bins, weight * at as f64 / BENDS as f64));
        (knots[0], knots[BENDS]) = (0.0, 1.0);
        let ramp = |at: usize, x: f64| match knots[at + 1] - knots[at] {
            width if width > 0.0 => ((x - knots[at]) / width).clamp(0.0, 1.0),
            _ => 0.0,
        };
        let centres: [f64; BENDS] = std::array::from_fn(|at| mean(&|(x, _)| ramp(at, x)));
        for &bend in bends {
            let mut prior = [(0.0, bend); BENDS + 2];
            (prior[0], prior[1]) = (level, slope);
            let feature = |at: usize, x: f64| match at {
                0 => 1.0,
                1 => standard(x),
                _ => ramp(at - 2, x) - centres[at - 2],
            };
            all.add(prior, 0.0, |(x, _)| (std::array::from_fn(|at| feature(at, x)), 0.0));
        }
    }

    // Counts near 1e18 can leave every model singular. The bounds are then all that matters.
    let overall = bins.iter().map(|bin| bin.total).sum::<f64>() / weight;
    let value =
        |sum: f64| Some(sum / all.shares).filter(|value| value.is_finite()).unwrap_or(overall);
    rising(all.sum.iter().copied().map(value).collect())
}

/// Halfway between the least rising curve above and the greatest one below.
fn rising(mut values: Vec<f64>) -> Vec<f64> {
    let mut below = values.clone();
    (1..values.len()).for_each(|at| values[at] = values[at].max(values[at - 1]));
    (1..below.len()).rev().for_each(|at| below[at - 1] = below[at - 1].min(below[at]));
    values.iter_mut().zip(below).for_each(|(value, below)| *value = (*value + below) / 2.0);
    values
}
