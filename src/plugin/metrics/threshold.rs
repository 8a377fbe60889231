//! `threshold`.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use crate::calibration::fit::direction::{self, Subject};
use crate::calibration::metrics::threshold::{self as core, Promise};
use crate::plugin::input::labels;
use crate::plugin::input::nested::{fields_of, inner};
use crate::plugin::input::results::Content;
use crate::plugin::input::sample::{self, Inputs};
use crate::plugin::input::weights::Role;
use crate::plugin::output::{float_columns, float_fields, struct_of};

const FIELDS: [&str; 4] = ["threshold", "precision", "recall", "flagged"];

#[derive(Deserialize)]
struct ThresholdOptions {
    promise: Promise,
    confidence: f64,
    event: Option<String>,
    weights: Vec<Role>,
    descending: bool,
    check_direction: bool,
}

/// Gives the field that holds the scores, if they are a result of `predict`.
fn check(inputs: &[Field], options: &ThresholdOptions) -> PolarsResult<Option<&'static str>> {
    let (inputs, event) = (inner(inputs), options.event.as_deref());
    let field = match Content::of(&inputs[0], None) {
        Ok(Content::Value(_, field)) => Some(field),
        _ => None,
    };
    let plain = &inputs[..usize::from(field.is_none())];
    sample::check_dtypes("score", plain, &inputs[1..], &options.weights, event).map(|()| field)
}

fn threshold_field(inputs: &[Field], options: ThresholdOptions) -> PolarsResult<Field> {
    check(inputs, &options)?;
    Ok(Field::new(inputs[0].name.clone(), DataType::Struct(float_fields(&FIELDS))))
}

#[polars_expr(output_type_func_with_kwargs=threshold_field)]
fn threshold(inputs: &[Series], kwargs: ThresholdOptions) -> PolarsResult<Series> {
    let field = check(&fields_of(inputs), &kwargs)?;
    let ThresholdOptions { promise, confidence, descending, .. } = kwargs;
    let mut groups = Inputs::of_groups(inputs, &kwargs.weights)?;
    if let Some(field) = field {
        groups.score = groups.score.struct_()?.field_by_name(field)?;
    }
    let mut sample = groups.sample("score")?;
    sample.refuse_false_ties()?;
    if descending {
        sample.negate();
    }
    let events = labels::binary(&sample.label, kwargs.event.as_deref())?.events;
    let found = sample.map_groups(|_, group, _| {
        let rows = sample.rows(&events, group);
        if kwargs.check_direction {
            direction::check_rows(rows, Subject::Scores { descending })?;
        }
        let as_given = |[score, precision, recall, flagged]: [f64; 4]| {
            [if descending { 0.0 - score } else { score }, precision, recall, flagged]
        };
        Ok(core::threshold(rows, promise, confidence)?.map(as_given))
    })?;
    let fields = float_columns(FIELDS, found.into_iter().map(|own| Some(own?.map(Some))));
    struct_of(inputs[0].name(), &fields)
}
