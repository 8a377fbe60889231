//! Several folds. A block's entries are found fold by fold, and then merged in registers.

use super::entry::Entry;
use super::{Batch, Columns, Fold, Sink, StreamedBlock, Written, read_eight};
use crate::calibration::lookup::{BLOCK, Simd, with_simd};

/// Merges the bounds and values of one row's folds, through `N` running numbers.
pub trait FoldMerger<const N: usize>: Copy {
    fn start(self) -> [f64; N];
    fn add(self, running: [f64; N], fold: [f64; 3]) -> [f64; N];
    fn finish(self, running: [f64; N]) -> [f64; 3];
}

pub fn merge_folds<'a, const N: usize>(
    &Batch { task, models, scores }: &Batch,
    columns: Columns<'a>,
    merger: impl FoldMerger<N>,
) -> Written<'a> {
    let mut found = vec![[&Entry::NAN; BLOCK]; task.folds];
    let mut own = Vec::with_capacity(task.folds);
    columns.in_streamed_blocks(|rows, block| {
        own.clear();
        own.extend(scores.iter().map(|scores| &scores[rows.clone()]));
        for (fold, (scores, found)) in own.iter().zip(&mut found).enumerate() {
            let models = models.slice(rows.clone());
            models.find(task.backend, Fold(fold), (scores, scores.as_ptr()), found);
        }
        with_simd!(task.backend, |simd| merge(simd, merger, &found, &own, block))
    })
}

#[inline(always)]
fn merge<'b, const N: usize>(
    simd: impl Simd,
    merger: impl FoldMerger<N>,
    found: &[[&Entry; BLOCK]],
    scores: &[&[f64]],
    block: StreamedBlock<'b>,
) -> Written<'b> {
    block.fill(
        simd,
        #[inline(always)]
        |eight| {
            let mut running = [[0.0; 8]; N];
            (0..8).for_each(|lane| set_lane(&mut running, lane, merger.start()));
            for (found, scores) in found.iter().zip(scores) {
                let (found, scores) = (&found.as_chunks().0[eight], scores.as_chunks().0[eight]);
                let fold = read_eight(simd, found, |&entry| entry, scores);
                for at in 0..8 {
                    let next = merger.add(lane(&running, at), lane(&fold, at));
                    set_lane(&mut running, at, next);
                }
            }
            let mut merged = [[0.0; 8]; 3];
            for at in 0..8 {
                set_lane(&mut merged, at, merger.finish(lane(&running, at)));
            }
            merged
        },
        #[inline(always)]
        |row| {
            let each = found.iter().zip(scores).map(|(found, scores)| found[row].at(scores[row]));
            merger.finish(each.fold(merger.start(), |running, fold| merger.add(running, fold)))
        },
    )
}

#[inline(always)]
fn lane<const N: usize>(vectors: &[[f64; 8]; N], at: usize) -> [f64; N] {
    let mut values = [0.0; N];
    for (value, vector) in values.iter_mut().zip(vectors) {
        *value = vector[at];
    }
    values
}

#[inline(always)]
pub(super) fn set_lane<const N: usize>(vectors: &mut [[f64; 8]; N], at: usize, values: [f64; N]) {
    for (vector, value) in vectors.iter_mut().zip(values) {
        vector[at] = value;
    }
}
