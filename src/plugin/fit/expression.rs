//! The aggregation that gives a calibrator for each group.

use std::ops::Range;

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use super::record::{Record, calibrator_column};
use crate::calibration;
use crate::calibration::kinds::{Fit, FitOptions, Fitted, Kind, Refusal};
use crate::calibration::rows::{ClassRows, OutcomeRows};
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::nested::{fields_of, inner};
use crate::plugin::input::sample::{self, Inputs, Sample};
use crate::plugin::input::scores::{self, Ragged};
use crate::plugin::input::{labels, names};

#[derive(Deserialize)]
struct Options {
    kind: String,
    min_samples: usize,
    event: Option<String>,
    classes: Option<Vec<String>>,
    #[serde(flatten)]
    fit: FitOptions,
}

impl Options {
    /// Checks the dtypes of the imploded inputs.
    fn signature(&self, inputs: &[Field]) -> PolarsResult<Signature> {
        let kind = Kind::named(&self.kind)
            .ok_or_else(|| polars_err!(ComputeError: "there is no kind {:?}", self.kind))?;
        let inputs: Vec<Field> = inputs.iter().map(inner).collect();
        let mut classes = Vec::new();
        match kind.fit {
            Fit::Events(_) => {
                sample::check_dtypes("score", &inputs[..1], &inputs[1..], self.event.as_deref())?
            }
            Fit::Classes { check, .. } => {
                let fields = scores::class_fields(&inputs[0], self.classes.as_deref())?;
                sample::check_dtypes("score", &fields, &inputs[1..], None)?;
                check(fields.len())?;
                classes = names::of_fields(&fields);
            }
            Fit::Outcomes(_) => {
                scores::width("score", &inputs[0])?;
                sample::check_number("outcome", &inputs[1])?;
            }
        }
        Ok(Signature { kind, classes })
    }
}

fn fit_field(inputs: &[Field], options: Options) -> PolarsResult<Field> {
    Ok(Field::new(inputs[0].name.clone(), DataType::Struct(options.signature(inputs)?.fields())))
}

#[polars_expr(output_type_func_with_kwargs=fit_field)]
fn fit(inputs: &[Series], kwargs: Options) -> PolarsResult<Series> {
    let signature = kwargs.signature(&fields_of(inputs))?;
    let groups = Inputs::of_groups(inputs)?;
    let columns = match signature.kind.is_multiclass() {
        true => scores::class_columns(&groups.score, &signature.classes, Ragged::Refuse)?,
        false => vec![groups.score.clone()],
    };
    let sample = groups.sample_of("score", columns)?;
    refuse_false_ties(&sample)?;
    if let Some(Refusal { is_bad, what, fix }) = signature.kind.refuses {
        for column in &sample.floats {
            sample::refuse("score", column, what, is_bad, fix)?;
        }
    }
    calibrator_column(inputs[0].name(), &signature, &fit_groups(&sample, &signature, &kwargs)?)
}

fn fit_groups(
    sample: &Sample,
    signature: &Signature,
    options: &Options,
) -> PolarsResult<Vec<Option<Record>>> {
    let each = |fit: &(dyn Fn(Range<usize>) -> calibration::Result<Fitted> + Sync)| {
        sample.map_groups(options.min_samples, |group| {
            Record::new(fit(group.clone())?, signature, sample.widths(&group))
        })
    };
    match signature.kind.fit {
        Fit::Events(fit) => {
            let events = labels::binary(&sample.label, options.event.as_deref())?.events;
            each(&|group| fit(sample.rows(&events, group), &options.fit))
        }
        Fit::Classes { fit, .. } => {
            let labels = labels::classes(&sample.label, &signature.classes)?;
            each(&|group| {
                let (scores, weights) = (sample.scores(&group), sample.weights(&group));
                fit(ClassRows { scores: &scores, weights, labels: &labels[group] }, &options.fit)
            })
        }
        Fit::Outcomes(fit) => {
            let outcomes = scores::to_floats(&sample.label)?;
            let fix = "clip them, or drop those rows";
            sample::refuse("outcome", &outcomes, "infinite", f64::is_infinite, fix)?;
            each(&|group| {
                let scores = sample.scores(&group)[0];
                fit(
                    OutcomeRows { scores, outcomes: &scores::values(&outcomes)[group] },
                    &options.fit,
                )
            })
        }
    }
}

fn refuse_false_ties(sample: &Sample) -> PolarsResult<()> {
    for (column, floats) in sample.columns.iter().zip(&sample.floats) {
        polars_ensure!(
            !scores::loses_digits(column, floats)? || column.n_unique()? == floats.n_unique()?,
            ComputeError: "score {:?} has {:?} values that Float64 cannot tell apart; subtract an \
            offset, or cast it to Float64 to accept the ties", column.name(), column.dtype()
        );
    }
    Ok(())
}
