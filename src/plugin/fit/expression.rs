//! The aggregations that give a calibrator for each group.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use crate::calibration::kinds::binary;
use crate::calibration::kinds::calibrator::{Calibrator, Kind, Map, Width};
use crate::calibration::kinds::codec;
use crate::calibration::kinds::isotonic::Isotonic;
use crate::calibration::kinds::multiclass::{self, ClassRows, MAX_PAIRED_CLASSES};
use crate::calibration::kinds::platt::Platt;
use crate::calibration::kinds::regression::{self, Moderation};
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::labels;
use crate::plugin::input::names;
use crate::plugin::input::nested::{fields_of, inner, nullable_struct, struct_of};
use crate::plugin::input::sample::{self, Inputs, Sample};
use crate::plugin::input::scores::{self, Ragged};

#[derive(Deserialize)]
struct Options {
    method: Method,
    min_samples: usize,
    event: Option<String>,
    classes: Option<Vec<String>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Method {
    Binary,
    Isotonic,
    Platt,
    Ovo,
    Ovr,
    Regression(Moderation),
}

impl Options {
    fn signature(&self, inputs: &[Field]) -> PolarsResult<Signature> {
        let inputs: Vec<Field> = inputs.iter().map(inner).collect();
        let kind = match self.method {
            Method::Binary => Kind::Binary,
            Method::Isotonic => Kind::Isotonic,
            Method::Platt => Kind::Platt,
            Method::Ovo => Kind::OneVsOne,
            Method::Ovr => Kind::OneVsRest,
            Method::Regression(_) => {
                scores::width("score", &inputs[0])?;
                sample::check_number("outcome", &inputs[1])?;
                return Ok(Signature::plain(Kind::Regression));
            }
        };
        if !kind.is_multiclass() {
            sample::check_dtypes("score", &inputs[..1], &inputs[1..], self.event.as_deref())?;
            return Ok(Signature::plain(kind));
        }
        let fields = scores::class_fields(&inputs[0], self.classes.as_deref())?;
        sample::check_dtypes("score", &fields, &inputs[1..], None)?;
        let classes = names::of_fields(&fields);
        polars_ensure!(
            kind == Kind::OneVsRest || classes.len() <= MAX_PAIRED_CLASSES,
            ComputeError: "one-vs-one takes at most 1,000 classes, found {}; use one-vs-rest, \
            `method=\"ovr\"`", classes.len()
        );
        Ok(Signature { kind, classes })
    }
}

/// A calibrator's fields.
pub struct Record {
    /// Those of Int64, in order, with the fields of `counts` in its place.
    counts: Vec<usize>,
    floats: Vec<f64>,
    payload: Vec<u8>,
}

impl Record {
    pub fn new(
        map: Map,
        classes: &[String],
        widths: &[Width],
        counts: Vec<usize>,
        floats: Vec<f64>,
    ) -> PolarsResult<Self> {
        let calibrator = Calibrator { map, classes: classes.to_vec(), widths: widths.to_vec() };
        Ok(Self { counts, floats, payload: codec::encode(&calibrator)? })
    }
}

pub fn calibrator_column(
    name: &str,
    signature: &Signature,
    records: &[Option<Record>],
) -> PolarsResult<Series> {
    let each = || records.iter().map(Option::as_ref);
    let (mut counts, mut floats) = (0.., 0..);
    let mut leaf = |field: &Field| {
        let values = match field.dtype {
            DataType::Int64 => {
                counts.next().map(|at| each().map(|r| Some(r?.counts[at] as i64)).collect())
            }
            DataType::Float64 => {
                floats.next().map(|at| each().map(|r| Some(r?.floats[at])).collect())
            }
            _ => None,
        };
        let payloads =
            || each().map(|r| Some(&r?.payload[..])).collect::<BinaryChunked>().into_series();
        values.unwrap_or_else(payloads).with_name(field.name.clone())
    };
    let column = |field: &Field| match &field.dtype {
        DataType::Struct(classes) => {
            struct_of(&field.name, &classes.iter().map(&mut leaf).collect::<Vec<_>>())
        }
        _ => Ok(leaf(field)),
    };
    let fields: Vec<Series> = signature.fields().iter().map(column).collect::<PolarsResult<_>>()?;
    nullable_struct(name, &fields, each().map(|record| record.is_some()))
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
    let records = match kwargs.method {
        Method::Binary | Method::Isotonic | Method::Platt => fit_binary(&sample, &kwargs),
        Method::Ovo | Method::Ovr => fit_multiclass(&sample, &signature, kwargs.min_samples),
        Method::Regression(moderation) => fit_regression(&sample, moderation, kwargs.min_samples),
    }?;
    calibrator_column(inputs[0].name(), &signature, &records)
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

fn fit_binary(sample: &Sample, options: &Options) -> PolarsResult<Vec<Option<Record>>> {
    let events = labels::binary(&sample.label, options.event.as_deref())?.events;
    if let Method::Platt = options.method {
        let fix = "Platt scaling needs finite scores, so clip them";
        sample::refuse("score", &sample.floats[0], "infinite", f64::is_infinite, fix)?;
    }
    sample.map_groups(options.min_samples, |group| {
        let rows = sample.rows(&events, group.clone());
        let (mut counts, mut floats) = (vec![rows.len(), rows.count_events()], Vec::new());
        let map = match options.method {
            Method::Isotonic => {
                let isotonic = Isotonic::fit(rows);
                counts.push(isotonic.knots.len());
                Map::Isotonic(isotonic)
            }
            Method::Platt => {
                let platt = Platt::fit(rows);
                floats.extend(<[f64; 2]>::from(platt.coefficients()));
                Map::Platt(platt)
            }
            _ => Map::Binary(binary::fit(rows)),
        };
        Record::new(map, &[], &sample.widths(&group), counts, floats)
    })
}

fn fit_multiclass(
    sample: &Sample,
    signature: &Signature,
    min_samples: usize,
) -> PolarsResult<Vec<Option<Record>>> {
    let Signature { kind, classes } = signature;
    let labels = labels::classes(&sample.label, classes)?;
    if *kind == Kind::OneVsOne {
        let fix = "one-vs-one compares ratios, so apply a softmax, or use `method=\"ovr\"`";
        let bad = |score: f64| score < 0.0 || score.is_infinite();
        for column in &sample.floats {
            sample::refuse("score", column, "negative or infinite", bad, fix)?;
        }
    }
    sample.map_groups(min_samples, |group| {
        let (scores, weights) = (sample.scores(&group), sample.weights(&group));
        let rows = ClassRows { scores: &scores, weights, labels: &labels[group.clone()] };
        let mut members = vec![0; classes.len()];
        rows.labels.iter().for_each(|&label| members[label as usize] += 1);
        let counts = [vec![rows.labels.len()], members, vec![kind.tables(classes.len())]].concat();
        let map = match kind {
            Kind::OneVsOne => Map::OneVsOne(multiclass::fit_one_vs_one(rows)),
            _ => Map::OneVsRest(multiclass::fit_one_vs_rest(rows)),
        };
        Record::new(map, classes, &sample.widths(&group), counts, Vec::new())
    })
}

fn fit_regression(
    sample: &Sample,
    moderation: Moderation,
    min_samples: usize,
) -> PolarsResult<Vec<Option<Record>>> {
    let outcomes = scores::to_floats(&sample.label)?;
    sample::refuse(
        "outcome",
        &outcomes,
        "infinite",
        f64::is_infinite,
        "clip them, or drop those rows",
    )?;
    sample.map_groups(min_samples, |group| {
        let (n, m) = (group.len(), moderation.m(group.len())?);
        let fitted = regression::fit(
            sample.scores(&group)[0],
            &scores::values(&outcomes)[group.clone()],
            moderation,
        )?;
        let floats = vec![regression::level(m, n), fitted.a, fitted.b];
        Record::new(Map::Regression(fitted), &[], &sample.widths(&group), vec![n, m], floats)
    })
}
