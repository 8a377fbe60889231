//! The inductive Venn-Abers predictor.

use super::codec::Writer;
use super::{Fit, Fitted, Kind, Map, Shape, Summary, Value};
use crate::calibration::fit::binary;
use crate::calibration::fit::steps::Bounds;

pub static KIND: Kind = Kind {
    name: "binary",
    tag: 1,
    fit: Fit::Events(|rows, _| Ok(fitted(binary::fit(rows), rows.len(), rows.count_events()))),
    refuses: None,
    summary: &[("events", Summary::Count)],
    read: |body, _| Ok(Box::new(Binary(body.probabilities()?))),
    shape: Shape::Probability,
    result: &["lower", "upper", "probability"],
    options: &["loss", "details"],
    without_steps: None,
};

#[derive(Debug)]
struct Binary(Bounds);

pub fn fitted(bounds: Bounds, rows: usize, events: usize) -> Fitted {
    let summary = vec![("n", Value::Count(rows)), ("events", Value::Count(events))];
    Fitted { map: Box::new(Binary(bounds)), summary }
}

impl Map for Binary {
    fn write(&self, body: &mut Writer) {
        body.bounds(&self.0);
    }

    fn tables(&self) -> &[Bounds] {
        std::slice::from_ref(&self.0)
    }
}
