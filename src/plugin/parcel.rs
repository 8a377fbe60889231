//! A frame of calibrators as one value of a query.
//!
//! Some plans repeat a literal for every row. That copies a List's items, but shares a Binary's
//! bytes, so the frame travels serialised, beside a null that carries its dtype for planning.

use polars::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::columns::{flatten, inner, struct_of};

/// The parcel of a struct column, and a token that is the same only for the same content.
pub fn wrap(frame: &Series) -> PolarsResult<(String, Series)> {
    let content = frame.serialize_to_bytes()?;
    polars_ensure!(
        content.len() <= i32::MAX as usize,
        ComputeError: "the calibrators take {} bytes, and one expression holds at most 2 GiB; \
        keep only the keys in use, or join the calibrators on", content.len()
    );
    let fields = [
        Series::full_null("dtype".into(), 1, frame.dtype()),
        Series::new("content".into(), [&content[..]]),
    ];
    Ok((format!("{:x}", xxh3_128(&content)), struct_of(frame.name(), &fields)?))
}

/// The fields of the frame in an imploded parcel.
pub fn fields(parcel: &Field) -> Vec<Field> {
    if let DataType::Struct(parts) = inner(parcel).dtype
        && let DataType::Struct(fields) = &parts[0].dtype
    {
        return fields.clone();
    }
    unreachable!("only `wrap` makes parcels")
}

/// The frame in an imploded parcel.
pub fn open(parcel: &Series) -> PolarsResult<Series> {
    let content = flatten(&parcel.head(Some(1)))?.values.struct_()?.field_by_name("content")?;
    let bytes = content.binary()?.get(0).unwrap_or_default();
    Series::deserialize_from_reader(&mut std::io::Cursor::new(bytes))
}
