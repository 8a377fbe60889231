//! The diagnostics, for binary probabilities and for each class against the rest.

use std::ops::Range;

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use crate::calibration::kinds::multiclass::ClassRows;
use crate::calibration::metrics::bands::{self, Resampling};
use crate::calibration::metrics::corp::{self, Decomposition};
use crate::calibration::metrics::{Loss, reliability};
use crate::calibration::rows::Rows;
use crate::plugin::input::labels;
use crate::plugin::input::names;
use crate::plugin::input::nested::{
    common_len, fields_of, float_fields, floats, inner, list_of, list_of_structs, nullable_struct,
    picks, rows_of, struct_of, unequal_lengths,
};
use crate::plugin::input::results::Shape;
use crate::plugin::input::sample::{self, Inputs, Sample};
use crate::plugin::input::scores::{self, Ragged};

/// The classes of a multiclass input, or none for a binary one.
fn check_dtypes(inputs: &[Field], event: Option<&str>) -> PolarsResult<Vec<String>> {
    let (fields, classes) = match Shape::of(&inputs[0])? {
        Shape::Plain => (inputs[..1].to_vec(), Vec::new()),
        Shape::Binary => (Vec::new(), Vec::new()),
        Shape::Regression => polars_bail!(
            SchemaMismatch: "{:?} is a regression result, but this diagnostic needs probabilities; \
            compare its `prediction` with the outcome instead", inputs[0].name
        ),
        Shape::Multiclass(_) if event.is_some() => polars_bail!(
            SchemaMismatch: "`event` does not apply to the multiclass result {:?}; leave it out", inputs[0].name
        ),
        Shape::Multiclass(fields) => (fields.clone(), names::of_fields(&fields)),
    };
    sample::check_dtypes("probability", &fields, &inputs[1..], event).map(|()| classes)
}

enum Labels {
    Binary(labels::Binary),
    Classes(Vec<u32>),
}

struct Forecasts {
    sample: Sample,
    labels: Labels,
}

impl Forecasts {
    fn new(inputs: Inputs, classes: &[String], event: Option<&str>) -> PolarsResult<Self> {
        let score = &inputs.score;
        let columns = match score.try_struct() {
            None => vec![score.clone()],
            Some(result) if classes.is_empty() => {
                vec![result.field_by_name("probability")?.with_name(score.name().clone())]
            }
            Some(_) => scores::class_columns(score, classes, Ragged::Refuse)?,
        };
        let sample = inputs.sample_of("probability", columns)?;
        let fix = "a probability lies in [0, 1], so convert logits, margins or percentages first";
        for column in &sample.floats {
            sample::refuse(
                "probability",
                column,
                "out-of-range",
                |p| !(0.0..=1.0).contains(&p),
                fix,
            )?;
        }
        let labels = match classes {
            [] => Labels::Binary(labels::binary(&sample.label, event)?),
            _ => Labels::Classes(labels::classes(&sample.label, classes)?),
        };
        Ok(Self { sample, labels })
    }

    /// For each group with rows, `f` of its one binary problem or of each class's.
    fn map<T: Send>(&self, f: impl Fn(Rows) -> T + Sync) -> PolarsResult<Vec<Option<Vec<T>>>> {
        let problems = |group: Range<usize>| match &self.labels {
            Labels::Binary(labels) => vec![f(self.sample.rows(&labels.events, group))],
            Labels::Classes(labels) => {
                let (scores, weights) = (self.sample.scores(&group), self.sample.weights(&group));
                ClassRows { scores: &scores, weights, labels: &labels[group] }.against_the_rest(&f)
            }
        };
        self.sample.map_groups(1, |group| Ok(problems(group)))
    }
}

#[derive(Deserialize)]
struct RowOptions {
    part: Part,
    loss: Loss,
    event: Option<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    /// The loss times the weight.
    Loss,
    Weight,
    NonEvent,
}

fn row_part_field(inputs: &[Field], options: RowOptions) -> PolarsResult<Field> {
    check_dtypes(inputs, options.event.as_deref())?;
    let dtype = if options.part == Part::NonEvent { DataType::String } else { DataType::Float64 };
    Ok(Field::new(inputs[0].name.clone(), dtype))
}

