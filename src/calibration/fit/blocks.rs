//! The blocks of the plain isotonic fit.

use super::buckets;
use super::diagram::Diagram;
use crate::calibration::mass::{BinaryMass, Counts, Scale, Weighted};
use crate::calibration::rows::Rows;

/// Neighbouring scores that the fit gives one value.
#[derive(Debug, Clone, Copy)]
pub struct Block {
    pub low: f64,
    pub high: f64,
    /// The block's part of the total weight.
    pub share: f64,
    pub rate: f64,
}

pub fn blocks(rows: Rows) -> Vec<Block> {
    let Some(weights) = rows.weights else {
        return blocks_of(&buckets::diagram::<Counts>(rows), |mass| mass.weight as f64);
    };
    // Only ratios of weights matter here, so tiny ones can use the whole fixed-point range.
    let largest = weights.iter().copied().fold(0.0, f64::max);
    let scale = Scale::fitting(largest * weights.len() as f64, 60);
    let weights: Vec<f64> = weights.iter().map(|&weight| scale.apply(weight)).collect();
    let diagram = buckets::diagram::<Weighted>(Rows { weights: Some(&weights), ..rows });
    blocks_of(&diagram, |mass| mass.weight as f64)
}

fn blocks_of<M: BinaryMass>(diagram: &Diagram<M>, weight: impl Fn(M) -> f64) -> Vec<Block> {
    let hull = diagram.hull();
    let total = weight(hull[hull.len() - 1].total);
    hull.windows(2)
        .map(|edge| {
            let mass = edge[1].total - edge[0].total;
            Block {
                low: diagram.corners[edge[0].index].above,
                high: diagram.corners[edge[1].index].below,
                share: weight(mass) / total,
                rate: mass.slope(),
            }
        })
        .collect()
}
