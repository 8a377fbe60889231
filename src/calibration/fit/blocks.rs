//! The blocks of the plain isotonic fit.

use super::diagram::Diagram;
use super::prune::{self, WeightedBucket};
use crate::calibration::mass::{BinaryMass, Counts, FixedPoint};
use crate::calibration::rows::Rows;
use crate::calibration::weights::Weights;

/// Neighbouring scores that the fit gives one value.
#[derive(Debug, Clone, Copy)]
pub struct IsotonicBlock {
    pub low: f64,
    pub high: f64,
    /// The block's part of the total weight.
    pub share: f64,
    pub rate: f64,
}

/// Fits the rows and gives the blocks in order. Needs at least one row.
pub fn blocks(rows: Rows) -> Vec<IsotonicBlock> {
    if rows.weights.is_plain() {
        return blocks_of(&prune::in_memory::<Counts>(rows).diagram);
    }
    // Only ratios matter here, so tiny weights can use the whole fixed-point range.
    let totals = (0..rows.len()).map(|row| rows.weights.total(row));
    let largest = totals.clone().fold(0.0, f64::max);
    let scale = FixedPoint::fitting(largest, 60 - rows.len().ilog2() - 1);
    let counts: Vec<f64> = totals.map(|total| scale.apply(total)).collect();
    let weights = Weights { weights: None, counts: Some(&counts) };
    blocks_of(&prune::in_memory::<WeightedBucket>(Rows { weights, ..rows }).diagram)
}

fn blocks_of<M: BinaryMass>(diagram: &Diagram<M>) -> Vec<IsotonicBlock> {
    let weight = |mass: M| mass.by_label().iter().sum::<f64>();
    let hull = diagram.hull();
    let total = weight(hull[hull.len() - 1].total);
    hull.windows(2)
        .map(|edge| {
            let mass = edge[1].total - edge[0].total;
            IsotonicBlock {
                low: diagram.corners[edge[0].index].above,
                high: diagram.corners[edge[1].index].below,
                share: weight(mass) / total,
                rate: mass.slope(),
            }
        })
        .collect()
}
