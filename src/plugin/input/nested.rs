//! Taking nested columns apart and putting them together.

use std::fmt::Display;
use std::ops::Range;

use polars::prelude::*;
use pyo3_polars::export::polars_arrow::array::ListArray;
use pyo3_polars::export::polars_arrow::offset::Offsets;
use rayon::prelude::*;

use crate::calibration::predict::task::Unwritten;

/// A List column as one run of values. Row `i` holds `offsets[i]..offsets[i + 1]`.
pub struct Flat {
    pub values: Series,
    pub offsets: Vec<usize>,
}

pub fn flatten(lists: &Series) -> PolarsResult<Flat> {
    let lists = lists.list()?.rechunk();
    let offsets = lists.downcast_as_array().offsets();
    let first = *offsets.first();
    Ok(Flat {
        values: lists
            .get_inner()
            .slice(first, offsets.range() as usize)
            .with_name(lists.name().clone()),
        offsets: offsets.iter().map(|offset| (offset - first) as usize).collect(),
    })
}

pub fn fields_of(columns: &[Series]) -> Vec<Field> {
    columns.iter().map(|column| column.field().into_owned()).collect()
}

/// The dtype of a column before it was imploded.
pub fn inner(field: &Field) -> Field {
    Field::new(field.name.clone(), field.dtype.inner_dtype().unwrap_or(&field.dtype).clone())
}

/// A List column that cuts `values` into rows of the given lengths.
pub fn list_of(
    name: &str,
    values: &Series,
    lengths: impl Iterator<Item = usize>,
) -> PolarsResult<Series> {
    let values = values.rechunk().to_arrow(0, CompatLevel::newest());
    let dtype = ListArray::<i64>::default_datatype(values.dtype().clone());
    let lists =
        ListArray::<i64>::try_new(dtype, Offsets::try_from_lengths(lengths)?.into(), values, None)?;
    Series::from_arrow(name.into(), lists.boxed())
}

pub fn struct_of(name: &str, fields: &[Series]) -> PolarsResult<Series> {
    Ok(StructChunked::from_series(name.into(), fields[0].len(), fields.iter())?.into_series())
}

/// A struct that is null wherever `valid` is false.
pub fn nullable_struct(
    name: &str,
    fields: &[Series],
    valid: impl Iterator<Item = bool>,
) -> PolarsResult<Series> {
    let fields = StructChunked::from_series(name.into(), fields[0].len(), fields.iter())?;
    Ok(fields.with_outer_validity(Some(valid.collect())).into_series())
}

pub fn floats(name: &str, values: impl Iterator<Item = f64>) -> Series {
    Float64Chunked::from_vec(name.into(), values.collect()).into_series()
}

pub fn float_fields(names: &[&str]) -> Vec<Field> {
    names.iter().map(|&name| Field::new(name.into(), DataType::Float64)).collect()
}

pub fn list_of_structs(fields: Vec<Field>) -> DataType {
    DataType::List(Box::new(DataType::Struct(fields)))
}

/// `names[index]` for each of the indices.
pub fn picks(
    name: &str,
    names: &[String],
    indices: impl Iterator<Item = usize>,
) -> PolarsResult<Series> {
    let indices = IdxCa::from_vec(name.into(), indices.map(|index| index as IdxSize).collect());
    Series::new(name.into(), names).take(&indices)
}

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

/// Float columns that are written piece by piece, without a first pass through all their memory.
pub struct Output<'a> {
    pub rows: usize,
    /// For each column, its number of values in a row.
    pub strides: &'a [usize],
    pub piece: usize,
    pub parallel: bool,
}

impl Output<'_> {
    /// The columns, and what `write` returned for each piece.
    ///
    /// # Safety
    /// Unless it fails, `write` must write every value that it is given.
    pub unsafe fn fill<T: Send>(
        &self,
        write: impl Fn(Range<usize>, &mut [Unwritten]) -> PolarsResult<T> + Sync,
    ) -> PolarsResult<(Vec<Vec<f64>>, Vec<T>)> {
        let mut columns = vec![Vec::<f64>::new(); self.strides.len()];
        let mut pieces: Vec<Vec<_>> =
            (0..self.rows.div_ceil(self.piece)).map(|_| Vec::new()).collect();
        for (column, stride) in columns.iter_mut().zip(self.strides) {
            column.try_reserve_exact(self.rows * stride).map_err(|_| {
                polars_err!(ComputeError: "the result for {} rows does not fit in memory; sink it from a lazy query", self.rows)
            })?;
            let parts =
                column.spare_capacity_mut()[..self.rows * stride].chunks_mut(self.piece * stride);
            pieces.iter_mut().zip(parts).for_each(|(piece, part)| piece.push(part));
        }

        let run = |(index, mut parts): (usize, Vec<Unwritten>)| {
            let start = index * self.piece;
            write(start..self.rows.min(start + self.piece), &mut parts)
        };
        let results = if self.parallel {
            crate::plugin::THREAD_POOL.install(|| {
                pieces.into_par_iter().enumerate().map(run).collect::<PolarsResult<_>>()
            })
        } else {
            pieces.into_iter().enumerate().map(run).collect()
        }?;

        for (column, stride) in columns.iter_mut().zip(self.strides) {
            // SAFETY: the pieces cover this many values, and `write` has written each.
            unsafe { column.set_len(self.rows * stride) };
        }
        Ok((columns, results))
    }
}
