//! Plain isotonic regression, as a baseline.

use super::codec::Writer;
use super::{Fit, FitOptions, Fitted, Kind, Map, Shape, Summary, Value};
use crate::calibration::Result;
use crate::calibration::fit::binary::Survey;
use crate::calibration::fit::blocks::blocks;
use crate::calibration::fit::direction;
use crate::calibration::fit::polyline::Polyline;
use crate::calibration::fit::steps::{Span, Step};
use crate::calibration::rows::Rows;

pub static KIND: Kind = Kind {
    name: "isotonic",
    tag: 5,
    fit: Fit::Events(fit),
    refuses: |_| None,
    summary: &[("events", Summary::Count), ("knots", Summary::Count)],
    read: |body, _| Ok(Box::new(Isotonic(Polyline(body.steps(0.0, 1.0)?)))),
    shape: Shape::Curve,
    result: &["probability"],
    options: &[],
    without_steps: None,
};

#[derive(Debug)]
struct Isotonic(Polyline);

fn fit(rows: Rows, options: &FitOptions) -> Result<Option<Fitted>> {
    if options.check_direction {
        direction::check_events(&Survey::of(rows), String::new)?;
    }
    let mut knots = Vec::new();
    let mut value = 0.0;
    for block in blocks(rows) {
        // Rounding can swap the rates of heavy blocks that differ in the last bit.
        value = block.rate.max(value);
        knots.extend([block.low, block.high].map(|from| Step { from, value }));
    }
    knots.dedup();
    let own = [("knots", Value::Count(knots.len()))];
    Ok(Some(Fitted::of_events(Isotonic(Polyline(knots)), &rows.balance(), own)))
}

impl Map for Isotonic {
    fn write(&self, body: &mut Writer) {
        body.steps(&self.0.0);
    }

    /// The ranges between knots, each with the value at its start and at its end.
    fn steps(&self) -> Vec<Vec<Span>> {
        let knots = &self.0.0;
        let start = Step { from: f64::NEG_INFINITY, ..knots[0] };
        let starts = (start != knots[0]).then_some(start).into_iter().chain(knots.iter().copied());
        let ends = starts.clone().skip(1).chain(knots.last().copied());
        let span = |(start, end): (Step, Step)| Span {
            from: start.from,
            lower: start.value,
            upper: end.value,
        };
        vec![starts.zip(ends).map(span).collect()]
    }

    fn at(&self, score: f64) -> f64 {
        self.0.at(score)
    }
}
