//! The inductive Venn-Abers regressor.

use crate::calibration::Error;
use crate::calibration::Result;
use crate::calibration::fit::diagram::{Corner, Diagram, pool_ties};
use crate::calibration::fit::hull::{lower_hull, reaches, totals};
use crate::calibration::fit::steps::{Bounds, Staircase};
use crate::calibration::mass::{Outcomes, Scale, Slope};
use crate::calibration::rows::{self, Case, PARALLEL_ROWS};

/// Rows between the points of the rough hull that tells which corners to keep.
const ROUGH_STRIDE: usize = 256;

/// How the range `[a, b]` of the inserted outcomes is chosen.
#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Moderation {
    M(usize),
    Epsilon(f64),
    Bounds(f64, f64),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Regression {
    pub a: f64,
    pub b: f64,
    pub bounds: Bounds,
}

impl Moderation {
    /// How many outcomes are clipped at each end of `rows` rows: none with known bounds.
    pub fn m(self, rows: usize) -> Result<usize> {
        let m = match self {
            Self::Bounds(..) => return Ok(0),
            Self::M(m) => m,
            Self::Epsilon(epsilon) => {
                // 0.58 * 100 / 2 falls just short of 29.
                let level = epsilon * (1.0 + 4.0 * f64::EPSILON);
                let m = (level * (rows + 1) as f64 / 2.0) as usize;
                if m == 0 {
                    let needed = (((2.0 / level).ceil() - 1.0) as usize).max(3);
                    return Err(Error::EpsilonTooSmall { epsilon, rows, needed });
                }
                m
            }
        };
        match m.saturating_mul(2).saturating_add(1) {
            needed if rows < needed => Err(Error::TooFewRows { m, rows, needed }),
            _ => Ok(m),
        }
    }
}

/// A bound on the chance that a new outcome lies outside `[a, b]`.
pub fn level(m: usize, rows: usize) -> f64 {
    2.0 * m as f64 / (rows + 1) as f64
}

/// Fits on at least one row. No score is NaN, and every outcome is finite.
pub fn fit(scores: &[f64], outcomes: &[f64], moderation: Moderation) -> Result<Regression> {
    let ((a, below_b), (above_a, b)) = clip_ranges(outcomes, moderation)?;
    let cases = scores.iter().zip(outcomes).map(|(&score, &outcome)| Case::new(score, outcome));
    let cases = rows::sorted(cases.collect());

    let lower = || {
        let clip = Clip::new(a, below_b, cases.len());
        let diagram = clip.diagram(&cases);
        Staircase::lower(&diagram, &diagram.hull(), clip.mass(a), |block| clip.mean(block))
    };
    let upper = || {
        let clip = Clip::new(above_a, b, cases.len());
        let diagram = clip.diagram(&cases);
        Staircase::upper(&diagram, &diagram.hull(), clip.mass(b), |block| clip.mean(block))
    };
    let (lower, upper) =
        if cases.len() < PARALLEL_ROWS { (lower(), upper()) } else { rayon::join(lower, upper) };
    Ok(Regression { a, b, bounds: Bounds { lower, upper } })
}

/// The ranges that outcomes are clipped to, for the lower and for the upper bound.
fn clip_ranges(outcomes: &[f64], moderation: Moderation) -> Result<((f64, f64), (f64, f64))> {
    let m = moderation.m(outcomes.len())?;
    let (a, above_a) = smallest(outcomes.iter().copied(), m.max(1));
    let (b, below_b) = smallest(outcomes.iter().map(|outcome| -outcome), m.max(1));
    match (moderation, a + 0.0, 0.0 - b) {
        (Moderation::Bounds(a, b), min, max) if min < a || max > b => {
            let count = outcomes.iter().filter(|outcome| !(a..=b).contains(outcome)).count();
            Err(Error::OutsideBounds { count, a, b, min, max })
        }
        (Moderation::Bounds(a, b), min, max) => Ok(((a, max), (min, b))),
        (_, a, b) => Ok(((a, -below_b), (above_a, b))),
    }
}

/// The `m`-th smallest value and the next, or infinity if there is no next.
fn smallest(values: impl Iterator<Item = f64>, m: usize) -> (f64, f64) {
    let trim = |kept: &mut Vec<f64>| {
        let cutoff = *kept.select_nth_unstable_by(m, f64::total_cmp).1;
        kept.truncate(m + 1);
        cutoff
    };
    let (mut kept, mut cutoff) = (vec![f64::INFINITY], f64::INFINITY);
    for value in values {
        if value < cutoff {
            kept.push(value);
            if kept.len() > 2 * m + 32 {
                cutoff = trim(&mut kept);
            }
        }
    }
    let next = trim(&mut kept);
    (kept[..m].iter().copied().fold(f64::NEG_INFINITY, f64::max), next)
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calibration::testing::{at, config, isotonic_at, probes, shape};

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn equals_the_definition(
            draws in prop_oneof![9 => Just(30), 1 => Just(2000)]
                .prop_flat_map(|rows| prop::collection::vec((0.0..1.0, -1.0..1.0f64), 7..rows)),
            shape in shape(),
            trend in -1.0..3.0f64,
            m in 1..4usize,
        ) {
            let scores: Vec<f64> = draws.iter().map(|&(u, _)| shape(u)).collect();
            let outcomes: Vec<f64> = draws.iter().map(|&(u, v)| trend * u + v.powi(3)).collect();
            let fitted = fit(&scores, &outcomes, Moderation::M(m)).unwrap();

            let mut ranked = outcomes.clone();
            ranked.sort_by(f64::total_cmp);
            let k = ranked.len();
            prop_assert_eq!((fitted.a, fitted.b), (ranked[m - 1], ranked[k - m]));
            let clipped = |low: f64, high: f64| -> Vec<_> {
                scores.iter().zip(&outcomes).map(|(&s, y)| (s, y.clamp(low, high), 1.0)).collect()
            };
            let (low, high) = (clipped(fitted.a, ranked[k - m - 1]), clipped(ranked[m], fitted.b));
            for score in probes(&scores[..k.min(30)]) {
                let Bounds { lower, upper } = &fitted.bounds;
                prop_assert!((at(lower, score) - isotonic_at(&low, score, fitted.a)).abs() < 1e-12);
                prop_assert!((at(upper, score) - isotonic_at(&high, score, fitted.b)).abs() < 1e-12);
            }
        }
    }

    #[test]
    fn constant_outcomes_come_back_exactly() {
        for outcome in [0.0, 5e-324, 0.1, -1e9 - 0.1, f64::MAX] {
            let fitted = fit(&[1.0, 2.0, 3.0], &[outcome; 3], Moderation::M(1)).unwrap();
            let spans: Vec<_> =
                fitted.bounds.spans().map(|span| (span.lower, span.upper)).collect();
            assert_eq!(spans, [(outcome, outcome)]);
        }
    }
}
