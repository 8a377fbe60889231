//! Finds, for a block of scores, how many of a table's edges each has reached.
//!
//! A grid gives the first edge that a score might not have reached, and one vector compare counts
//! the few that follow. Each stage runs over the whole block, so that cache misses overlap.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;

use std::sync::LazyLock;

use super::grid::Grid;
use super::{Error, Result};

/// The most rows that one call takes: few enough for every buffer to stay in the first cache.
pub const BLOCK: usize = 256;
pub const BACKEND_VARIABLE: &str = "POLARS_VENNABERS_BACKEND";
/// The most edges that a back end compares at once.
const WINDOW: usize = 8;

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
        let grid = Grid::new(&edges, edges.len() * 2);
        let mut starts = vec![0u32; grid.cells() + 1];
        for &edge in &edges {
            starts[grid.cell(edge) + 1] += 1;
        }
        for cell in 1..starts.len() {
            starts[cell] += starts[cell - 1];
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
        let (start, end) = (self.starts[cell], self.starts[cell + 1]);
        start
            + self.edges[start as usize..end as usize].partition_point(|&edge| edge <= score) as u32
    }
}

/// An instruction set that this CPU has.
#[derive(Debug, Clone, Copy)]
pub enum Backend {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    Portable,
}

impl Backend {
    /// The back ends that this CPU can run, with their names, fastest first.
    fn available() -> Vec<(&'static str, Self)> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(|cpu| ("avx512", Self::Avx512(cpu))),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(|cpu| ("avx2", Self::Avx2(cpu))),
            Some(("portable", Self::Portable)),
        ];
        all.into_iter().flatten().collect()
    }

    /// The fastest back end, unless the environment names another.
    pub fn current() -> Result<Self> {
        static CURRENT: LazyLock<Result<Backend>> = LazyLock::new(|| {
            let wanted = std::env::var(BACKEND_VARIABLE).unwrap_or_default();
            let available = Backend::available();
            match available.iter().find(|(name, _)| wanted.is_empty() || *name == wanted) {
                Some(&(_, backend)) => Ok(backend),
                None => {
                    Err(Error::Backend(wanted, available.iter().map(|found| found.0).collect()))
                }
            }
        });
        CURRENT.clone()
    }

    /// Writes how many edges of `index(row)` are at most `scores[row]`, for up to [`BLOCK`] rows.
    pub fn rank<'a>(self, index: impl Fn(usize) -> &'a Index, scores: &[f64], ranks: &mut [u32]) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(cpu) => cpu.rank(index, scores, ranks),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(cpu) => cpu.rank(index, scores, ranks),
            Self::Portable => portable::rank(index, scores, ranks),
        }
    }
}

/// The search that every back end compiles with its own instructions. `count` gives the number of
/// edges in a window that are at most the score.
#[inline(always)]
fn search<'a, const N: usize>(
    index: impl Fn(usize) -> &'a Index,
    scores: &[f64],
    ranks: &mut [u32],
    count: impl Fn(&[f64; N], f64) -> u32,
) {
    const { assert!(N <= WINDOW) };
    let mut positions = [0; BLOCK];
    let (positions, ranks) = (&mut positions[..scores.len()], &mut ranks[..scores.len()]);
    for row in 0..scores.len() {
        positions[row] = index(row).grid.ruler.position(scores[row]);
    }
    for row in 0..scores.len() {
        let index = index(row);
        ranks[row] = index.starts[index.grid.cell_at(positions[row])];
    }
    for row in 0..scores.len() {
        let index = index(row);
        // SAFETY: a start is at most the number of edges, which are padded by a whole window.
        let window = unsafe { &*index.edges.as_ptr().add(ranks[row] as usize).cast() };
        let reached = count(window, scores[row]);
        ranks[row] += reached;
        if reached == N as u32 {
            ranks[row] = index.search_cell(scores[row]);
        }
    }
    if scores.iter().fold(false, |any, score| any | score.is_nan()) {
        for row in (0..scores.len()).filter(|&row| scores[row].is_nan()) {
            ranks[row] = index(row).nan_rank();
        }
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
            let indexes = tables.clone().map(Index::new);
            let scores = [probes(&tables.concat()), vec![f64::NAN, -f64::NAN]].concat();
            for (name, backend) in Backend::available() {
                for block in scores.chunks(BLOCK) {
                    let mut ranks = [0; BLOCK];
                    backend.rank(|row| &indexes[row % 2], block, &mut ranks);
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
