//! Keeps arrays out of groups. Polars would hand each group the whole of one.

use polars::prelude::*;
use pyo3_polars::derive::polars_expr;

#[derive(serde::Deserialize)]
struct ArrayArgument {
    argument: String,
    rows: u64,
}

/// Takes the length of each group, and gives the offset 0 if they are the array's rows, or a frame
/// without rows. A streaming query may show one group at a time.
#[polars_expr(output_type=Int64)]
fn offset_without_groups(inputs: &[Series], kwargs: ArrayArgument) -> PolarsResult<Series> {
    let ArrayArgument { argument, rows } = kwargs;
    polars_ensure!(
        inputs[0].len() <= 1 && [0, rows].contains(&inputs[0].max()?.unwrap_or(0)),
        ComputeError: "`{argument}` is an array or Series of {rows} rows, which are not the frame's, or \
        which `group_by` and `over` cannot split into groups; add it to the frame with \
        `with_columns` and pass its name, or use `pl.select`"
    );
    Ok(Series::new(inputs[0].name().clone(), vec![0i64; inputs[0].len()]))
}
