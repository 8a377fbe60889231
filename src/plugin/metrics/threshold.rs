//! `threshold`.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use crate::calibration::fit::direction::{self, Subject};
use crate::calibration::metrics::threshold::{self as core, Promise};
use crate::plugin::input::labels;
use crate::plugin::input::nested::{fields_of, inner};
use crate::plugin::input::results::Content;
use crate::plugin::input::roles::Roles;
use crate::plugin::input::sample::{self, Inputs};
use crate::plugin::output::{float_columns, float_fields, struct_of};

const FIELDS: [&str; 4] = ["threshold", "precision", "recall", "flagged"];

#[derive(Deserialize)]
struct ThresholdOptions {
    promise: Promise,
    confidence: f64,
    event: Option<String>,
    roles: Roles,
    descending: bool,
    check_direction: bool,
}

/// Gives the field that holds the scores, if they are a result of `predict`.
fn check(inputs: &[Field], options: &ThresholdOptions) -> PolarsResult<Option<&'static str>> {
    let (fields, event) = (inner(inputs), options.event.as_deref());
    let inputs = options.roles.of(&fields);
    let field = match Content::of(inputs.score(), None) {
        Ok(Content::Value(_, field)) => Some(field),
        _ => None,
    };
    let plain = if field.is_none() { std::slice::from_ref(inputs.score()) } else { &[] };
    sample::check_dtypes("score", plain, &inputs, event).map(|()| field)
}

fn threshold_field(inputs: &[Field], options: ThresholdOptions) -> PolarsResult<Field> {
    check(inputs, &options)?;
    Ok(Field::new(inputs[0].name.clone(), DataType::Struct(float_fields(&FIELDS))))
}

#[polars_expr(output_type_func_with_kwargs=threshold_field)]
fn threshold(inputs: &[Series], kwargs: ThresholdOptions) -> PolarsResult<Series> {
    let field = check(&fields_of(inputs), &kwargs)?;
    let ThresholdOptions { promise, confidence, descending, .. } = kwargs;
    let mut groups = Inputs::of_groups(&kwargs.roles.of(inputs))?;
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
    let fields = float_columns(FIELDS, found.into_iter().map(|values| Some(values?.map(Some))));
    struct_of(inputs[0].name(), &fields)
}
