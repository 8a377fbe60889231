//! One refit for the band of a regression: amounts drawn around given means, and their pools.
//!
//! Rows are summed in cells of neighbours. A cell's residual is drawn from a shifted gamma
//! distribution with the variance `φ₂ Σ w s²` and the third moment `φ₃ Σ w s³`, where `s` is the
//! prediction if all are positive and no outcome is negative, and otherwise 1. Each `φ` is that of
//! the nearest half of the cells. Fewer would not do: a stretch that lacks claims also lacks their
//! variance.

use rand::RngExt;
use rand_distr::Gamma;
use rand_pcg::Pcg64Mcg;

use super::Band;
use super::bins::Edges;
use super::corp::{Pool, pools};
use crate::calibration::mass::FixedPoint;
use crate::calibration::sums::{Predictions, add};

const MAX_CELLS: usize = 2000;
/// A gamma distribution with the greatest shape is as good as normal.
const SHAPES: [f64; 2] = [1e-6, 1e6];

/// A scaled weight, the weighted total to draw around, and the gamma distribution.
struct Cell {
    weight: f64,
    total: f64,
    shape: f64,
    /// The gamma's scale, with the sign of the skew.
    size: f64,
}

pub struct AmountRedraw {
    cells: Vec<Cell>,
    edges: Edges,
    pub scale: FixedPoint,
    /// No mean lies below this.
    pub floor: f64,
}

impl AmountRedraw {
    pub fn new(rows: &Predictions<f64>, band: Band) -> Self {
        let (edges, scale) = (Edges::of_equal_weight(rows, MAX_CELLS), rows.value_scale());
        let [prediction, outcome] =
            rows.maxima(|row| [-row.prediction, -row.outcome]).map(|low| -low);
        let is_proportional = prediction > 0.0 && outcome >= 0.0;
        let mut sums = edges.sums(rows, |_, row| {
            let row = row.scaled(scale);
            let (w, e) = (row.weight, row.residual(1.0));
            let s = if is_proportional { row.prediction } else { 1.0 };
            [w, w * row.prediction, w * row.outcome, e * e, e * e * e, w * s * s, w * s * s * s]
        });
        sums.remove(0);
        let fitted = pools(sums.iter().map(|&[weight, _, outcomes, ..]| [weight, outcomes]));
        let half = sums.len().div_ceil(2);
        let cell = |(at, &[weight, predictions, .., squares, cubes]): (usize, &[f64; 7])| {
            let near = &sums[at.saturating_sub(half / 2).min(sums.len() - half)..][..half];
            let [.., e2, e3, s2, s3] = near.iter().copied().fold([0.0; 7], add);
            let (variance, third) = (e2 / s2 * squares, e3 / s3 * cubes);
            // Unlike `clamp`, these turn the NaN of a cell without variance into a number.
            let shape = (4.0 * variance * (variance / third).powi(2)).min(SHAPES[1]).max(SHAPES[0]);
            let mean = match band {
                Band::Consistency => predictions / weight,
                Band::Confidence => {
                    fitted[fitted.partition_point(|pool| pool.start <= at) - 1].mean
                }
            };
            let total = if weight > 0.0 { weight * mean } else { 0.0 };
            Cell { weight, total, shape, size: (variance / shape).max(0.0).sqrt().copysign(third) }
        };
        let floor = if prediction.min(outcome) >= 0.0 { 0.0 } else { f64::NEG_INFINITY };
        Self { cells: sums.iter().enumerate().map(cell).collect(), edges, scale, floor }
    }

    pub fn cells(&self) -> usize {
        self.cells.len()
    }

    pub fn cell_of(&self, prediction: f64) -> usize {
        self.edges.bin_of(prediction) - 1
    }

    pub fn pools(&self, rng: &mut Pcg64Mcg) -> Vec<Pool> {
        pools(self.cells.iter().map(|&Cell { weight, total, shape, size }| {
            let drawn = rng.sample(Gamma::new(shape, 1.0).expect("the shape is positive"));
            [weight, total + size * (drawn - shape)]
        }))
    }
}