/// What each row adds to a mean loss, or null if the row is skipped.
#[polars_expr(output_type_func_with_kwargs=row_part_field)]
fn row_part(inputs: &[Series], kwargs: RowOptions) -> PolarsResult<Series> {
    let (name, event) = (inputs[0].name(), kwargs.event.as_deref());
    let classes = check_dtypes(&fields_of(inputs), event)?;
    let Forecasts { sample, labels } = Forecasts::new(Inputs::of_rows(inputs)?, &classes, event)
        .map_err(sample::in_batch(inputs[0].len()))?;
    let (probabilities, weights) = (sample.scores(&sample.all()), sample.weights(&sample.all()));
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let loss = |row: usize| match &labels {
        Labels::Binary(labels) => kwargs.loss.binary(probabilities[0][row], labels.events[row]),
        Labels::Classes(labels) => {
            kwargs.loss.multiclass(&probabilities, row, labels[row] as usize)
        }
    };
    let part = match (kwargs.part, &labels) {
        (Part::NonEvent, Labels::Binary(labels)) => {
            let names =
                labels.events.iter().map(|&event| labels.non_event.as_deref().filter(|_| !event));
            names.collect::<StringChunked>().with_name(name.clone()).into_series()
        }
        (Part::Weight, _) => floats(name, sample.all().map(weight)),
        _ => floats(name, sample.all().map(|row| loss(row) * weight(row))),
    };
    let Some(kept) = &sample.kept else { return Ok(part) };
    let mut positions = 0..;
    part.take(&kept.no_null_iter().map(|kept| if kept { positions.next() } else { None }).collect())
}

#[derive(Deserialize)]
struct MeanOptions {
    label: String,
    event: Option<String>,
}

fn first_field(inputs: &[Field]) -> PolarsResult<Field> {
    Ok(inputs[0].clone())
}

/// Passes a mean loss on after the checks that no single morsel can make. It is followed by the
/// lengths of probability and label and, with an event, by the least and greatest other label.
#[polars_expr(output_type_func=first_field)]
fn checked_mean(inputs: &[Series], kwargs: MeanOptions) -> PolarsResult<Series> {
    let groups = 0..common_len(inputs)?;
    let differing = |at: usize| -> PolarsResult<Option<[String; 2]>> {
        let [a, b] = [at, at + 1].map(|at| rows_of(&inputs[at], &groups).cast(&DataType::String));
        let (a, b) = (a?, b?);
        let pair = a.str()?.iter().zip(b.str()?.iter()).find(|(a, b)| a != b);
        Ok(pair.map(|(a, b)| [a, b].map(|value| value.unwrap_or_default().into())))
    };
    if let Some([rows, labels]) = differing(1)? {
        return Err(unequal_lengths(inputs[0].name(), rows, &kwargs.label, labels));
    }
    if let Some(event) = &kwargs.event
        && let Some(others) = differing(3)?
    {
        return Err(labels::not_binary(&kwargs.label, event, others.into()));
    }
    Ok(inputs[0].clone())
}

#[derive(Deserialize)]
struct Options {
    measure: Measure,
    event: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Measure {
    CalibrationError(usize),
    Reliability(usize),
    Corp(Option<Resampling>),
    Decomposition(Loss),
}

impl Measure {
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::CalibrationError(_) => &[],
            Self::Reliability(_) => &["mean_probability", "event_rate", "count"],
            Self::Corp(None) => &["probability", "estimate", "count"],
            Self::Corp(Some(_)) => {
                &["probability", "estimate", "count", "band_lower", "band_upper"]
            }
            Self::Decomposition(_) => &["score", "miscalibration", "discrimination", "uncertainty"],
        }
    }
}

