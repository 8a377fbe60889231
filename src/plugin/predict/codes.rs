//! Enum and Categorical keys travel as codes, since their text would be hashed for each row.
//!
//! A category's code depends on the process. So the query itself casts the calibrators' keys to the
//! dtype of the rows, and their codes come along.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;

use crate::plugin::input::keys::UNKNOWN;
use crate::plugin::input::nested::fields_of;

fn known_codes_field(inputs: &[Field]) -> PolarsResult<Field> {
    let has_codes = inputs[0].dtype.leaf_dtype().is_integer();
    Ok(Field::new(
        inputs[0].name.clone(),
        if has_codes { DataType::Binary } else { DataType::Boolean },
    ))
}

/// Makes a list of codes one Binary, which a plan can repeat without copies. A list of text, for
/// rows that do not come as codes, gives a Boolean.
#[polars_expr(output_type_func=known_codes_field)]
fn known_codes(inputs: &[Series]) -> PolarsResult<Series> {
    let Field { name, dtype } = known_codes_field(&fields_of(inputs))?;
    let codes = inputs[0].try_list().and_then(|lists| lists.get_as_series(lists.first_non_null()?));
    let Some(codes) = codes.filter(|_| dtype.is_binary()) else {
        return Ok(Series::full_null(name, inputs[0].len(), &dtype));
    };
    let codes = codes
        .cast(&DataType::UInt32)?
        .u32()?
        .fill_null_with_values(UNKNOWN)?
        .rechunk()
        .into_owned();
    let packed = codes
        .cont_slice()?
        .iter()
        .map(|code| code.to_le_bytes())
        .collect::<Vec<_>>()
        .into_flattened();
    Ok(BinaryChunked::full(name, &packed, inputs[0].len()).into_series())
}

/// What [`known_codes`] gave: four bytes for each key, with [`UNKNOWN`] for one that the rows'
/// dtype lacks.
pub fn read(packed: &Series) -> Option<&[u8]> {
    // `when/then` can repeat it for each row, and then mask some.
    packed.try_binary().and_then(|all| all.get(all.first_non_null()?))
}
