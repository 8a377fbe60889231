//! A frame of calibrators as one value of a query.
//!
//! Some plans repeat a literal for every row. That copies a List's items, but shares a Binary's
//! bytes, so the frame travels serialised.

use polars::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::load;
use super::options::Options;
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::names;
use crate::plugin::input::nested::flatten;
use crate::plugin::pack;

/// What is known of a frame without opening it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    /// The same only for the same content.
    pub token: u128,
    /// The calibrator, the fold if there are folds, and the keys.
    pub fields: Vec<Field>,
}

/// Checks a frame as its expression is built, against the names that the scores are already known
/// to have, and gives its packed header and its content.
pub fn wrap(
    frame: &Series,
    options: &Options,
    folds: Option<Vec<String>>,
    classes: &[Vec<String>],
) -> PolarsResult<(Vec<u8>, Vec<u8>)> {
    let fields = frame.struct_()?.struct_fields().to_vec();
    let predictor = options.predictor(Signature::of(&fields[0])?)?;
    let content = frame.serialize_to_bytes()?;
    polars_ensure!(
        content.len() <= i32::MAX as usize,
        ComputeError: "the calibrators take {} bytes, and one expression holds at most 2 GiB; \
        keep only the keys in use, or join the calibrators on", content.len()
    );
    let token = xxh3_128(&content);
    let set = load::frame(token, || Ok(frame.clone()), &predictor)?;
    if let Some(folds) = folds {
        let folds: Vec<String> = folds.iter().map(|fold| names::fold_name(fold)).collect();
        names::positions("folds", &folds, &set.folds)?;
    }
    for classes in classes.iter().filter(|_| predictor.signature.kind.is_multiclass()) {
        names::positions("classes", classes, &predictor.signature.classes)?;
    }
    Ok((pack(&Header { token, fields })?, content))
}

/// The frame in an imploded struct with its bytes as the `content`.
pub fn open(wrapped: &Series) -> PolarsResult<Series> {
    let content = flatten(&wrapped.head(Some(1)))?.values.struct_()?.field_by_name("content")?;
    let bytes = content.binary()?.get(0).unwrap_or_default();
    Series::deserialize_from_reader(&mut std::io::Cursor::new(bytes))
}
