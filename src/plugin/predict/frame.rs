//! A frame of calibrators as one value of a query.
//!
//! Some plans repeat a literal for every row. That copies a List's items, but shares a Binary's
//! bytes, so the frame travels serialised.

use std::sync::Arc;

use polars::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::load;
use super::model_set::ModelSet;
use super::options::{Options, PredictorOptions};
use crate::plugin::input::calibrators::Signature;
use crate::plugin::input::names;
use crate::plugin::pack;

/// What is known of a frame without opening it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    /// The same only for the same content.
    pub token: Option<u128>,
    /// The calibrator, the fold if there are folds, and the keys.
    pub fields: Vec<Field>,
}

/// The names that the scores are known to have before the query is planned.
#[derive(Deserialize)]
pub struct Known {
    folds: Option<Vec<String>>,
    classes: Vec<Vec<String>>,
}

/// The packed header of a frame whose rows may not be known yet.
pub fn header(
    frame: &Series,
    content: Option<&[u8]>,
    options: &Options,
    known: &Known,
) -> PolarsResult<Vec<u8>> {
    let fields = frame.struct_()?.struct_fields().to_vec();
    let signature = options.predictor(Signature::of(&fields[0])?)?.signature;
    for classes in known.classes.iter().filter(|_| signature.kind.is_multiclass()) {
        names::positions("classes", classes, &signature.classes)?;
    }
    pack(&Header { token: content.map(|content| split(content).0), fields })
}

/// Checks a frame's rows, and gives its content: a token, and then its bytes.
pub fn content(frame: &Series, options: &Options, known: &Known) -> PolarsResult<Vec<u8>> {
    let fields = frame.struct_()?.struct_fields();
    let predictor = options.predictor(Signature::of(&fields[0])?)?;
    let mut content = vec![0; size_of::<u128>()];
    frame.serialize_into_writer(&mut content)?;
    polars_ensure!(
        content.len() <= i32::MAX as usize,
        ComputeError: "the calibrators take {} bytes, and one expression holds at most 2 GiB; \
        keep only the keys in use", content.len()
    );
    let token = xxh3_128(&content);
    content[..size_of::<u128>()].copy_from_slice(&token.to_le_bytes());

    let set = load::frame(token, || Ok(frame.clone()), &predictor)?;
    if let Some(folds) = &known.folds {
        let is_text = names::is_text(&fields[1].dtype);
        let folds: Vec<String> = folds.iter().map(|fold| names::fold_name(fold, is_text)).collect();
        names::positions("folds", &folds, &set.folds)?;
    }
    polars_ensure!(
        options.has_fallback || frame.is_empty() || set.examples().next().is_some(),
        ComputeError: "every result would be null, since each calibrator is null or lacks a fold. A \
        fit gives null for fewer rows than `min_samples` or a regression's range needs, and for a \
        segment in which `pooled` expects too few events; fit on more rows, or pass a `fallback`"
    );
    Ok(content)
}

fn split(content: &[u8]) -> (u128, &[u8]) {
    content
        .split_first_chunk()
        .map_or((0, content), |(token, rest)| (u128::from_le_bytes(*token), rest))
}

/// The models of a struct, perhaps imploded, that has a frame's `content`.
pub fn open(wrapped: &Series, options: &PredictorOptions) -> PolarsResult<Arc<ModelSet>> {
    let wrapped = wrapped.try_list().map_or_else(|| wrapped.clone(), |lists| lists.get_inner());
    let content = wrapped.struct_()?.field_by_name("content")?;
    let (token, bytes) = split(content.binary()?.get(0).unwrap_or_default());
    load::frame(
        token,
        || Series::deserialize_from_reader(&mut std::io::Cursor::new(bytes)),
        options,
    )
}
