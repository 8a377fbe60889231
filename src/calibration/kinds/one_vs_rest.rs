//! A binary predictor for each class against the rest.

use super::codec::{Reader, Writer};
use super::{Fit, FitOptions, Fitted, Kind, Map, Shape, Summary, Value};
use crate::calibration::Result;
use crate::calibration::fit::binary;
use crate::calibration::fit::steps::Bounds;
use crate::calibration::rows::ClassRows;

pub static KIND: Kind = Kind {
    name: "one-vs-rest",
    tag: 3,
    fit: Fit::Classes { fit, check: |_| Ok(()) },
    refuses: None,
    summary: &[("counts", Summary::CountByClass), ("classes", Summary::Count)],
    read,
    shape: Shape::Classes,
    result: &["lower", "upper", "probability"],
    options: &["loss", "classes", "details"],
    without_steps: None,
};

#[derive(Debug)]
struct OneVsRest(Vec<Bounds>);

fn fit(rows: ClassRows, _: &FitOptions) -> Result<Fitted> {
    let summary = vec![
        ("n", Value::Count(rows.labels.len())),
        ("counts", Value::CountByClass(rows.members())),
        ("classes", Value::Count(rows.scores.len())),
    ];
    Ok(Fitted { map: Box::new(OneVsRest(rows.against_the_rest(binary::fit))), summary })
}

fn read(body: &mut Reader, classes: usize) -> Result<Box<dyn Map>> {
    Ok(Box::new(OneVsRest((0..classes).map(|_| body.probabilities()).collect::<Result<_>>()?)))
}

impl Map for OneVsRest {
    fn write(&self, body: &mut Writer) {
        self.0.iter().for_each(|bounds| body.bounds(bounds));
    }

    fn tables(&self) -> &[Bounds] {
        &self.0
    }

    fn reordered(&self, old: &[usize]) -> Option<Box<dyn Map>> {
        Some(Box::new(Self(old.iter().map(|&class| self.0[class].clone()).collect())))
    }
}
