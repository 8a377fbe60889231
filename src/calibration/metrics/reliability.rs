//! The reliability table, with Jeffreys' test and a band for each bin.

use super::Band;
use super::bins::{Binning, Edges, design_effect};
use super::label_weights::event_factor;
use super::limits::{Claims, margins, skew};
use crate::calibration::distributions::{beta_cdf, student_quantile};
use crate::calibration::mass::FixedPoint;
use crate::calibration::sums::{Outcome, Predictions, Row};
use crate::calibration::weights::shifted;
use crate::calibration::width::Width;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ReliabilityBin {
    pub mean_prediction: f64,
    pub mean_outcome: f64,
    pub weight: f64,
    /// The rows and their total outcome, by count alone.
    pub rows: f64,
    pub events: f64,
    /// How many rows say as much as one independent row.
    design_effect: f64,
    pub band: Option<[f64; 2]>,
}

impl ReliabilityBin {
    /// The chance that the true rate is at most the mean probability, under Jeffreys' prior (ECB,
    /// 2019). It is small if there are too many events.
    pub fn jeffreys_p_value(&self) -> f64 {
        let [rows, events] =
            [self.rows, self.events].map(|count| count.round() / self.design_effect);
        if events == 0.0 && self.mean_prediction == 0.0 {
            return 1.0;
        }
        beta_cdf(events + 0.5, rows - events + 0.5, self.mean_prediction.min(1.0))
    }
}

#[derive(Debug, Clone, Copy, serde::Deserialize)]
pub struct BinBand {
    band: Band,
    level: f64,
}

impl Edges {
    /// Every bin, of which some may have no rows.
    fn bins<Y: Outcome>(&self, rows: &Predictions<Y>, scale: FixedPoint) -> Vec<ReliabilityBin> {
        let sums = self.sums(rows, |_, row| {
            let Row { prediction, outcome, weight } = row.scaled(scale);
            [weight * prediction, weight * outcome, weight, 1.0, outcome]
        });
        let bin = |[predictions, outcomes, weight, count, events]: [f64; 5]| ReliabilityBin {
            mean_prediction: scale.undo(predictions / weight),
            mean_outcome: scale.undo(outcomes / weight),
            weight: rows.weight_scale.undo(weight),
            rows: count,
            events,
            design_effect: 1.0,
            band: None,
        };
        sums.into_iter().map(bin).collect()
    }
}

/// The bins that hold rows. The last includes 1.
///
/// A band is found among rows as they were sampled, and weighted again. There a row's chance is
/// `q`, and a consistency band has the variance `Σ w₀² q (1 - q) / (Σ w₀)²`. A confidence band is
/// that of Agresti and Coull (1998) on Kish's effective number of rows. Clusters multiply both
/// variances by the bin's design effect.
pub fn of_events(
    rows: Predictions<bool>,
    width: Width,
    binning: &Binning,
    band: Option<BinBand>,
) -> Vec<ReliabilityBin> {
    let mut edges = Edges::new(&rows, binning, [0.0, 1.0], width);
    if let Binning::Edges(given) = binning {
        edges.0.truncate(given.partition_point(|&edge| edge < 1.0));
    }
    let mut bins = edges.bins(&rows, FixedPoint::ONE);
    if let Some(clusters) = rows.clusters {
        for (bin, squares) in bins.iter_mut().zip(edges.squared_residuals(&rows, clusters)) {
            bin.design_effect = design_effect(squares);
        }
    }
    if let Some(BinBand { band, level }) = band {
        let (factor, z) = (event_factor(&rows), student_quantile(level, f64::INFINITY));
        let sampled = |rate: f64| shifted(rate.min(1.0), factor.recip());
        let sums = edges.sums(&rows, |_, Row { prediction, outcome, weight }| {
            let (base, q) =
                (if outcome > 0.0 { weight / factor } else { weight }, sampled(prediction));
            [base, base * base, base * base * q * (1.0 - q)]
        });
        for (bin, [weight, squares, variance]) in bins.iter_mut().zip(sums) {
            let [squares, variance] = [squares, variance].map(|sum| sum * bin.design_effect);
            let (centre, error) = match band {
                Band::Consistency => (sampled(bin.mean_prediction), variance.sqrt() / weight),
                Band::Confidence => {
                    let (effective, all) =
                        (weight * weight / squares, weight * weight / squares + z * z);
                    let centre = (effective * sampled(bin.mean_outcome) + z * z / 2.0) / all;
                    (centre, (centre * (1.0 - centre) / all).sqrt())
                }
            };
            bin.band = Some([-z, z].map(|z| shifted((centre + z * error).clamp(0.0, 1.0), factor)));
        }
    }
    bins.retain(|bin| bin.rows > 0.0);
    bins
}

/// The bins that hold rows. A band has the [`margins`] of the bin's mean residual.
pub fn of_amounts(
    rows: Predictions<f64>,
    width: Width,
    binning: &Binning,
    band: Option<BinBand>,
) -> Vec<ReliabilityBin> {
    let binning =
        if let &Binning::Default(bins) = binning { &Binning::Quantile(bins) } else { binning };
    let ([low, high], scale) =
        (rows.maxima(|row| [-row.prediction, row.prediction]), rows.value_scale());
    let width = if width == Width::Integer { Width::Double } else { width };
    let edges = Edges::new(&rows, binning, [-low, high], width);
    let mut bins = edges.bins(&rows, scale);
    if let Some(BinBand { band, level }) = band {
        let centred = |bin: usize, row: Row| {
            let mean = scale.apply(bins[bin].mean_outcome) - scale.apply(bins[bin].mean_prediction);
            row.scaled(scale).residual(1.0) - row.weight * mean
        };
        let sums = edges.sums(&rows, |bin, row| {
            let e = centred(bin, row);
            let [total, size, square] = Claims::terms(row.weight * scale.apply(row.outcome));
            [row.weight, e * e, e * e * e, total, size, square]
        });
        let mut clusters = rows
            .clusters
            .map(|clusters| edges.cluster_moments(&rows, clusters, centred).into_iter());
        for (bin, [weight, of_rows, cubes, claims @ ..]) in bins.iter_mut().zip(sums) {
            let moments = clusters.as_mut().and_then(Iterator::next);
            let [terms, squares, cubes] = moments.unwrap_or([bin.rows, of_rows, cubes]);
            bin.band = margins(
                terms,
                squares.max(of_rows),
                skew(squares, cubes),
                Claims::of(claims),
                level,
            )
            .map(|margins| {
                let [below, above] = margins.map(|margin| scale.undo(margin / weight));
                match band {
                    Band::Consistency => [bin.mean_prediction - above, bin.mean_prediction - below],
                    Band::Confidence => [bin.mean_outcome + below, bin.mean_outcome + above],
                }
            });
        }
    }
    bins.retain(|bin| bin.rows > 0.0);
    bins
}

/// The weighted mean gap between prediction and outcome.
pub fn mean_gap(bins: &[ReliabilityBin]) -> f64 {
    let gaps = bins.iter().map(|bin| bin.weight * (bin.mean_prediction - bin.mean_outcome).abs());
    gaps.sum::<f64>() / bins.iter().map(|bin| bin.weight).sum::<f64>()
}
