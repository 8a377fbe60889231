//! Results that are a table for each group.

use polars::prelude::*;

use super::forecasts::{ByGroup, ForecastOptions, Target};
use crate::plugin::output::{float_fields, list_of, list_of_structs, picks, struct_of};

/// The named numbers, and any `class`. Those that count rows are whole.
pub fn field(
    name: &PlSmallStr,
    names: &[&str],
    target: &Target,
    common: &ForecastOptions,
) -> Field {
    let mut fields = float_fields(names);
    for field in &mut fields {
        if matches!(&*field.name, "n" | "events")
            || field.name == "count" && !common.roles.has_weight_or_count()
        {
            field.dtype = DataType::Int64;
        }
    }
    fields.extend(target.classes().first().map(|_| Field::new("class".into(), DataType::String)));
    Field::new(name.clone(), list_of_structs(fields))
}

/// The column that [`field`] describes. `value` gives a row's value under a name.
pub fn column<R>(
    field: &Field,
    classes: &[String],
    groups: &ByGroup<Vec<R>>,
    value: impl Fn(&str) -> fn(&R) -> Option<f64>,
) -> PolarsResult<Series> {
    let DataType::Struct(fields) = field.dtype.leaf_dtype() else { unreachable!("it is a table") };
    let tables = || groups.iter().flatten().flat_map(|classes| classes.iter().enumerate());
    let column = |field: &Field| match field.dtype {
        DataType::String => {
            let rows = tables().flat_map(|(class, rows)| std::iter::repeat_n(class, rows.len()));
            picks(&field.name, classes, rows)
        }
        _ => {
            let values = tables().flat_map(|(_, rows)| rows).map(value(&field.name));
            Float64Chunked::from_iter_options(field.name.clone(), values).cast(&field.dtype)
        }
    };
    let columns: Vec<Series> = fields.iter().map(column).collect::<PolarsResult<_>>()?;
    let lengths = groups.iter().map(|classes| classes.iter().flatten().map(Vec::len).sum());
    list_of(&field.name, &struct_of("", &columns)?, lengths)
}
