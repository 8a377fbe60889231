//! Finds, for a block of scores, how many of a table's edges each has reached.
//!
//! Rows of one table go through its [`cells`]. Rows of many tables go down each one's [`tree`],
//! which needs nothing but a pointer and a few cache lines for each.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod backend;
mod cells;
pub mod grid;
mod portable;
mod tree;

use std::sync::OnceLock;

pub(crate) use self::backend::with_simd;
pub use self::backend::{Backend, Simd, end_streaming, prefetch};
use self::cells::Cells;
pub use self::portable::Portable;
use self::tree::Tree;

/// The most rows that one call takes: few enough for every buffer to stay in the first cache.
pub const BLOCK: usize = 512;

/// The rank of NaN is one above that of +inf.
pub type Ranks = [u32; BLOCK];

#[derive(Debug)]
pub struct Index {
    tree: Tree,
    /// Built when first needed, which for most tables of a frame by key is never.
    cells: OnceLock<Box<Cells>>,
}

impl Index {
    /// Indexes rising edges.
    pub fn new(edges: &[f64]) -> Self {
        Self { tree: Tree::new(edges), cells: OnceLock::new() }
    }

    /// Ranks up to [`BLOCK`] scores. The search leaves the memory bus idle, so it also fetches the
    /// block of floats that follows each of `streams`.
    pub fn rank(
        &self,
        backend: Backend,
        scores: &[f64],
        streams: &[*const f64],
        ranks: &mut Ranks,
    ) {
        if scores.len() < 8 {
            return Self::rank_each(backend, |_| self, scores, streams, ranks);
        }
        let cells = self.cells.get_or_init(|| Box::new(Cells::new(self.tree.edges())));
        with_simd!(backend, |simd| {
            cells.rank(simd, self.tree.padded_edges(), scores, streams, ranks);
            rank_nans(|_| self, scores, ranks);
        })
    }

    /// The same, in each row's own index.
    pub fn rank_each<'a>(
        backend: Backend,
        index: impl Fn(usize) -> &'a Self,
        scores: &[f64],
        streams: &[*const f64],
        ranks: &mut Ranks,
    ) {
        with_simd!(backend, |simd| {
            tree::rank(simd, |row| &index(row).tree, scores, streams, ranks);
            rank_nans(&index, scores, ranks);
        })
    }

    pub fn edges(&self) -> &[f64] {
        self.tree.edges()
    }

    /// Roughly the bytes that it occupies once its cells are built.
    pub fn heap_size(&self) -> usize {
        2 * size_of_val(self.tree.padded_edges())
    }
}

#[inline(always)]
fn rank_nans<'a>(index: impl Fn(usize) -> &'a Index, scores: &[f64], ranks: &mut Ranks) {
    if scores.iter().fold(false, |any, score| any | score.is_nan()) {
        for row in (0..scores.len()).filter(|&row| scores[row].is_nan()) {
            ranks[row] = index(row).tree.edges().len() as u32 + 1;
        }
    }
}

/// Calls `each` for every row, and meanwhile fetches the next block of each stream.
#[inline(always)]
pub fn fetching(streams: &[*const f64], rows: usize, mut each: impl FnMut(usize)) {
    let rows = rows.min(BLOCK);
    for line in 0..rows / 8 {
        for stream in streams.iter().take(4) {
            prefetch(stream.wrapping_add(BLOCK + 8 * line));
        }
        for offset in 0..8 {
            each(8 * line + offset);
        }
    }
    for row in rows / 8 * 8..rows {
        each(row);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calibration::testing::{config, probes, shape};

    fn edges() -> impl Strategy<Value = Vec<f64>> {
        let shaped = (prop::collection::vec(0.0..1.0, 0..600), shape())
            .prop_map(|(draws, shape)| draws.into_iter().map(shape).collect());
        let any_bits = prop::collection::vec(any::<u64>().prop_map(f64::from_bits), 0..50);
        prop_oneof![4 => shaped, 1 => any_bits].prop_map(|mut edges: Vec<f64>| {
            edges.retain(|edge| !edge.is_nan());
            edges.sort_by(f64::total_cmp);
            edges.dedup();
            edges
        })
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn every_back_end_equals_a_binary_search(tables in [edges(), edges()]) {
            let indexes = tables.each_ref().map(|edges| Index::new(edges));
            let scores = [probes(&tables.concat()), vec![f64::NAN, -f64::NAN]].concat();
            let expected = |edges: &[f64], score: f64| match score.is_nan() {
                true => edges.len() as u32 + 1,
                false => edges.partition_point(|&edge| edge <= score) as u32,
            };
            for (name, backend) in Backend::available() {
                for block in scores.chunks(BLOCK) {
                    let (mut shared, mut each) = ([!0; BLOCK], [!0; BLOCK]);
                    indexes[0].rank(backend, block, &[], &mut shared);
                    Index::rank_each(backend, |row| &indexes[row % 2], block, &[], &mut each);
                    for (row, &score) in block.iter().enumerate() {
                        prop_assert_eq!(shared[row], expected(&tables[0], score), "{} at {}", name, score);
                        prop_assert_eq!(each[row], expected(&tables[row % 2], score), "{} at {}", name, score);
                    }
                }
            }
        }
    }
}
