//! Pointwise bands for the CORP curve, from refits on redrawn labels.

use std::cmp::Ordering;

use rand::{RngExt, SeedableRng};
use rand_distr::Binomial;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::corp::CurvePoint;
use crate::calibration::fit::hull::{lower_hull, totals};
use crate::calibration::float::between;
use crate::calibration::mass::{Mass, Slope};
use crate::calibration::rows::{Case, Rows};

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Band {
    /// Where the curve would lie if the probabilities were calibrated.
    Consistency,
    /// Where the curve would lie if it were the truth.
    Confidence,
}

#[derive(Debug, Clone, Copy, serde::Deserialize)]
pub struct Resampling {
    pub band: Band,
    pub level: f64,
    pub resamples: usize,
    pub seed: u64,
}

/// A refit is one random draw of many, so it needs no exact sums.
impl Slope for Mass<f64, f64> {
    fn cmp_slope(self, other: Self) -> Ordering {
        (self.sum * other.weight).partial_cmp(&(other.sum * self.weight)).unwrap_or(Ordering::Equal)
    }

    fn slope(self) -> f64 {
        self.sum / self.weight
    }
}

/// Labels that are drawn independently and weigh the same.
#[derive(Clone, Copy)]
struct Draws {
    labels: u64,
    share: f64,
}

/// The lower and upper end of the band at each point of `curve`.
pub fn band(rows: Rows, curve: &[CurvePoint], options: Resampling) -> Vec<(f64, f64)> {
    let (draws, lengths) = draws(rows, curve);
    let mut seeds = Pcg64Mcg::seed_from_u64(options.seed);
    let generators: Vec<Pcg64Mcg> =
        (0..options.resamples).map(|_| Pcg64Mcg::from_rng(&mut seeds)).collect();

    let refit = |(resample, mut rng): (usize, Pcg64Mcg)| {
        let mut rest = &draws[..];
        let masses = curve.iter().zip(&lengths).map(|(point, &length)| {
            let rate = match options.band {
                Band::Consistency => point.probability,
                Band::Confidence => point.estimate,
            };
            let own = rest.split_off(..length).unwrap_or_default();
            own.iter().fold(Mass::default(), |mass, draws| mass + draws.sample(rate, &mut rng))
        });
        let hull = lower_hull(totals(masses));
        // A block too light to change the running total has no slope, and counts as 0.
        let rate =
            |mass: Mass<f64, f64>| if mass.weight > 0.0 { mass.slope().min(1.0) } else { 0.0 };
        hull.windows(2)
            .map(|edge| (edge[0].index, resample, rate(edge[1].total - edge[0].total)))
            .collect::<Vec<_>>()
    };
    let mut changes: Vec<_> = generators.into_par_iter().enumerate().flat_map_iter(refit).collect();
    changes.sort_unstable_by_key(|&(point, ..)| point);

    let tail = (1.0 - options.level) / 2.0;
    let mut values = vec![0.0; options.resamples];
    let mut band = Vec::with_capacity(curve.len());
    let mut ends = (0.0, 0.0);
    for changes in changes.chunk_by(|a, b| a.0 == b.0) {
        band.resize(changes[0].0, ends);
        changes.iter().for_each(|&(_, resample, value)| values[resample] = value);
        let mut shuffled = values.clone();
        ends = (quantile(&mut shuffled, tail), quantile(&mut shuffled, 1.0 - tail));
    }
    band.resize(curve.len(), ends);
    band
}

/// What to draw, and how many of those belong to each point. Whole weights are counts of rows;
/// otherwise each row gets one label and keeps its weight.
fn draws(rows: Rows, curve: &[CurvePoint]) -> (Vec<Draws>, Vec<usize>) {
    let total: f64 = curve.iter().map(|point| point.weight).sum();
    if rows.weights.unwrap_or_default().iter().all(|weight| weight.fract() == 0.0) {
        let counted = |point: &CurvePoint| Draws { labels: point.weight as u64, share: 1.0 };
        return (curve.iter().map(counted).collect(), vec![1; curve.len()]);
    }
    let mut cases = rows.sorted();
    let order = |ties: &mut [Case]| {
        ties.sort_unstable_by(|a, b| a.value.abs().total_cmp(&b.value.abs()));
        ties.len()
    };
    let lengths = cases.chunk_by_mut(Case::ties).map(order).collect();
    (
        cases.iter().map(|case| Draws { labels: 1, share: case.value.abs() / total }).collect(),
        lengths,
    )
}

impl Draws {
    fn sample(self, rate: f64, rng: &mut Pcg64Mcg) -> Mass<f64, f64> {
        let events = match self.labels {
            1 => u64::from(rng.random::<f64>() < rate),
            labels => rng.sample(Binomial::new(labels, rate).expect("a rate is a probability")),
        };
        Mass { weight: self.labels as f64 * self.share, sum: events as f64 * self.share }
    }
}

/// With linear interpolation, as NumPy and R do by default.
fn quantile(values: &mut [f64], level: f64) -> f64 {
    let position = level * (values.len() - 1) as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    between(low, above.iter().copied().reduce(f64::min).unwrap_or(low), position.fract())
}
