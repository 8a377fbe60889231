//! A binary predictor for each pair of classes.

use rayon::prelude::*;

use super::codec::{Reader, Writer};
use super::{Fit, FitOptions, Fitted, Kind, Map, Refusal, Shape, Summary, Value};
use crate::calibration::fit::binary;
use crate::calibration::fit::steps::{Bounds, Span, Staircase, Step};
use crate::calibration::rows::{ClassRows, Rows};
use crate::calibration::{Error, Result};

/// The number of tables grows with the square of this.
const MAX_CLASSES: usize = 1000;

pub static KIND: Kind = Kind {
    name: "one-vs-one",
    tag: 2,
    fit: Fit::Classes { fit, check },
    refuses: Some(Refusal {
        is_bad: |score| score < 0.0 || score.is_infinite(),
        what: "negative or infinite",
        fix: "one-vs-one compares ratios, so apply a softmax, or use `method=\"ovr\"`",
    }),
    summary: &[("counts", Summary::CountByClass), ("pairs", Summary::Count)],
    read,
    shape: Shape::Pairs,
    result: &["lower", "upper", "probability"],
    options: &["loss", "classes", "details"],
    without_steps: None,
};

#[derive(Debug)]
struct OneVsOne(Vec<Bounds>);

fn check(classes: usize) -> Result<()> {
    if classes <= MAX_CLASSES { Ok(()) } else { Err(Error::TooManyClasses(classes)) }
}

fn fit(rows: ClassRows, _: &FitOptions) -> Result<Fitted> {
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
    let tables: Vec<Bounds> =
        pairs(members.len()).collect::<Vec<_>>().into_par_iter().map(fit_pair).collect();
    let summary = vec![
        ("n", Value::Count(rows.labels.len())),
        ("counts", Value::CountByClass(rows.members())),
        ("pairs", Value::Count(tables.len())),
    ];
    Ok(Fitted { map: Box::new(OneVsOne(tables)), summary })
}

fn read(body: &mut Reader, classes: usize) -> Result<Box<dyn Map>> {
    Ok(Box::new(OneVsOne(pairs(classes).map(|_| body.probabilities()).collect::<Result<_>>()?)))
}

impl Map for OneVsOne {
    fn write(&self, body: &mut Writer) {
        self.0.iter().for_each(|bounds| body.bounds(bounds));
    }

    fn tables(&self) -> &[Bounds] {
        &self.0
    }

    fn steps(&self) -> Vec<Vec<Span>> {
        self.0.iter().map(|bounds| in_shares(bounds).spans().collect()).collect()
    }

    fn reordered(&self, old: &[usize]) -> Option<Box<dyn Map>> {
        let table = |(i, j): (usize, usize)| match (old[i], old[j]) {
            (i, j) if i < j => self.0[pair_position(old.len(), i, j)].clone(),
            (i, j) => self.0[pair_position(old.len(), j, i)].complement(),
        };
        Some(Box::new(Self(pairs(old.len()).map(table).collect())))
    }
}

/// Each `(non_event, event)` pair of classes, in the order of their tables.
pub fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |i| (i + 1..classes).map(move |j| (i, j)))
}

/// The position of the pair `i < j` in [`pairs`].
fn pair_position(classes: usize, i: usize, j: usize) -> usize {
    i * (2 * classes - i - 1) / 2 + (j - i - 1)
}

/// A score that orders as `event / (non_event + event)` does, but does not round to 1 when a
/// model is confident. It is NaN unless both inputs are finite and not negative.
#[inline(always)]
pub fn pair_score(non_event: f64, event: f64) -> f64 {
    let valid = |score: f64| (0.0..f64::INFINITY).contains(&score);
    let (small, large) = if non_event < event { (non_event, event) } else { (event, non_event) };
    let ratio = (large / small).copysign(event - non_event);
    let ratio = if non_event == event { 0.0 } else { ratio };
    if valid(non_event) & valid(event) { ratio } else { f64::NAN }
}

/// A pair's bounds as steps of `event / (non_event + event)`.
fn in_shares(bounds: &Bounds) -> Bounds {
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
