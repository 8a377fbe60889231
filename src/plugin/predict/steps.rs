//! A calibrator's steps as plain values.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;

use super::result::{table_columns, table_fields};
use crate::calibration::fit::steps::Span;
use crate::calibration::kinds::Payload;
use crate::plugin::input::calibrators::{Signature, payloads};
use crate::plugin::output::{float_fields, floats, list_of, list_of_structs, struct_of};

fn steps_field(inputs: &[Field]) -> PolarsResult<Field> {
    let signature = Signature::of(&inputs[0])?;
    if let Some(fix) = signature.kind.without_steps {
        polars_bail!(SchemaMismatch: "a {} calibrator has no steps; {fix}", signature.kind.name);
    }
    let fields = [float_fields(&["score_from", "lower", "upper"]), table_fields(&signature)];
    Ok(Field::new(inputs[0].name.clone(), list_of_structs(fields.concat())))
}

#[polars_expr(output_type_func=steps_field)]
fn steps(inputs: &[Series]) -> PolarsResult<Series> {
    let signature = Signature::of(&inputs[0].field())?;
    let payloads = payloads(&inputs[0])?;
    let (mut spans, mut lengths) = (Vec::<(usize, Span)>::new(), Vec::new());
    for payload in payloads.iter() {
        let start = spans.len();
        if let Some(payload) = payload {
            let tables = signature.open(&Payload::new(payload)?)?.map.steps();
            for (table, steps) in tables.into_iter().enumerate() {
                spans.extend(steps.into_iter().map(|span| (table, span)));
            }
        }
        lengths.push(spans.len() - start);
    }
    let mut fields = vec![
        floats("score_from", spans.iter().map(|(_, span)| span.from)),
        floats("lower", spans.iter().map(|(_, span)| span.lower)),
        floats("upper", spans.iter().map(|(_, span)| span.upper)),
    ];
    fields.extend(table_columns(&signature, spans.iter().map(|&(table, _)| table))?);
    let lists = list_of(inputs[0].name(), &struct_of("", &fields)?, lengths.into_iter())?;
    Ok(lists.with_validity(payloads.rechunk_validity()))
}
