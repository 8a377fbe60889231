//! The reliability table over bins of equal width.

use crate::calibration::rows::Rows;
use crate::calibration::width::Width;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bin {
    pub mean_probability: f64,
    pub event_rate: f64,
    pub weight: f64,
}

/// The bins that hold rows. Each is closed on the left, and the last on both sides. Edges are
/// rounded to the `width` of the probabilities, since Float32 0.7 lies below 0.7.
pub fn bins(rows: Rows, width: Width, bins: usize) -> Vec<Bin> {
    let inner: Vec<f64> = (1..bins).map(|bin| width.round(bin as f64 / bins as f64)).collect();
    let mut sums = vec![[0.0; 3]; bins];
    for (row, (&probability, &event)) in rows.scores.iter().zip(rows.events).enumerate() {
        let [probabilities, events, weights] =
            &mut sums[inner.partition_point(|&edge| edge <= probability)];
        let weight = rows.weights.total(row);
        *probabilities += weight * probability;
        *events += weight * f64::from(event);
        *weights += weight;
    }
    let bin = |[probabilities, events, weight]: [f64; 3]| {
        (weight > 0.0).then(|| Bin {
            mean_probability: probabilities / weight,
            event_rate: events / weight,
            weight,
        })
    };
    sums.into_iter().filter_map(bin).collect()
}

/// The weighted mean gap between probability and event rate.
pub fn mean_gap(bins: &[Bin]) -> f64 {
    let gaps = bins.iter().map(|bin| bin.weight * (bin.mean_probability - bin.event_rate).abs());
    gaps.sum::<f64>() / bins.iter().map(|bin| bin.weight).sum::<f64>()
}
