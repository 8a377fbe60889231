//! What the baselines share: they are one curve without bounds, and folds give their mean.

use std::ops::Range;

use super::{Folds, Meaning, Results};
use crate::calibration::lookup::BLOCK;
use crate::calibration::predict::{Batch, Columns, Written};

pub const RESULTS: Results =
    Results { meaning: Meaning::Probability, fields: &["probability"], folds: Folds::WidestBounds };

/// Averages the folds. `evaluate` writes the values of some rows in one fold.
pub fn predict<'a>(
    batch: &Batch,
    columns: Columns<'a>,
    mut evaluate: impl FnMut(Range<usize>, usize, &mut [f64; BLOCK]),
) -> Written<'a> {
    let (folds, mut values) = (batch.task.folds, [0.0; BLOCK]);
    columns.in_buffered_blocks(batch.task.backend, |rows, [sums]| {
        evaluate(rows.clone(), 0, sums);
        for fold in 1..folds {
            evaluate(rows.clone(), fold, &mut values);
            sums.iter_mut().zip(&values).for_each(|(sum, value)| *sum += value);
        }
        if folds > 1 {
            sums.iter_mut().for_each(|sum| *sum /= folds as f64);
        }
    })
}
