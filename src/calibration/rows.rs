//! Calibration rows, and how they are sorted.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::float::{from_key, to_key};

/// Below this many rows, handing work to another thread costs more than it saves.
pub const MIN_PARALLEL_FIT: usize = 1 << 15;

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

/// Rows with a score for each class. A label is the position of its class.
#[derive(Clone, Copy)]
pub struct ClassRows<'a> {
    pub scores: &'a [&'a [f64]],
    pub labels: &'a [u32],
    pub weights: Option<&'a [f64]>,
}

impl ClassRows<'_> {
    /// The number of rows of each class.
    pub fn members(&self) -> Vec<usize> {
        let mut members = vec![0; self.scores.len()];
        self.labels.iter().for_each(|&label| members[label as usize] += 1);
        members
    }

    /// Applies `f` to each class as a binary problem.
    pub fn against_the_rest<T: Send>(&self, f: impl Fn(Rows) -> T + Sync) -> Vec<T> {
        let apply = |(class, &scores): (usize, &&[f64])| {
            let events: Vec<bool> =
                self.labels.iter().map(|&label| label as usize == class).collect();
            f(Rows { scores, events: &events, weights: self.weights })
        };
        self.scores.par_iter().enumerate().map(apply).collect()
    }
}

/// Rows with numbers as labels. No score is NaN, and every outcome is finite.
#[derive(Debug, Clone, Copy)]
pub struct OutcomeRows<'a> {
    pub scores: &'a [f64],
    pub outcomes: &'a [f64],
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
    if cases.len() < MIN_PARALLEL_FIT {
        cases.sort_unstable_by_key(|case| case.key);
    } else {
        cases.par_sort_unstable_by_key(|case| case.key);
    }
    cases
}
