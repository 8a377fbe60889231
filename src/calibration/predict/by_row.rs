//! The predictors of a block's rows, and the look-ups in their tables.

use std::ops::Range;

use super::entry::Entry;
use super::predictor::{Compiled, Predictor};
use super::sink::Sink;
use crate::calibration::lookup::{BLOCK, Backend, Table, TreeView, find_each, prefetch, with_simd};

/// A table of more entries than this does not stay in a core's own cache.
const CACHED_ENTRIES: usize = 1 << 14;

/// The predictors that serve one row, in the order of their folds.
pub type FoldPredictors = [Predictor];

/// The predictors of each row, or some part of them.
pub enum ByRow<'a, T: ?Sized = FoldPredictors> {
    Shared(&'a T),
    PerRow(&'a [&'a T]),
}

impl<T: ?Sized> Copy for ByRow<'_, T> {}

impl<T: ?Sized> Clone for ByRow<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

/// Picks one table out of a row's predictors.
pub trait Pick<'a, T: ?Sized + 'a, E: Copy + 'a>: Copy {
    fn table(self, predictor: &'a T) -> &'a Table<E>;

    #[inline(always)]
    fn view(self, predictor: &'a T) -> TreeView<'a, E> {
        self.table(predictor).view()
    }
}

impl<'a, T: 'a, E: Copy + 'a, F: Fn(&'a T) -> &'a Table<E> + Copy> Pick<'a, T, E> for F {
    #[inline(always)]
    fn table(self, predictor: &'a T) -> &'a Table<E> {
        self(predictor)
    }
}

/// Picks the table of this fold, for a kind that compiles to one table of entries.
#[derive(Clone, Copy)]
pub struct Fold(pub usize);

impl<'a> Pick<'a, FoldPredictors, Entry> for Fold {
    fn table(self, folds: &'a FoldPredictors) -> &'a Table<Entry> {
        folds[self.0].entries()
    }

    #[inline(always)]
    fn view(self, folds: &'a FoldPredictors) -> TreeView<'a, Entry> {
        folds[self.0].view()
    }
}

impl<'a> ByRow<'a> {
    /// Lists what the kind compiled for one fold, in the form that [`ByRow::of`] takes.
    pub fn compiled<T: Compiled>(self, fold: usize) -> Vec<&'a T> {
        match self {
            Self::Shared(folds) => vec![folds[fold].compiled()],
            Self::PerRow(rows) => rows.iter().map(|folds| folds[fold].compiled()).collect(),
        }
    }
}

impl<'a, T: ?Sized> ByRow<'a, T> {
    /// Takes the predictors of each row, or a single set that all rows share.
    pub fn of(predictors: &'a [&'a T]) -> Self {
        if let [shared] = predictors { Self::Shared(shared) } else { Self::PerRow(predictors) }
    }

    pub fn at(self, row: usize) -> &'a T {
        match self {
            Self::Shared(shared) => shared,
            Self::PerRow(per_row) => per_row[row],
        }
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        match self {
            Self::Shared(_) => self,
            Self::PerRow(per_row) => Self::PerRow(&per_row[rows]),
        }
    }

    /// Finds the entry of each of up to [`BLOCK`] scores. `stream` points into the column that they
    /// come from, whose next block is fetched meanwhile.
    #[inline(always)]
    pub fn find<E: Copy>(
        self,
        backend: Backend,
        pick: impl Pick<'a, T, E>,
        (scores, stream): (&[f64], *const f64),
        found: &mut [&'a E; BLOCK],
    ) {
        match self {
            Self::Shared(shared) => {
                let (table, mut ranks) = (pick.table(shared), [0; BLOCK]);
                table.rank(backend, scores, &[stream], &mut ranks);
                let (entries, found) = (table.entries(), &mut found[..scores.len()]);
                backend.run(
                    #[inline(always)]
                    || {
                        // No rank is higher, but without a check in it the loop vectorises.
                        let last = entries.len().checked_sub(1).expect("NaN has an entry");
                        for (found, &rank) in found.iter_mut().zip(&ranks) {
                            *found = &entries[last.min(rank as usize)];
                        }
                    },
                );
                if entries.len() > CACHED_ENTRIES {
                    found.iter().for_each(|&entry| prefetch(entry));
                }
            }
            Self::PerRow(per_row) => {
                find_each(backend, per_row, move |&row| pick.view(row), scores, found);
            }
        }
    }

    /// Puts the bounds and value of each of up to [`BLOCK`] scores into the sink.
    #[inline(always)]
    pub fn look_up<S: Sink>(
        self,
        backend: Backend,
        pick: impl Pick<'a, T, Entry>,
        (scores, stream): (&[f64], *const f64),
        sink: S,
    ) -> S::Filled {
        if let Self::Shared(shared) = self
            && let table = pick.table(shared)
            && table.entries().len() <= CACHED_ENTRIES
        {
            let (mut ranks, entries) = ([0; BLOCK], table.entries());
            table.rank(backend, scores, &[stream], &mut ranks);
            let entry = move |&rank: &u32| &entries[rank as usize];
            with_simd!(backend, |simd| sink.read(simd, &ranks, entry, scores))
        } else {
            let mut found = [&Entry::NAN; BLOCK];
            self.find(backend, pick, (scores, stream), &mut found);
            with_simd!(backend, |simd| sink.read(simd, &found, |&entry| entry, scores))
        }
    }
}
