//! The Venn-Abers bounds of numeric outcomes.

use super::diagram::{Corner, Diagram, pool_ties};
use super::hull::{lower_hull, reaches, totals};
use super::steps::{Bounds, Staircase};
use crate::calibration::mass::{Outcomes, Scale, Slope};
use crate::calibration::rows::{self, Case, MIN_PARALLEL_FIT, OutcomeRows};

/// Rows between the points of the rough hull that tells which corners to keep.
const ROUGH_STRIDE: usize = 256;

/// `lower` and `upper` are the ranges that outcomes are clipped to for each bound.
pub fn fit(rows: OutcomeRows, lower: (f64, f64), upper: (f64, f64)) -> Bounds {
    let cases = rows.scores.iter().zip(rows.outcomes).map(|(&score, &y)| Case::new(score, y));
    let cases = rows::sorted(cases.collect());

    let lower = || {
        let clip = Clip::new(lower.0, lower.1, cases.len());
        let diagram = clip.diagram(&cases);
        Staircase::lower(&diagram, &diagram.hull(), clip.mass(clip.low), |block| clip.mean(block))
    };
    let upper = || {
        let clip = Clip::new(upper.0, upper.1, cases.len());
        let diagram = clip.diagram(&cases);
        Staircase::upper(&diagram, &diagram.hull(), clip.mass(clip.high), |block| clip.mean(block))
    };
    let (lower, upper) =
        if cases.len() < MIN_PARALLEL_FIT { (lower(), upper()) } else { rayon::join(lower, upper) };
    Bounds { lower, upper }
}

/// Clips outcomes to a range and converts them to fixed point.
struct Clip {
    low: f64,
    high: f64,
    scale: Scale,
}

impl Clip {
    fn new(low: f64, high: f64, rows: usize) -> Self {
        // The hull multiplies a sum of outcomes by a number of rows.
        let bits = 124 - 2 * (usize::BITS - (rows + 1).leading_zeros());
        Self { low, high, scale: Scale::fitting(low.abs().max(high.abs()), bits) }
    }

    fn mass(&self, outcome: f64) -> Outcomes {
        Outcomes { weight: 1, sum: self.scale.apply(outcome.clamp(self.low, self.high)) as i128 }
    }

    fn mean(&self, block: Outcomes) -> f64 {
        self.scale.undo(block.slope()).clamp(self.low, self.high)
    }

    /// The corners that are at most the width of the range above a rough hull, which is on or
    /// above the true one. No other corner can start or end a tangent.
    fn diagram(&self, cases: &[Case]) -> Diagram<Outcomes> {
        let mut rest = cases;
        let blocks = std::iter::from_fn(|| {
            let last = rest.get(ROUGH_STRIDE).or(rest.last())?;
            let ties = rest.iter().skip(ROUGH_STRIDE).take_while(|case| case.ties(last)).count();
            let block = rest.split_off(..rest.len().min(ROUGH_STRIDE + ties))?;
            block.iter().map(|case| self.mass(case.value)).reduce(|a, b| a + b)
        });
        let rough = lower_hull(totals(blocks));
        let margin = self.mass(self.high) - self.mass(self.low);

        let (mut corners, mut edge) = (Vec::new(), &rough[..]);
        let (mut total, mut below) = (Outcomes::default(), f64::NAN);
        for (above, mass) in pool_ties(cases, |outcome| self.mass(outcome)) {
            if total.weight > edge[1].total.weight {
                edge = &edge[1..];
            }
            if reaches(total - margin, edge) {
                corners.push(Corner { total, below, above });
            }
            (total, below) = (total + mass, above);
        }
        corners.push(Corner { total, below, above: f64::NAN });
        Diagram { corners }
    }
}
