//! The most probable class of a multiclass result.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use crate::plugin::input::names;
use crate::plugin::input::results::Content;
use crate::plugin::input::scores::{self, Ragged};
use crate::plugin::output::enum_of;

#[derive(Deserialize)]
struct ClassOptions {
    classes: Option<Vec<String>>,
}

fn classes(result: &Field, given: Option<&[String]>) -> PolarsResult<Vec<String>> {
    let Content::Multiclass(fields) = Content::of(result, given)? else {
        polars_bail!(
            SchemaMismatch: "`most_likely` needs a multiclass result, with a field for each class, \
            but {:?} has dtype {:?}; compare a binary probability with a threshold instead",
            result.name, result.dtype
        );
    };
    fields.iter().try_for_each(|field| scores::width("probability", field).map(drop))?;
    Ok(names::of_fields(&fields))
}

fn most_likely_field(inputs: &[Field], options: ClassOptions) -> PolarsResult<Field> {
    Ok(Field::new(
        inputs[0].name.clone(),
        enum_of(&classes(&inputs[0], options.classes.as_deref())?)?,
    ))
}

#[polars_expr(output_type_func_with_kwargs=most_likely_field)]
fn most_likely(inputs: &[Series], kwargs: ClassOptions) -> PolarsResult<Series> {
    let classes = classes(&inputs[0].field(), kwargs.classes.as_deref())?;
    // The best probability so far and its class, or none once a null or NaN has been seen.
    let mut best = vec![Some((f64::NEG_INFINITY, 0u32)); inputs[0].len()];
    let mut sums = vec![0.0; inputs[0].len()];
    for (class, column) in (0..).zip(scores::class_columns(&inputs[0], &classes, Ragged::Null)?) {
        let (name, column) = (column.name(), scores::to_floats(&column)?);
        for ((best, sum), value) in best.iter_mut().zip(&mut sums).zip(column.iter()) {
            let both = best.zip(value.filter(|value| !value.is_nan()));
            let wins = both.is_some_and(|(best, value)| value > best.0);
            polars_ensure!(
                !(wins && class >= 2 && f64::abs(*sum - 1.0) < 1e-12 && kwargs.classes.is_none()),
                ComputeError: "the fields of {:?} before {name:?} already sum to 1, so that is a \
                number that was added to the result; name the real `classes`", inputs[0].name()
            );
            *sum += value.unwrap_or_default();
            *best = both.map(|(best, value)| if value > best.0 { (value, class) } else { best });
        }
    }
    let positions: IdxCa = best.into_iter().map(|best| Some(best?.1)).collect();
    Series::new(inputs[0].name().clone(), &classes).cast(&enum_of(&classes)?)?.take(&positions)
}
