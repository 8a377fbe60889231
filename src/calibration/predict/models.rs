//! Which predictors the rows of a block use, and reading their tables.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use super::predictor::{Predictor, Table};
use crate::calibration::lookup::{BLOCK, Backend, Query, prefetch};

/// A table of more entries than this does not stay in a core's own cache.
const CACHED_ENTRIES: usize = 1 << 15;

/// A predictor for each fold.
pub type Model = [Arc<Predictor>];

#[derive(Clone, Copy)]
pub enum Models<'a> {
    Shared(&'a Model),
    PerRow(&'a [&'a Model]),
}

/// One table of a model.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub fold: usize,
    pub table: usize,
}

impl<'a> Models<'a> {
    pub fn at(self, row: usize) -> &'a Model {
        match self {
            Self::Shared(model) => model,
            Self::PerRow(models) => models[row],
        }
    }

    pub(super) fn slice(self, rows: Range<usize>) -> Self {
        match self {
            Self::Shared(_) => self,
            Self::PerRow(models) => Self::PerRow(&models[rows]),
        }
    }

    /// The entry of each of up to [`BLOCK`] scores, in the table that `table_of` picks.
    pub(super) fn find<E: 'a>(
        self,
        backend: Backend,
        table_of: impl Fn(&'a Model) -> &'a Table<E>,
        scores: &[f64],
        streams: &[*const f64],
    ) -> [&'a E; BLOCK] {
        let (mut ranks, first) = ([0; BLOCK], table_of(self.at(0)));
        let mut found = [&first.entries[0]; BLOCK];
        let cold = matches!(self, Self::PerRow(_)) || first.entries.len() > CACHED_ENTRIES;
        let query = Query { scores, streams, cold };
        match self {
            Self::Shared(_) => {
                backend.rank(|_| &first.index, query, &mut ranks);
                (0..scores.len()).for_each(|row| found[row] = &first.entries[ranks[row] as usize]);
            }
            Self::PerRow(models) => {
                let tables: Vec<_> = models.iter().copied().map(table_of).collect();
                backend.rank(|row| &tables[row].index, query, &mut ranks);
                (0..scores.len())
                    .for_each(|row| found[row] = &tables[row].entries[ranks[row] as usize]);
            }
        }
        if cold {
            found[..scores.len()].iter().for_each(|&entry| prefetch(entry));
        }
        found
    }

    /// Writes the bounds and value of each of up to [`BLOCK`] scores.
    pub(super) fn look_up<T: Float>(
        self,
        backend: Backend,
        at: Place,
        scores: &[f64],
        streams: &[*const f64],
        [lower, upper, value]: [&mut [T]; 3],
    ) {
        let found = self.find(backend, |model| &model[at.fold].tables()[at.table], scores, streams);
        for ((((entry, &score), lower), upper), value) in
            found.iter().zip(scores).zip(lower).zip(upper).zip(value)
        {
            (*lower, *upper, *value) =
                (T::of(entry.lower), T::of(entry.upper), T::of(entry.value(score)));
        }
    }
}

/// A place for a float, which may not have been written before.
pub(super) trait Float {
    fn of(value: f64) -> Self;
}

impl Float for f64 {
    fn of(value: f64) -> Self {
        value
    }
}

impl Float for MaybeUninit<f64> {
    fn of(value: f64) -> Self {
        Self::new(value)
    }
}
