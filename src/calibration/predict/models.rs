//! Which predictors the rows of a block use, and reading their tables.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use super::predictor::{Entry, Predictor};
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

    /// Writes the bounds and value of each of up to [`BLOCK`] scores.
    pub(super) fn look_up<T: Float>(
        self,
        backend: Backend,
        at: Place,
        scores: &[f64],
        streams: &[*const f64],
        [lower, upper, value]: [&mut [T]; 3],
    ) {
        let table_of = |model: &'a Model| &model[at.fold].tables()[at.table];
        let mut ranks = [0; BLOCK];
        match self {
            Self::Shared(model) => {
                let table = table_of(model);
                let (entries, cold) = (&*table.entries, table.entries.len() > CACHED_ENTRIES);
                backend.rank(|_| &table.index, Query { scores, streams, cold }, &mut ranks);
                let found = ranks[..scores.len()].iter().map(move |&rank| &entries[rank as usize]);
                if cold {
                    found.clone().for_each(fetch);
                }
                spread(found, lower, upper, value);
            }
            Self::PerRow(models) => {
                let tables: Vec<_> = models.iter().copied().map(table_of).collect();
                backend.rank(
                    |row| &tables[row].index,
                    Query { scores, streams, cold: true },
                    &mut ranks,
                );
                let found =
                    tables.iter().zip(&ranks).map(|(table, &rank)| &table.entries[rank as usize]);
                let found: Vec<_> = found.inspect(|entry| fetch(entry)).collect();
                spread(found.into_iter(), lower, upper, value);
            }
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

fn fetch(entry: &Entry) {
    // An entry may lie across two cache lines.
    prefetch(&entry.lower);
    prefetch(&entry.value);
}

// On its own, this loop keeps all its pointers in registers.
#[inline(never)]
fn spread<'a, T: Float>(
    entries: impl Iterator<Item = &'a Entry>,
    lower: &mut [T],
    upper: &mut [T],
    value: &mut [T],
) {
    for (((entry, lower), upper), value) in entries.zip(lower).zip(upper).zip(value) {
        (*lower, *upper, *value) = (T::of(entry.lower), T::of(entry.upper), T::of(entry.value));
    }
}
