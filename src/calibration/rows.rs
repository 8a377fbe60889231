//! Calibration rows, and how they are sorted.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Below this many rows, handing work to another thread costs more than it saves.
pub const PARALLEL_ROWS: usize = 1 << 15;

/// Rows with binary labels. No score is NaN, and every weight is positive.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    pub scores: &'a [f64],
    pub events: &'a [bool],
    pub weights: Option<&'a [f64]>,
}

impl<'a> Rows<'a> {
    pub fn len(&self) -> usize {
        self.scores.len()
    }

    pub fn is_empty(&self) -> bool {
        self.scores.is_empty()
    }

    pub fn count_events(&self) -> usize {
        self.events.iter().filter(|&&event| event).count()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub fn total_weight(&self) -> f64 {
        self.weights.map_or(self.len() as f64, |weights| weights.iter().sum())
    }

    /// The row's weight, negated for a non-event.
    #[inline]
    pub(crate) fn signed_weight(&self, row: usize) -> f64 {
        // Through the sign bit, because a branch on the label cannot be predicted.
        f64::from_bits(self.weight(row).to_bits() | u64::from(!self.events[row]) << 63)
    }

    pub(crate) fn case(&self, row: usize) -> Case {
        Case::new(self.scores[row], self.signed_weight(row))
    }

    pub(crate) fn sorted(&self) -> Vec<Case> {
        sorted((0..self.len()).map(|row| self.case(row)).collect())
    }

    /// One point per distinct score, in order.
    pub(crate) fn pooled(&self) -> Vec<Point> {
        let pool = |ties: &mut [Case]| {
            // Floating-point sums need a fixed order to be reproducible.
            ties.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
            Point {
                score: ties[0].score(),
                weight: ties.iter().map(|case| case.value.abs()).sum(),
                events: ties.iter().map(|case| case.value.max(0.0)).sum(),
            }
        };
        self.sorted().chunk_by_mut(Case::ties).map(pool).collect()
    }
}

/// The rows that share a score.
#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub score: f64,
    pub weight: f64,
    pub events: f64,
}

/// A row ready for sorting. Its value is a signed weight, or a regression outcome.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Case {
    key: i64,
    pub value: f64,
}

impl Case {
    pub fn new(score: f64, value: f64) -> Self {
        Self { key: to_key(score), value }
    }

    pub fn score(&self) -> f64 {
        from_key(self.key)
    }

    pub fn ties(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

pub(crate) fn sorted(mut cases: Vec<Case>) -> Vec<Case> {
    if cases.len() < PARALLEL_ROWS {
        cases.sort_unstable_by_key(|case| case.key);
    } else {
        cases.par_sort_unstable_by_key(|case| case.key);
    }
    cases
}

/// An integer that orders as the score does, and is the same for both zeros.
pub(crate) fn to_key(score: f64) -> i64 {
    let magnitude = score.abs().to_bits() as i64;
    if score.is_sign_negative() { -magnitude } else { magnitude }
}

pub(crate) fn from_key(key: i64) -> f64 {
    f64::from_bits(key.unsigned_abs() | (key as u64 & 1 << 63))
}
