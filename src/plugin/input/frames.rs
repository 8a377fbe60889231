//! Frames of calibrators: as bytes, and as a payload for each key and fold.

use polars::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::calibrators::payloads;
use super::folds::{check_fold_count, number_folds};
use super::keys::Keys;
use super::names;

/// A token that is the same only for the same content, and then the serialised frame.
#[derive(Clone, Copy)]
pub struct FrameBytes<'a>(pub &'a [u8]);

impl FrameBytes<'_> {
    pub fn write(frame: &Series) -> PolarsResult<Vec<u8>> {
        let mut bytes = vec![0; size_of::<u128>()];
        frame.serialize_into_writer(&mut bytes)?;
        polars_ensure!(
            bytes.len() <= i32::MAX as usize,
            ComputeError: "the calibrators take {} bytes, and one expression holds at most 2 GiB; \
            keep only the keys in use", bytes.len()
        );
        let token = xxh3_128(&bytes);
        bytes[..size_of::<u128>()].copy_from_slice(&token.to_le_bytes());
        Ok(bytes)
    }

    pub fn token(self) -> u128 {
        u128::from_le_bytes(self.0.first_chunk().copied().unwrap_or_default())
    }

    pub fn read(self) -> PolarsResult<Series> {
        let bytes = self.0.get(size_of::<u128>()..).unwrap_or_default();
        Series::deserialize_from_reader(&mut std::io::Cursor::new(bytes))
    }
}

/// The fields of the one struct that a frame comes as.
pub struct FrameColumns<'a, T> {
    pub calibrator: &'a T,
    pub fold: Option<&'a T>,
    pub keys: &'a [T],
}

impl<'a, T> FrameColumns<'a, T> {
    pub fn of(fields: &'a [T], has_folds: bool) -> Self {
        let (fold, keys) = fields[1..].split_at(usize::from(has_folds));
        Self { calibrator: &fields[0], fold: fold.first(), keys }
    }
}

/// Which row of a frame holds the calibrator of each key and fold.
pub struct FrameIndex {
    pub keys: Keys,
    /// The folds' names in order, if there are folds.
    pub folds: Vec<String>,
    /// The row of each key and fold, with a key's folds together.
    pub rows: Vec<Option<usize>>,
    /// The payload in each row of the frame.
    pub payloads: BinaryChunked,
}

impl FrameIndex {
    /// `option` is the one that names the keys.
    pub fn new(frame: &Series, has_folds: bool, option: &str) -> PolarsResult<Self> {
        let columns = frame.struct_()?.fields_as_series();
        let FrameColumns { calibrator, fold, keys: key_columns } =
            FrameColumns::of(&columns, has_folds);
        let (keys, key_of) = Keys::new(key_columns, frame.len())?;
        let (mut folds, mut fold_of) = (Vec::new(), vec![0; frame.len()]);
        if let Some(fold) = fold {
            (folds, fold_of) = number_folds(fold)?;
            check_fold_count(&folds)?;
        }
        let width = folds.len().max(1);
        let count = key_of.iter().max().map_or(0, |&last| last as usize + 1);
        polars_ensure!(
            count * width <= 64 * frame.len() + (1 << 20),
            ComputeError: "{:?} has {width} folds, and most keys lack most of them; pass the column \
            that names the folds as `fold`", columns[1].name()
        );

        let mut rows = vec![None; count * width];
        for (row, (key, fold)) in key_of.into_iter().zip(fold_of).enumerate() {
            if rows[key as usize * width + fold].replace(row).is_some() {
                return Err(duplicate(&columns[1..], row, key_columns.is_empty(), option));
            }
        }
        Ok(Self { keys, folds, rows, payloads: payloads(calibrator)?.rechunk().into_owned() })
    }
}

pub fn duplicate(columns: &[Series], row: usize, lacks_keys: bool, option: &str) -> PolarsError {
    let place = match columns {
        [] => String::new(),
        _ => format!(" for the duplicate key {}", names::of_key(columns, row)),
    };
    let fix = match lacks_keys {
        true => format!("name their key columns with `{option}=`"),
        false => format!("add the columns that tell them apart to `{option}=`"),
    };
    polars_err!(ComputeError: "there are several calibrators{place}; {fix}, or keep just one")
}
