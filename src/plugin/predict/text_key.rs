//! Checks a key whose own dtype `predict` does not see, since it gets the key's codes.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;

use crate::plugin::input::keys;

fn text_key_field(inputs: &[Field]) -> PolarsResult<Field> {
    let key = Field::new(inputs[0].name.clone(), inputs[1].dtype.clone());
    keys::check_match(&key, &Field::new(key.name.clone(), DataType::String))?;
    Ok(inputs[0].clone())
}

/// Passes the codes on. They are followed by any one value of the key's dtype.
#[polars_expr(output_type_func=text_key_field)]
fn text_key(inputs: &[Series]) -> PolarsResult<Series> {
    text_key_field(&[inputs[0].field().into_owned(), inputs[1].field().into_owned()])?;
    Ok(inputs[0].clone())
}
