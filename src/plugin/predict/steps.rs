//! A calibrator's steps as plain values.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;

use crate::calibration::fit::steps::Span;
use crate::calibration::kinds::calibrator::{Kind, Map};
use crate::calibration::kinds::codec;
use crate::calibration::kinds::multiclass::in_shares;
use crate::plugin::input::calibrators::{Signature, payloads};
use crate::plugin::input::nested::{float_fields, floats, list_of, list_of_structs, struct_of};
use crate::plugin::predict::model_set::open;

fn signature(calibrator: &Field) -> PolarsResult<Signature> {
    let signature = Signature::of(calibrator)?;
    polars_ensure!(
        signature.kind != Kind::Platt,
        SchemaMismatch: "a Platt calibrator is a smooth curve and has no steps; read its `slope` and `intercept` fields"
    );
    Ok(signature)
}

fn steps_field(inputs: &[Field]) -> PolarsResult<Field> {
    let fields =
        [float_fields(&["score_from", "lower", "upper"]), signature(&inputs[0])?.table_fields()];
    Ok(Field::new(inputs[0].name.clone(), list_of_structs(fields.concat())))
}

#[polars_expr(output_type_func=steps_field)]
fn steps(inputs: &[Series]) -> PolarsResult<Series> {
    let signature = signature(&inputs[0].field())?;
    let payloads = payloads(&inputs[0])?;
    let (mut spans, mut lengths) = (Vec::<(usize, Span)>::new(), Vec::new());
    for payload in payloads.iter() {
        let start = spans.len();
        let calibrator =
            payload.map(|payload| open(&codec::verify(payload)?, &signature)).transpose()?;
        match calibrator.map(|calibrator| calibrator.map) {
            None => {}
            Some(Map::Isotonic(isotonic)) => spans.extend(isotonic.spans().map(|span| (0, span))),
            Some(map) => {
                for (table, bounds) in map.tables().iter().enumerate() {
                    let shares = (signature.kind == Kind::OneVsOne).then(|| in_shares(bounds));
                    spans.extend(
                        shares.as_ref().unwrap_or(bounds).spans().map(|span| (table, span)),
                    );
                }
            }
        }
        lengths.push(spans.len() - start);
    }
    let mut fields = vec![
        floats("score_from", spans.iter().map(|(_, span)| span.from)),
        floats("lower", spans.iter().map(|(_, span)| span.lower)),
        floats("upper", spans.iter().map(|(_, span)| span.upper)),
    ];
    fields.extend(signature.table_columns(spans.iter().map(|&(table, _)| table))?);
    let lists = list_of(inputs[0].name(), &struct_of("", &fields)?, lengths.into_iter())?;
    Ok(lists.with_validity(payloads.rechunk_validity()))
}
