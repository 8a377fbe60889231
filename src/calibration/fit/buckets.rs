//! An exact diagram without a full sort.
//!
//! Only corners at most one event above the hull can start or end a tangent. So rows are counted
//! in ordered buckets, and only buckets that might come that close are sorted.

use std::ops::Range;

use rayon::prelude::*;

use super::diagram::{Diagram, pool_ties};
use super::hull::{lower_hull, reaches, totals};
use crate::calibration::lookup::grid::Grid;
use crate::calibration::lookup::{BLOCK, Backend, prefetch};
use crate::calibration::mass::BinaryMass;
use crate::calibration::rows::{self, MIN_PARALLEL_FIT, Rows};

const ROWS_PER_BUCKET: usize = 32;
const SAMPLE_SIZE: usize = 1 << 15;
/// Each part counts into a table of its own, so more parts would cost more than they save.
const MAX_PARTS: usize = 8;

pub fn diagram<M: BinaryMass>(rows: Rows) -> Diagram<M> {
    if rows.len() < MIN_PARALLEL_FIT {
        Diagram::from_sorted(&rows.sorted())
    } else {
        pruned(rows, ROWS_PER_BUCKET)
    }
}

pub fn pruned<M: BinaryMass>(rows: Rows, rows_per_bucket: usize) -> Diagram<M> {
    let stride = (rows.len() / SAMPLE_SIZE).max(rows_per_bucket) | 1;
    let mut sample: Vec<f64> = rows.scores.iter().step_by(stride).copied().collect();
    sample.sort_unstable_by(f64::total_cmp);
    let grid = Grid::new(&sample, rows.len() / rows_per_bucket);

    let part = rows.len().div_ceil(rayon::current_num_threads().min(MAX_PARTS)).max(1);
    let parts: Vec<Range<usize>> =
        (0..rows.len()).step_by(part).map(|start| start..rows.len().min(start + part)).collect();

    let count = |part: &Range<usize>| {
        let mut masses = vec![M::default(); grid.cells()];
        let table = masses.as_ptr();
        for_each_cell(
            &grid,
            rows.scores,
            part,
            |cell| prefetch(table.wrapping_add(cell)),
            |row, cell| {
                masses[cell] = masses[cell] + M::of(rows.signed_weight(row));
            },
        );
        masses
    };
    let add = |a: Vec<M>, b: Vec<M>| a.into_iter().zip(b).map(|(a, b)| a + b).collect();
    let masses = parts.par_iter().map(count).reduce_with(add).unwrap_or_default();

    let near = near_hull(&masses);
    let keep = |part: &Range<usize>| {
        let mut kept = Vec::new();
        for_each_cell(
            &grid,
            rows.scores,
            part,
            |_| {},
            |row, cell| {
                if near[cell] {
                    kept.push(rows.case(row));
                }
            },
        );
        kept
    };
    let kept = rows::sorted(parts.par_iter().map(keep).collect::<Vec<_>>().concat());

    let mut diagram = Diagram::with_capacity(kept.len());
    let mut points = pool_ties(&kept, M::of);
    for (&mass, &near) in masses.iter().zip(&near).filter(|(mass, _)| **mass != M::default()) {
        if near {
            diagram.take(&mut points, mass);
        } else {
            diagram.pool(mass);
        }
    }
    diagram
}

/// Hands `visit` each row with its cell. `fetch` sees the cell a little earlier, so that the cache
/// misses of many rows overlap.
#[inline(always)]
fn for_each_cell(
    grid: &Grid,
    scores: &[f64],
    rows: &Range<usize>,
    fetch: impl Fn(usize),
    mut visit: impl FnMut(usize, usize),
) {
    let backend = Backend::current().unwrap_or(Backend::Portable);
    let mut cells = [0; BLOCK];
    for (start, block) in rows.clone().step_by(BLOCK).zip(scores[rows.clone()].chunks(BLOCK)) {
        let cells = &mut cells[..block.len()];
        backend.run(
            #[inline(always)]
            || {
                cells
                    .iter_mut()
                    .zip(block)
                    .for_each(|(cell, &score)| *cell = grid.ruler.position(score));
                for (line, cells) in cells.chunks_mut(8).enumerate() {
                    prefetch(block.as_ptr().wrapping_add(BLOCK + 8 * line));
                    for cell in cells {
                        *cell = grid.cell_at(*cell) as u64;
                        fetch(*cell as usize);
                    }
                }
            },
        );
        for (row, &cell) in (start..).zip(&*cells) {
            visit(row, cell as usize);
        }
    }
}

/// For each bucket, whether a corner in it or at its ends might be within one event of the hull.
///
/// The hull of the bucket ends is on or above the true one, and a bucket's path is lowest if all
/// its non-events come first.
pub fn near_hull<M: BinaryMass>(masses: &[M]) -> Vec<bool> {
    let margin = M::of(1.0) - M::of(-1.0);
    let mut near = Vec::with_capacity(masses.len());
    for edge in lower_hull(totals(masses.iter().copied())).windows(2) {
        let mut total = edge[0].total;
        for &mass in &masses[edge[0].index..edge[1].index] {
            near.push(reaches(total + mass.non_events() - margin, edge));
            total = total + mass;
        }
    }
    near
}
