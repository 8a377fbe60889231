//! Multiclass problems as sets of binary ones.

use rayon::prelude::*;

use crate::calibration::fit::steps::{Bounds, Staircase, Step};
use crate::calibration::kinds::binary;
use crate::calibration::rows::Rows;

/// One-vs-one needs a table for each pair of classes.
pub const MAX_PAIRED_CLASSES: usize = 1000;

/// Rows with a score for each class. A label is the position of its class.
#[derive(Clone, Copy)]
pub struct ClassRows<'a> {
    pub scores: &'a [&'a [f64]],
    pub labels: &'a [u32],
    pub weights: Option<&'a [f64]>,
}

/// Each `(non_event, event)` pair of classes, in the order of their tables.
pub fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |i| (i + 1..classes).map(move |j| (i, j)))
}

/// The position of the pair `i < j` in [`pairs`].
pub(crate) fn pair_position(classes: usize, i: usize, j: usize) -> usize {
    i * (2 * classes - i - 1) / 2 + (j - i - 1)
}

/// A score that orders as `event / (non_event + event)` does, but does not round to 1 when a
/// model is confident. It is NaN unless both inputs are finite and not negative.
#[inline(always)]
pub(crate) fn pair_score(non_event: f64, event: f64) -> f64 {
    let valid = |score: f64| (0.0..f64::INFINITY).contains(&score);
    let (small, large) = if non_event < event { (non_event, event) } else { (event, non_event) };
    let ratio = (large / small).copysign(event - non_event);
    let ratio = if non_event == event { 0.0 } else { ratio };
    if valid(non_event) & valid(event) { ratio } else { f64::NAN }
}

/// A pair's bounds as steps of `event / (non_event + event)`.
pub fn in_shares(bounds: &Bounds) -> Bounds {
    let share = |ratio: f64| match ratio {
        ..=-1.0 => 1.0 / (1.0 - ratio),
        1.0.. => 1.0 / (1.0 + 1.0 / ratio),
        _ => 0.5,
    };
    let convert = |stairs: &Staircase, start: &dyn Fn(f64) -> f64| {
        let rest = stairs.0[1..].iter().map(|step| Step { from: start(step.from), ..*step });
        std::iter::once(stairs.0[0]).chain(rest).collect()
    };
    Bounds {
        lower: convert(&bounds.lower, &share),
        upper: convert(&bounds.upper, &|from| share(from.next_down()).next_up()),
    }
}

pub fn fit_one_vs_one(rows: ClassRows) -> Vec<Bounds> {
    let mut members = vec![Vec::new(); rows.scores.len()];
    for (row, &label) in rows.labels.iter().enumerate() {
        members[label as usize].push(row);
    }
    let fit_pair = |(i, j): (usize, usize)| {
        let both = || members[i].iter().chain(&members[j]).copied();
        let scores: Vec<f64> =
            both().map(|row| pair_score(rows.scores[i][row], rows.scores[j][row])).collect();
        let events: Vec<bool> = both().map(|row| rows.labels[row] as usize == j).collect();
        let weights: Option<Vec<f64>> =
            rows.weights.map(|weights| both().map(|row| weights[row]).collect());
        binary::fit(Rows { scores: &scores, events: &events, weights: weights.as_deref() })
    };
    pairs(members.len()).collect::<Vec<_>>().into_par_iter().map(fit_pair).collect()
}

pub fn fit_one_vs_rest(rows: ClassRows) -> Vec<Bounds> {
    rows.against_the_rest(binary::fit)
}

impl ClassRows<'_> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_know_their_position() {
        for (position, (i, j)) in pairs(7).enumerate() {
            assert_eq!(pair_position(7, i, j), position);
        }
    }

    #[test]
    fn pair_scores_keep_their_order_at_the_extremes() {
        let rising = [
            (1.0, -0.0),
            (1.0, 1e-30),
            (0.6, 0.4),
            (0.0, 0.0),
            (1e-20, 1.0),
            (1e-30, 1.0),
            (-0.0, 1.0),
        ];
        assert!(rising.map(|(a, b)| pair_score(a, b)).is_sorted_by(|a, b| a < b));
        for bad in [-1.0, f64::INFINITY, f64::NAN] {
            assert!(pair_score(bad, 0.5).is_nan() && pair_score(0.5, bad).is_nan());
        }
    }
}
