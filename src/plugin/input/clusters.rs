//! The `cluster` column.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;
use polars::chunked_array::cast::CastOptions;
use polars::prelude::*;
use rayon::prelude::*;

use super::keys::Values;
use crate::calibration::lookup::prefetch;
use crate::calibration::rows::MIN_PARALLEL_ROWS;
use crate::calibration::sums::Clusters;
use crate::plugin::threads;

const NEW: u32 = u32::MAX;

pub fn check_dtype(Field { name, dtype }: &Field) -> PolarsResult<()> {
    polars_ensure!(
        !(dtype.is_nested() || dtype.is_object() || dtype.is_extension()),
        SchemaMismatch: "cluster {name:?} has dtype {dtype:?}; give one column of plain values, \
        such as `pl.struct(a, b).hash()` for two keys"
    );
    Ok(())
}

/// A number for each row's cluster. Text and wide integers are hashed: that two of ten million
/// clusters merge has a chance of three in a million, and would hardly change a result.
pub struct ClusterIds(Int64Chunked);

impl ClusterIds {
    /// Reads a column without nulls.
    pub fn of(column: &Series) -> PolarsResult<Self> {
        let state = FixedState::default();
        let column = match column.dtype() {
            DataType::UInt64 => {
                column.cast_with_options(&DataType::Int64, CastOptions::Overflowing)?
            }
            _ => column.to_physical_repr().into_owned(),
        };
        let hashes = match Values::of(&column)? {
            Values::Narrow(ids) => return Ok(Self(ids.rechunk().into_owned())),
            Values::Wide(keys) => keys.iter().map(|key| state.hash_one(key) as i64).collect(),
            Values::Bytes(keys) => {
                let keys = keys.rechunk();
                let keys = keys.downcast_as_array();
                let rows = (0..keys.len()).into_par_iter().with_min_len(MIN_PARALLEL_ROWS);
                threads::install(|| {
                    rows.map(|row| state.hash_one(keys.value(row)) as i64).collect()
                })
            }
        };
        Ok(Self(Int64Chunked::from_vec(PlSmallStr::EMPTY, hashes)))
    }

    /// Numbers the clusters of some rows in order of first appearance.
    pub fn clusters(&self, rows: Range<usize>) -> Clusters {
        let ids = &self.0.downcast_as_array().values()[rows];
        let (low, high) =
            ids.iter().fold((i64::MAX, i64::MIN), |(low, high), &id| (low.min(id), high.max(id)));
        if high.abs_diff(low) > 2 * ids.len() as u64 {
            return by_hash(ids);
        }
        let (mut known, mut count) = (vec![NEW; high.abs_diff(low) as usize + 1], 0);
        let of_row = ids.iter().map(|&id| number(&mut known[(id - low) as usize], &mut count));
        Clusters { of_row: of_row.collect(), count }
    }
}

fn number(known: &mut u32, count: &mut usize) -> u32 {
    if *known == NEW {
        (*known, *count) = (*count as u32, *count + 1);
    }
    *known
}

/// Numbers ids by linear probing. A `HashMap` cannot prefetch, and so is slower for many clusters.
fn by_hash(ids: &[i64]) -> Clusters {
    const AHEAD: usize = 24;
    let home = |table: &[_], id| FixedState::default().hash_one(id) as usize & (table.len() - 1);
    let place = |table: &mut [(i64, u32)], id: i64| {
        let mut at = home(table, id);
        while table[at].0 != id && table[at].1 != NEW {
            at = (at + 1) & (table.len() - 1);
        }
        table[at].0 = id;
        at
    };
    let (mut table, mut count) = (vec![(0, NEW); 64], 0);
    let of_row = ids.iter().enumerate().map(|(row, &id)| {
        if 2 * count > table.len() {
            let old =
                std::mem::replace(&mut table, vec![(0, NEW); (4 * count).next_power_of_two()]);
            for (id, known) in old.into_iter().filter(|entry| entry.1 != NEW) {
                let at = place(&mut table, id);
                table[at].1 = known;
            }
        }
        prefetch(&table[home(&table, *ids.get(row + AHEAD).unwrap_or(&id))]);
        let at = place(&mut table, id);
        number(&mut table[at].1, &mut count)
    });
    Clusters { of_row: of_row.collect(), count }
}
