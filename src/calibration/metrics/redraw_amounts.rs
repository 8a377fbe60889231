//! One refit for the band of a regression: amounts drawn around given means, and their pools.
//!
//! Rows are summed in cells of neighbours. A cell's residual is drawn from a shifted gamma
//! distribution with the variance `φ₂ Σ w s²` and the third moment `φ₃ Σ w s³`, where `s` is the
//! prediction if all are positive and no outcome is negative, and otherwise 1. Each `φ` is that of
//! the nearest half of the cells. Fewer would not do: a stretch that lacks claims also lacks their
//! variance. Where amounts cannot be negative but that distribution could, a cell is drawn as a
//! Poisson number of exponential claims, with the same variance.

use rand::RngExt;
use rand_distr::{Gamma, Poisson};
use rand_pcg::Pcg64Mcg;

use super::Band;
use super::bins::Edges;
use super::corp::{Pool, pools};
use crate::calibration::mass::FixedPoint;
use crate::calibration::sums::{Predictions, add};

const MAX_CELLS: usize = 2000;
/// At most so many cells are wild, and only beside so many others that have an amount.
const MAX_WILD: usize = 5;
const MIN_ORDINARY: usize = 10;
/// A gamma distribution with the greatest shape is as good as normal.
const SHAPES: [f64; 2] = [1e-6, 1e6];

/// A scaled weight, the weighted total to draw around, and the gamma distribution.
struct Cell {
    weight: f64,
    total: f64,
    /// Whether the gamma's shape is drawn too, as a Poisson number of claims with the mean `shape`.
    is_claims: bool,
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
        let moments = tamed(&sums);
        let half = sums.len().div_ceil(2);
        let cell = |(at, &[weight, predictions, .., squares, cubes]): (usize, &[f64; 7])| {
            let near = &moments[at.saturating_sub(half / 2).min(sums.len() - half)..][..half];
            let [e2, e3, s2, s3] = near.iter().copied().fold([0.0; 4], add);
            let (variance, third) = (e2 / s2 * squares, e3 / s3 * cubes);
            let shape = 4.0 * variance * (variance / third).powi(2);
            // A gamma of a greater shape would reach below 0.
            let most = predictions * predictions / variance;
            let is_claims = is_proportional && (third <= 0.0 || shape > most);
            let (shape, variance, sign) = if is_claims {
                (2.0 * most, variance / 2.0, 1.0)
            } else {
                (shape, variance, third)
            };
            let shape = if shape.is_nan() { SHAPES[1] } else { shape.clamp(SHAPES[0], SHAPES[1]) };
            let mean = match band {
                Band::Consistency => predictions / weight,
                Band::Confidence => {
                    fitted[fitted.partition_point(|pool| pool.start <= at) - 1].mean
                }
            };
            let total = if weight > 0.0 { weight * mean } else { 0.0 };
            Cell {
                weight,
                total,
                is_claims,
                shape,
                size: (variance / shape).max(0.0).sqrt().copysign(sign),
            }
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
        pools(self.cells.iter().map(|&Cell { weight, total, is_claims, shape, size }| {
            let claims = Poisson::new(shape).ok().filter(|_| is_claims);
            // No claims have no gamma distribution, and add up to 0.
            let gamma = Gamma::new(claims.map_or(shape, |claims| rng.sample(claims)), 1.0);
            let drawn = gamma.map_or(0.0, |gamma| rng.sample(gamma));
            // A cell without a claim must give 0 exactly, as it does in the curve.
            let amount = total + size * (drawn - shape);
            [weight, if amount.abs() < 1e-12 * total { 0.0 } else { amount }]
        }))
    }
}

/// Gives the last four sums of each cell. Cells whose squared residuals each exceed those of all the
/// rest are scaled down to that, or one wild value would set the band of half the curve.
fn tamed(sums: &[[f64; 7]]) -> Vec<[f64; 4]> {
    let mut ranked =
        Vec::from_iter(sums.iter().map(|&[_, _, outcomes, squares, ..]| (squares, outcomes)));
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let limit = |wild: usize| {
        let rest = ranked.get(wild..)?;
        let total: f64 = rest.iter().map(|cell| cell.0).sum();
        let has_enough = rest.iter().filter(|cell| cell.1 != 0.0).count() >= MIN_ORDINARY;
        (has_enough && ranked[wild - 1].0 > total).then_some(total)
    };
    let limit = (1..=MAX_WILD).rev().find_map(limit).unwrap_or(f64::INFINITY);
    let scaled = |&[.., e2, e3, s2, s3]: &[f64; 7]| {
        let share = if e2 > limit { limit / e2 } else { 1.0 };
        [e2 * share, e3 * share * share.sqrt(), s2 * share, s3 * share * share.sqrt()]
    };
    sums.iter().map(scaled).collect()
}
