//! `brier_score` and `log_loss`. The plugin gives each row's part, and Polars adds them up.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use super::forecasts::{ForecastOptions, Forecasts, Labels};
use crate::calibration::metrics::Loss;
use crate::plugin::input::labels;
use crate::plugin::input::lengths::{common_len, rows_of, unequal_lengths};
use crate::plugin::output::floats;

#[derive(Deserialize)]
struct RowOptions {
    part: Part,
    loss: Loss,
    common: ForecastOptions,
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
    options.common.target(inputs)?;
    let dtype = if options.part == Part::NonEvent { DataType::String } else { DataType::Float64 };
    Ok(Field::new(inputs[0].name.clone(), dtype))
}

/// What each row adds to a mean loss, or null if the row is skipped.
#[polars_expr(output_type_func_with_kwargs=row_part_field)]
fn row_part(inputs: &[Series], kwargs: RowOptions) -> PolarsResult<Series> {
    let name = inputs[0].name();
    let Forecasts { sample, labels, .. } = Forecasts::of_rows(inputs, &kwargs.common)?;
    let (probabilities, weights) = (sample.scores(&sample.all()), sample.weights(&sample.all()));
    let weight = |row: usize| weights.total(row);
    let loss = |row: usize| match &labels {
        Labels::Binary(labels) => kwargs.loss.binary(probabilities[0][row], labels.events[row]),
        Labels::Classes(labels) => {
            kwargs.loss.multiclass(&probabilities, row, labels[row] as usize)
        }
        Labels::Amounts(_) => unreachable!("a regression was refused"),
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
/// lengths of probability and label and, with an event, by the least and greatest other label and
/// the number of events.
#[polars_expr(output_type_func=first_field)]
fn checked_mean(inputs: &[Series], kwargs: MeanOptions) -> PolarsResult<Series> {
    let groups = 0..common_len(inputs)?;
    let [mean, rows, labels, of_event @ ..] = inputs else { unreachable!("Python sends three") };
    let differing = |pair: [&Series; 2]| -> PolarsResult<Option<[String; 2]>> {
        let [a, b] = pair.map(|column| rows_of(column, &groups).cast(&DataType::String));
        let (a, b) = (a?, b?);
        let pair = a.str()?.iter().zip(b.str()?.iter()).find(|(a, b)| a != b);
        Ok(pair.map(|(a, b)| [a, b].map(|value| value.unwrap_or_default().into())))
    };
    if let Some([rows, labels]) = differing([rows, labels])? {
        return Err(unequal_lengths(mean.name(), rows, &kwargs.label, labels));
    }
    if let (Some(event), [least, greatest, events]) = (&kwargs.event, of_event) {
        if let Some(others) = differing([least, greatest])? {
            return Err(labels::not_binary(&kwargs.label, event, others.into()));
        }
        if events.sum::<u64>()? == 0 {
            let other = least.str()?.iter().flatten().next().map(String::from);
            labels::check_absent_event(&kwargs.label, Some(event), other.as_ref())?;
        }
    }
    Ok(mean.clone())
}
