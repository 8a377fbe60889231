//! Plain isotonic regression, as a baseline.

use super::codec::Writer;
use super::{Fit, FitOptions, Fitted, Kind, Map, Shape, Summary, Value};
use crate::calibration::Result;
use crate::calibration::fit::blocks::blocks;
use crate::calibration::fit::steps::{Span, Step};
use crate::calibration::float::between;
use crate::calibration::rows::Rows;

pub static KIND: Kind = Kind {
    name: "isotonic",
    tag: 5,
    fit: Fit::Events(fit),
    refuses: None,
    summary: &[("events", Summary::Count), ("knots", Summary::Count)],
    read: |body, _| Ok(Box::new(Isotonic { knots: body.steps(0.0, 1.0)? })),
    shape: Shape::Curve,
    result: &["probability"],
    options: &[],
    without_steps: None,
};

/// A function that is linear between its knots and flat outside them.
#[derive(Debug)]
struct Isotonic {
    knots: Vec<Step>,
}

fn fit(rows: Rows, _: &FitOptions) -> Result<Fitted> {
    let mut knots = Vec::new();
    let mut value = 0.0;
    for block in blocks(rows) {
        // Rounding can swap the rates of heavy blocks that differ in the last bit.
        value = block.rate.max(value);
        knots.extend([block.low, block.high].map(|from| Step { from, value }));
    }
    knots.dedup();
    let summary = vec![
        ("n", Value::Count(rows.len())),
        ("events", Value::Count(rows.count_events())),
        ("knots", Value::Count(knots.len())),
    ];
    Ok(Fitted { map: Box::new(Isotonic { knots }), summary })
}

impl Map for Isotonic {
    fn write(&self, body: &mut Writer) {
        body.steps(&self.knots);
    }

    /// The ranges between knots, each with the value at its start and at its end.
    fn steps(&self) -> Vec<Vec<Span>> {
        let start = Step { from: f64::NEG_INFINITY, ..self.knots[0] };
        let starts =
            (start != self.knots[0]).then_some(start).into_iter().chain(self.knots.iter().copied());
        let ends = starts.clone().skip(1).chain(self.knots.last().copied());
        let span = |(start, end): (Step, Step)| Span {
            from: start.from,
            lower: start.value,
            upper: end.value,
        };
        vec![starts.zip(ends).map(span).collect()]
    }

    fn at(&self, score: f64) -> f64 {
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
