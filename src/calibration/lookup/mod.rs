//! Finds, for a block of scores, how many of a table's edges each has reached.
//!
//! A grid gives the number of edges before a score's cell. Edges cluster, so most scores fall in
//! a cell that has none, and are done. For the others, one vector compare counts the edges of the
//! cell.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod backend;
pub mod grid;
mod portable;
mod search;

pub use self::backend::{Backend, prefetch};
use self::grid::Grid;

/// The most rows that one call takes: few enough for every buffer to stay in the first cache.
pub const BLOCK: usize = 512;
/// The edges that are compared at once.
const WINDOW: usize = 8;

/// Set on the start of a cell that has edges.
const HAS_EDGES: u32 = 1 << 31;

#[derive(Debug)]
pub struct Index {
    grid: Grid,
    /// For each cell and one more, the number of edges in earlier cells.
    starts: Box<[u32]>,
    /// The edges, then a window of NaN, which no score reaches.
    edges: Box<[f64]>,
}

impl Index {
    /// Indexes rising edges.
    pub fn new(mut edges: Vec<f64>) -> Self {
        assert!(edges.len() < HAS_EDGES as usize);
        // More cells spare compares, until the cells themselves no longer stay in cache.
        let grid = Grid::new(&edges, (2 * edges.len()).min(edges.len() / 2 + (1 << 13)));
        let mut starts = vec![0u32; grid.cells() + 1];
        for &edge in &edges {
            starts[grid.cell(edge)] += 1;
        }
        let mut before = 0;
        for start in &mut starts {
            let own = *start;
            *start = if own > 0 { before | HAS_EDGES } else { before };
            before += own;
        }
        edges.extend([f64::NAN; WINDOW]);
        Self { grid, starts: starts.into(), edges: edges.into() }
    }

    /// The rank of NaN, which is one above that of +inf.
    fn nan_rank(&self) -> u32 {
        (self.edges.len() - WINDOW + 1) as u32
    }

    pub fn heap_size(&self) -> usize {
        self.grid.heap_size() + size_of_val(&*self.starts) + size_of_val(&*self.edges)
    }

    /// For a cell with more edges than a window holds.
    #[cold]
    fn search_cell(&self, score: f64) -> u32 {
        let cell = self.grid.cell(score);
        let [start, end] = [cell, cell + 1].map(|cell| self.starts[cell] & !HAS_EDGES);
        let edges = &self.edges[start as usize..end as usize];
        start + edges.partition_point(|&edge| edge <= score) as u32
    }
}

/// Up to [`BLOCK`] scores to look up.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub scores: &'a [f64],
    /// Where the caller's blocks of floats start. The search leaves the memory bus idle, so it
    /// fetches the block that follows each of these.
    pub streams: &'a [*const f64],
    /// Whether the indexes are too many or too large to be in cache, and are worth prefetching.
    pub cold: bool,
}

pub type Ranks = [u32; BLOCK];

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
        fn every_back_end_equals_a_binary_search(tables in [edges(), edges()], cold: bool) {
            let indexes = tables.clone().map(Index::new);
            let scores = [probes(&tables.concat()), vec![f64::NAN, -f64::NAN]].concat();
            for (name, backend) in Backend::available() {
                for block in scores.chunks(BLOCK) {
                    let (mut ranks, query) = ([!0; BLOCK], Query { scores: block, streams: &[], cold });
                    backend.rank(|row| &indexes[row % 2], query, &mut ranks);
                    for (row, &score) in block.iter().enumerate() {
                        let edges = &tables[row % 2];
                        let reached = edges.partition_point(|&edge| edge <= score);
                        let expected = if score.is_nan() { edges.len() + 1 } else { reached };
                        prop_assert_eq!(ranks[row] as usize, expected, "{} at {}", name, score);
                    }
                }
            }
        }
    }
}
