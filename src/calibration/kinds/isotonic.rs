//! Plain isotonic regression: a baseline, and the CORP curve.

use crate::calibration::fit::buckets;
use crate::calibration::fit::diagram::Diagram;
use crate::calibration::fit::steps::{Span, Step};
use crate::calibration::mass::{BinaryMass, Counts, Scale, Weighted};
use crate::calibration::predict::merge::between;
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

/// A function that is linear between its knots and flat outside them.
#[derive(Debug, Clone, PartialEq)]
pub struct Isotonic {
    pub knots: Vec<Step>,
}

impl Isotonic {
    /// Fits on at least one row.
    pub fn fit(rows: Rows) -> Self {
        let mut knots = Vec::new();
        let mut value = 0.0;
        for block in blocks(rows) {
            // Rounding can swap the rates of heavy blocks that differ in the last bit.
            value = block.rate.max(value);
            knots.extend([block.low, block.high].map(|from| Step { from, value }));
        }
        knots.dedup();
        Self { knots }
    }

    /// The ranges between knots, each with the value at its start and at its end.
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        let start = Step { from: f64::NEG_INFINITY, ..self.knots[0] };
        let starts =
            (start != self.knots[0]).then_some(start).into_iter().chain(self.knots.iter().copied());
        let ends = starts.clone().skip(1).chain(self.knots.last().copied());
        starts.zip(ends).map(|(start, end)| Span {
            from: start.from,
            lower: start.value,
            upper: end.value,
        })
    }

    pub fn at(&self, score: f64) -> f64 {
        if score.is_nan() {
            return score;
        }
        let rank = self.knots.partition_point(|knot| knot.from <= score);
        let left = self.knots[rank.saturating_sub(1)];
        let right = self.knots[rank.min(self.knots.len() - 1)];
        let share = match right.from - left.from {
            _ if score <= left.from || left == right => 0.0,
            gap if gap.is_finite() => (score - left.from) / gap,
            // A line that rises over an endless range is flat at its finite end.
            _ if right.from == f64::INFINITY => 0.0,
            _ if left.from == f64::NEG_INFINITY => 1.0,
            _ => (score / 2.0 - left.from / 2.0) / (right.from / 2.0 - left.from / 2.0),
        };
        between(left.value, right.value, share)
    }
}
