//! `corp` and `corp_decomposition`.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use super::forecasts::{ForecastOptions, Forecasts};
use super::table;
use crate::calibration::metrics::Loss;
use crate::calibration::metrics::bands::{Resampling, band};
use crate::calibration::metrics::corp::{CurvePoint, curve, decompose};
use crate::plugin::input::nested::fields_of;
use crate::plugin::output::{float_fields, floats, nullable_struct};

const POINT: [&str; 5] = ["probability", "estimate", "count", "band_lower", "band_upper"];
const PARTS: [&str; 4] = ["score", "miscalibration", "discrimination", "uncertainty"];

type BandedPoint = (CurvePoint, (f64, f64));

#[derive(Deserialize)]
struct CurveOptions {
    resampling: Option<Resampling>,
    common: ForecastOptions,
}

fn corp_field(inputs: &[Field], options: CurveOptions) -> PolarsResult<Field> {
    let names = if options.resampling.is_some() { &POINT[..] } else { &POINT[..3] };
    let target = options.common.target_of_groups(inputs)?;
    Ok(table::field(&inputs[0].name, names, &target, &options.common))
}

#[polars_expr(output_type_func_with_kwargs=corp_field)]
fn corp(inputs: &[Series], kwargs: CurveOptions) -> PolarsResult<Series> {
    let forecasts = Forecasts::of_groups(inputs, &kwargs.common)?;
    let groups = forecasts.map(|rows, _, interrupt| {
        let curve = curve(rows.into());
        let band =
            kwargs.resampling.map_or(Vec::new(), |options| band(rows, &curve, options, interrupt));
        curve.into_iter().zip(band.into_iter().chain(std::iter::repeat((0.0, 1.0)))).collect()
    })?;
    let value = |name: &str| -> fn(&BandedPoint) -> Option<f64> {
        match name {
            "probability" => |(point, _)| Some(point.probability),
            "estimate" => |(point, _)| Some(point.estimate),
            "count" => |(point, _)| Some(point.weight),
            "band_lower" => |(_, band)| Some(band.0),
            _ => |(_, band)| Some(band.1),
        }
    };
    table::column(&corp_field(&fields_of(inputs), kwargs)?, &forecasts.classes, &groups, value)
}

#[derive(Deserialize)]
struct DecompositionOptions {
    loss: Loss,
    common: ForecastOptions,
}

fn decomposition_field(inputs: &[Field], options: DecompositionOptions) -> PolarsResult<Field> {
    options.common.target_of_groups(inputs)?;
    Ok(Field::new(inputs[0].name.clone(), DataType::Struct(float_fields(&PARTS))))
}

#[polars_expr(output_type_func_with_kwargs=decomposition_field)]
fn corp_decomposition(inputs: &[Series], kwargs: DecompositionOptions) -> PolarsResult<Series> {
    let groups = Forecasts::of_groups(inputs, &kwargs.common)?.map(|rows, _, _| {
        let parts = decompose(rows.into(), kwargs.loss);
        [parts.score, parts.miscalibration, parts.discrimination, parts.uncertainty]
    })?;
    let summed = |(at, name): (usize, &&str)| {
        floats(
            name,
            groups.iter().map(|classes| classes.iter().flatten().map(|parts| parts[at]).sum()),
        )
    };
    let fields: Vec<Series> = PARTS.iter().enumerate().map(summed).collect();
    nullable_struct(inputs[0].name(), &fields, groups.iter().map(Option::is_some))
}
