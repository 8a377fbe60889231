//! The inductive Venn-Abers regressor.

use super::codec::{Reader, Writer};
use super::{Fit, FitOptions, Fitted, Kind, Map, Shape, Summary, Value};
use crate::calibration::fit::outcomes;
use crate::calibration::fit::steps::Bounds;
use crate::calibration::rows::OutcomeRows;
use crate::calibration::{Error, Result};

pub static KIND: Kind = Kind {
    name: "regression",
    tag: 4,
    fit: Fit::Outcomes(fit),
    refuses: None,
    summary: &[
        ("m", Summary::Count),
        ("epsilon", Summary::Float),
        ("a", Summary::Float),
        ("b", Summary::Float),
    ],
    read,
    shape: Shape::Outcome,
    result: &["lower", "upper", "prediction"],
    options: &["merge", "details"],
    without_steps: None,
};

#[derive(Debug)]
struct Regression {
    a: f64,
    b: f64,
    bounds: Bounds,
}

fn fit(rows: OutcomeRows, options: &FitOptions) -> Result<Fitted> {
    let n = rows.outcomes.len();
    let m = options.moderation.m(n)?;
    let (lower, upper) = clip_ranges(rows.outcomes, options.moderation)?;
    let (a, b) = (lower.0, upper.1);
    let summary = vec![
        ("n", Value::Count(n)),
        ("m", Value::Count(m)),
        // A bound on the chance that a new outcome lies outside `[a, b]`.
        ("epsilon", Value::Float(2.0 * m as f64 / (n + 1) as f64)),
        ("a", Value::Float(a)),
        ("b", Value::Float(b)),
    ];
    let bounds = outcomes::fit(rows, lower, upper);
    Ok(Fitted { map: Box::new(Regression { a, b, bounds }), summary })
}

fn read(body: &mut Reader, _: usize) -> Result<Box<dyn Map>> {
    let [a, b] = body.numbers()?;
    Ok(Box::new(Regression { a, b, bounds: body.bounds(a, b)? }))
}

impl Map for Regression {
    fn write(&self, body: &mut Writer) {
        body.numbers(&[self.a, self.b]);
        body.bounds(&self.bounds);
    }

    fn tables(&self) -> &[Bounds] {
        std::slice::from_ref(&self.bounds)
    }

    fn range(&self) -> (f64, f64) {
        (self.a, self.b)
    }
}

/// How the range `[a, b]` of the inserted outcomes is chosen.
#[derive(Debug, Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Moderation {
    M(usize),
    Epsilon(f64),
    Bounds(f64, f64),
}

impl Default for Moderation {
    fn default() -> Self {
        Self::M(1)
    }
}

impl Moderation {
    /// The fewest rows that a fit needs.
    pub fn fewest_rows(self) -> usize {
        match self {
            Self::Bounds(..) => 1,
            Self::M(m) => m.saturating_mul(2).saturating_add(1),
            Self::Epsilon(epsilon) => (((2.0 / generous(epsilon)).ceil() - 1.0) as usize).max(3),
        }
    }

    /// How many outcomes are clipped at each end of `rows` rows: none with known bounds.
    fn m(self, rows: usize) -> Result<usize> {
        let m = match self {
            Self::Bounds(..) => return Ok(0),
            Self::M(m) => m,
            Self::Epsilon(epsilon) => {
                match (generous(epsilon) * (rows + 1) as f64 / 2.0) as usize {
                    0 => {
                        return Err(Error::EpsilonTooSmall {
                            epsilon,
                            rows,
                            needed: self.fewest_rows(),
                        });
                    }
                    m => m,
                }
            }
        };
        match Self::M(m).fewest_rows() {
            needed if rows < needed => Err(Error::TooFewRows { m, rows, needed }),
            _ => Ok(m),
        }
    }
}

/// 0.58 * 100 / 2 falls just short of 29.
fn generous(epsilon: f64) -> f64 {
    epsilon * (1.0 + 4.0 * f64::EPSILON)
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calibration::testing::{at, config, isotonic_at, probes, shape};

    fn fit(scores: &[f64], outcomes: &[f64], m: usize) -> Box<dyn Map> {
        let options = FitOptions { moderation: Moderation::M(m) };
        super::fit(OutcomeRows { scores, outcomes }, &options).unwrap().map
    }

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
            let fitted = fit(&scores, &outcomes, m);
            let (a, b) = fitted.range();

            let mut ranked = outcomes.clone();
            ranked.sort_by(f64::total_cmp);
            let k = ranked.len();
            prop_assert_eq!((a, b), (ranked[m - 1], ranked[k - m]));
            let clipped = |low: f64, high: f64| -> Vec<_> {
                scores.iter().zip(&outcomes).map(|(&s, y)| (s, y.clamp(low, high), 1.0)).collect()
            };
            let (low, high) = (clipped(a, ranked[k - m - 1]), clipped(ranked[m], b));
            for score in probes(&scores[..k.min(30)]) {
                let Bounds { lower, upper } = &fitted.tables()[0];
                prop_assert!((at(lower, score) - isotonic_at(&low, score, a)).abs() < 1e-12);
                prop_assert!((at(upper, score) - isotonic_at(&high, score, b)).abs() < 1e-12);
            }
        }
    }

    #[test]
    fn constant_outcomes_come_back_exactly() {
        for outcome in [0.0, 5e-324, 0.1, -1e9 - 0.1, f64::MAX] {
            let fitted = fit(&[1.0, 2.0, 3.0], &[outcome; 3], 1);
            let spans: Vec<_> =
                fitted.tables()[0].spans().map(|span| (span.lower, span.upper)).collect();
            assert_eq!(spans, [(outcome, outcome)]);
        }
    }
}
