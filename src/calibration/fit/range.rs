//! The range of outcomes that a regression inserts, and clips to.

use super::guide::borrowed_share;
use super::order::{smallest, smallest_counted};
use super::outcomes::Clips;
use crate::calibration::float::{along, between};
use crate::calibration::rows::{OutcomeRows, join_if_many};
use crate::calibration::{Error, Result};

/// How far a large segment's guide sees past its second lowest and second highest outcome, in
/// lengths of the range between them.
const REACH: f64 = 1.5;

/// How the range `[a, b]` of the inserted outcomes is chosen.
#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RangeRule {
    M(usize),
    Epsilon(f64),
    Bounds(f64, f64),
}

impl Default for RangeRule {
    fn default() -> Self {
        Self::M(1)
    }
}

impl RangeRule {
    /// The fewest rows that a fit needs.
    pub fn fewest_rows(self) -> usize {
        match self {
            Self::Bounds(..) => 1,
            Self::M(m) => m.saturating_mul(2).saturating_add(1),
            Self::Epsilon(epsilon) => (((2.0 / generous(epsilon)).ceil() - 1.0) as usize).max(3),
        }
    }

    /// How many outcomes are clipped at each end of `rows` rows, unless they are too few.
    pub fn m(self, rows: usize) -> Option<usize> {
        let m = match self {
            Self::Bounds(..) => return Some(0),
            Self::M(m) => m,
            Self::Epsilon(epsilon) => (generous(epsilon) * (rows + 1) as f64 / 2.0) as usize,
        };
        (m > 0 && rows >= Self::M(m).fewest_rows()).then_some(m)
    }
}

/// Raises `epsilon` past its rounding error, as 0.58 * 100 / 2 falls just short of 29.
fn generous(epsilon: f64) -> f64 {
    epsilon * (1.0 + 4.0 * f64::EPSILON)
}

/// The clips of a plain fit, for the `m` that [`RangeRule::m`] gave.
pub fn clips(rows: OutcomeRows, range_rule: RangeRule, m: usize) -> Result<Clips> {
    let [(min, above_a), (max, below_b)] = extremes(rows, m);
    match range_rule {
        RangeRule::Bounds(a, b) if min < a || max > b => Err(Error::outside_bounds(
            rows.outcomes,
            (a, b),
            "widen the bounds, or use `m` or `epsilon`",
        )),
        RangeRule::Bounds(a, b) => {
            Ok(Clips { lower: (a, max), upper: (min, b), guide: (min, max), extremes: (min, max) })
        }
        _ => {
            // Fractional counts can round both ends past the middle.
            let guide = (above_a.min(below_b), below_b.max(above_a));
            Ok(Clips { lower: (min, guide.1), upper: (guide.0, max), guide, extremes: (min, max) })
        }
    }
}

/// A segment's clips: the pooled ranges of the bounds and of the guide, widened to its second
/// lowest and second highest outcome. So it may lie outside them, but one wild outcome widens
/// nothing. As its rows grow, the guide's range shrinks towards the one that it would have alone.
pub fn widened(rows: OutcomeRows, bounds: (f64, f64), guide: (f64, f64)) -> Clips {
    let [(min, low), (max, high)] = extremes(rows, 1);
    let [bounds, mut guide] = [bounds, guide].map(|(a, b)| (a.min(low), b.max(high)));
    if low < high {
        let is_inside = |&row: &usize| min < rows.outcomes[row] && rows.outcomes[row] < max;
        let inside = rows.weights.rows((0..rows.outcomes.len()).filter(is_inside));
        let borrowed = borrowed_share(inside as f64);
        let [start, end] = [-REACH, 1.0 + REACH].map(|share| along(low, high, share));
        guide.0 = between(guide.0, start.max(guide.0), 1.0 - borrowed);
        guide.1 = between(end.min(guide.1), guide.1, borrowed);
    }
    Clips { lower: bounds, upper: bounds, guide, extremes: guide }
}

/// The `m`-th smallest outcome with the next one, and likewise the largest.
fn extremes(rows: OutcomeRows, m: usize) -> [(f64, f64); 2] {
    let of = |sign: f64| {
        let values = rows.outcomes.iter().map(|outcome| sign * outcome);
        let (end, next) = match rows.weights.counts.filter(|_| m > 0) {
            None => smallest(values, m.max(1)),
            Some(counts) => smallest_counted(values.zip(counts.iter().copied()).collect(), m),
        };
        (sign * end + 0.0, sign * next + 0.0)
    };
    join_if_many(rows.outcomes.len(), || of(1.0), || of(-1.0)).into()
}