fn diagnose_field(inputs: &[Field], options: Options) -> PolarsResult<Field> {
    let classes =
        check_dtypes(&inputs.iter().map(inner).collect::<Vec<_>>(), options.event.as_deref())?;
    let mut fields = float_fields(options.measure.names());
    let dtype = match options.measure {
        Measure::CalibrationError(_) => DataType::Float64,
        Measure::Decomposition(_) => DataType::Struct(fields),
        Measure::Reliability(_) | Measure::Corp(_) => {
            fields[2].dtype = count_dtype(inputs.len());
            fields.extend(classes.first().map(|_| Field::new("class".into(), DataType::String)));
            list_of_structs(fields)
        }
    };
    Ok(Field::new(inputs[0].name.clone(), dtype))
}

/// A count is a sum of weights if there is a third input.
fn count_dtype(inputs: usize) -> DataType {
    if inputs > 2 { DataType::Float64 } else { DataType::Int64 }
}

#[polars_expr(output_type_func_with_kwargs=diagnose_field)]
fn diagnose(inputs: &[Series], kwargs: Options) -> PolarsResult<Series> {
    let (name, event, names) = (inputs[0].name(), kwargs.event.as_deref(), kwargs.measure.names());
    let classes = check_dtypes(&fields_of(inputs).iter().map(inner).collect::<Vec<_>>(), event)?;
    let forecasts = Forecasts::new(Inputs::of_groups(inputs)?, &classes, event)?;
    let tables = Tables { name, names, classes: &classes, count: count_dtype(inputs.len()) };
    match kwargs.measure {
        Measure::CalibrationError(bins) => {
            let groups = forecasts.map(|rows| reliability::table(rows, bins))?;
            let errors = groups
                .into_iter()
                .map(|tables| Some(reliability::calibration_error(&tables?.concat())));
            Ok(errors.collect::<Series>().with_name(name.clone()))
        }
        Measure::Decomposition(loss) => {
            let groups = forecasts.map(|rows| corp::decompose(rows, loss))?;
            let parts =
                |d: &Decomposition| [d.score, d.miscalibration, d.discrimination, d.uncertainty];
            let field = |(at, name): (usize, &&str)| {
                floats(
                    name,
                    groups.iter().map(|classes| {
                        classes.iter().flatten().map(|class| parts(class)[at]).sum()
                    }),
                )
            };
            nullable_struct(
                name,
                &names.iter().enumerate().map(field).collect::<Vec<_>>(),
                groups.iter().map(Option::is_some),
            )
        }
        Measure::Reliability(bins) => tables.build(forecasts.map(|rows| {
            let bins = reliability::table(rows, bins).into_iter();
            bins.map(|bin| [bin.mean_probability, bin.event_rate, bin.weight]).collect()
        })?),
        Measure::Corp(resampling) => tables.build(forecasts.map(|rows| {
            let curve = corp::curve(rows);
            let band =
                resampling.map_or(Vec::new(), |resampling| bands::band(rows, &curve, resampling));
            let points = curve.iter().zip(band.into_iter().chain(std::iter::repeat((0.0, 1.0))));
            points
                .map(|(point, (low, high))| {
                    [point.probability, point.estimate, point.weight, low, high]
                })
                .collect()
        })?),
    }
}

/// A List column with a table for each group.
struct Tables<'a> {
    name: &'a str,
    names: &'a [&'a str],
    classes: &'a [String],
    count: DataType,
}

impl Tables<'_> {
    /// From the table rows of each class of each group.
    fn build<const N: usize>(
        self,
        groups: Vec<Option<Vec<Vec<[f64; N]>>>>,
    ) -> PolarsResult<Series> {
        let tables = || groups.iter().flatten().flat_map(|classes| classes.iter().enumerate());
        let field = |(at, name): (usize, &&str)| {
            floats(name, tables().flat_map(|(_, rows)| rows).map(|row| row[at]))
        };
        let mut fields: Vec<Series> = self.names.iter().enumerate().map(field).collect();
        fields[2] = fields[2].cast(&self.count)?;
        if !self.classes.is_empty() {
            let classes = tables().flat_map(|(class, rows)| std::iter::repeat_n(class, rows.len()));
            fields.push(picks("class", self.classes, classes)?);
        }
        let lengths = groups.iter().map(|classes| classes.iter().flatten().map(Vec::len).sum());
        list_of(self.name, &struct_of("", &fields)?, lengths)
    }
}
