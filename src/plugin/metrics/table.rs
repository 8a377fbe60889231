//! Results that are a table for each group.

use polars::prelude::*;

use crate::plugin::output::{float_fields, floats, list_of, list_of_structs, picks, struct_of};

/// The table rows of each class of each group.
pub type Groups<const N: usize> = Vec<Option<Vec<Vec<[f64; N]>>>>;

/// The named floats, with `count` whole unless the inputs have weights, and any `class`.
pub fn field(inputs: &[Field], names: &[&str], classes: &[String]) -> Field {
    let mut fields = float_fields(names);
    for count in fields.iter_mut().filter(|field| field.name == "count" && inputs.len() == 2) {
        count.dtype = DataType::Int64;
    }
    fields.extend(classes.first().map(|_| Field::new("class".into(), DataType::String)));
    Field::new(inputs[0].name.clone(), list_of_structs(fields))
}

/// The column that [`field`] describes.
pub fn column<const N: usize>(
    field: &Field,
    classes: &[String],
    groups: &Groups<N>,
) -> PolarsResult<Series> {
    let DataType::Struct(fields) = field.dtype.leaf_dtype() else { unreachable!("it is a table") };
    let tables = || groups.iter().flatten().flat_map(|classes| classes.iter().enumerate());
    let column = |(at, field): (usize, &Field)| match field.dtype {
        DataType::String => {
            let rows = tables().flat_map(|(class, rows)| std::iter::repeat_n(class, rows.len()));
            picks(&field.name, classes, rows)
        }
        _ => floats(&field.name, tables().flat_map(|(_, rows)| rows).map(|row| row[at]))
            .cast(&field.dtype),
    };
    let columns: Vec<Series> =
        fields.iter().enumerate().map(column).collect::<PolarsResult<_>>()?;
    let lengths = groups.iter().map(|classes| classes.iter().flatten().map(Vec::len).sum());
    list_of(&field.name, &struct_of("", &columns)?, lengths)
}
