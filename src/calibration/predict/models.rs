//! Which predictors the rows of a block use, and reading their tables.

use std::ops::Range;
use std::sync::Arc;

use super::predictor::{Predictor, Table};
use super::sink::Sink;
use crate::calibration::lookup::{BLOCK, Backend, Index, prefetch, with_simd};

/// A table of more entries than this does not stay in a core's own cache.
const CACHED_ENTRIES: usize = 1 << 14;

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
        let (rows, mut ranks, first) = (scores.len().min(BLOCK), [0; BLOCK], table_of(self.at(0)));
        let mut found = [&first.entries[0]; BLOCK];
        let mut fetch = |row: usize, entry: &'a E| {
            found[row] = entry;
            prefetch(entry);
        };
        match self {
            Self::Shared(_) => {
                first.index.rank(backend, scores, streams, &mut ranks);
                let entries = &*first.entries;
                (0..rows).for_each(|row| fetch(row, &entries[ranks[row] as usize]));
            }
            Self::PerRow(models) => {
                let mut tables = [first; BLOCK];
                tables.iter_mut().zip(models).for_each(|(table, model)| *table = table_of(model));
                Index::rank_each(backend, |row| &tables[row].index, scores, streams, &mut ranks);
                (0..rows).for_each(|row| fetch(row, &tables[row].entries[ranks[row] as usize]));
            }
        }
        found
    }

    /// Puts the bounds and value of each of up to [`BLOCK`] scores into three columns.
    #[inline(always)]
    pub(super) fn look_up<S: Sink>(
        self,
        backend: Backend,
        at: Place,
        scores: &[f64],
        streams: &[*const f64],
        columns: [&mut [S::Item]; 3],
        sink: S,
    ) {
        let table_of = |model: &'a Model| &model[at.fold].tables()[at.table];
        if let Self::Shared(model) = self
            && let Table { index, entries } = table_of(model)
            && entries.len() <= CACHED_ENTRIES
        {
            let (mut ranks, entries) = ([0; BLOCK], &**entries);
            index.rank(backend, scores, streams, &mut ranks);
            let entry = move |&rank: &u32| &entries[rank as usize];
            with_simd!(backend, |simd| sink.read(simd, &ranks, entry, scores, columns))
        } else {
            let found = self.find(backend, table_of, scores, streams);
            with_simd!(backend, |simd| sink.read(simd, &found, |&entry| entry, scores, columns))
        }
    }
}
