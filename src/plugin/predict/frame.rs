//! A frame of calibrators as one value of a query.
//!
//! Some plans repeat a literal for every row. That copies a List's items, but shares a Binary's
//! bytes, so the frame travels serialised.

use polars::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::plugin::input::nested::flatten;

/// What is known of a parcel without opening it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    /// The same only for the same content.
    pub token: u128,
    /// The calibrator, the fold if there are folds, and the keys.
    pub fields: Vec<Field>,
}

pub fn wrap(frame: &Series) -> PolarsResult<(Label, Vec<u8>)> {
    let content = frame.serialize_to_bytes()?;
    polars_ensure!(
        content.len() <= i32::MAX as usize,
        ComputeError: "the calibrators take {} bytes, and one expression holds at most 2 GiB; \
        keep only the keys in use, or join the calibrators on", content.len()
    );
    let fields = frame.struct_()?.struct_fields().to_vec();
    Ok((Label { token: xxh3_128(&content), fields }, content))
}

/// The frame in an imploded struct with the parcel as its `content`.
pub fn open(parcel: &Series) -> PolarsResult<Series> {
    let content = flatten(&parcel.head(Some(1)))?.values.struct_()?.field_by_name("content")?;
    let bytes = content.binary()?.get(0).unwrap_or_default();
    Series::deserialize_from_reader(&mut std::io::Cursor::new(bytes))
}
