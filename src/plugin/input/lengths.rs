//! Columns of one length, or of a single value that stands for all rows.

use std::fmt::Display;
use std::ops::Range;

use polars::prelude::*;

/// The length that columns of that length or of length 1 broadcast to.
pub fn common_len<'a>(columns: impl IntoIterator<Item = &'a Series>) -> PolarsResult<usize> {
    let mut long = columns.into_iter().filter(|column| column.len() != 1);
    let Some(first) = long.next() else { return Ok(1) };
    match long.find(|column| column.len() != first.len()) {
        Some(other) => Err(unequal_lengths(first.name(), first.len(), other.name(), other.len())),
        None => Ok(first.len()),
    }
}

pub fn unequal_lengths(a: &str, a_len: impl Display, b: &str, b_len: impl Display) -> PolarsError {
    polars_err!(
        ComputeError: "{a:?} has length {a_len} and {b:?} has length {b_len}, but they must be of \
        equal length; filter both the same way, or repeat a single value with `with_columns`"
    )
}

/// Some rows of a column that may stand for all rows with its one value.
pub fn rows_of(column: &Series, rows: &Range<usize>) -> Series {
    match column.len() {
        1 if rows.len() == 1 => column.clone(),
        1 => column.new_from_index(0, rows.len()),
        _ => column.slice(rows.start as i64, rows.len()),
    }
}
