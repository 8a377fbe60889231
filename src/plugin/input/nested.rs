//! Taking nested columns apart.

use polars::prelude::*;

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

/// The dtypes of columns before they were imploded.
pub fn inner(fields: &[Field]) -> Vec<Field> {
    let inner = |field: &Field| field.dtype.inner_dtype().unwrap_or(&field.dtype).clone();
    fields.iter().map(|field| Field::new(field.name.clone(), inner(field))).collect()
}
