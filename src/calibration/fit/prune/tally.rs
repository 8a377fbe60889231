//! One pass over rows: what to count, and what was counted.

use serde::{Deserialize, Serialize};

use super::bucket::Bucket;
use super::sketch::{Cells, Funnel, MAX_CELLS, Sketch, cell};
use super::tree::BucketTree;
use crate::calibration::float::{from_key, to_key};
use crate::calibration::lookup::{BLOCK, Backend, fetching, prefetch};
use crate::calibration::rows::{Case, Rows};
use crate::calibration::weights::{Heaviest, Sums};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Plan {
    /// Finds the heaviest rows, which all masses are relative to.
    Weigh,
    Sketch(Heaviest),
    /// Counts the rows of open buckets. Below the grid it also keeps them, unless they have more
    /// distinct scores than `kept`.
    Count {
        heaviest: Heaviest,
        tree: BucketTree,
        kept: usize,
    },
    Done,
}

/// What a pass found in some of a group's rows.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound = "B: Bucket")]
pub struct Tally<B> {
    pub rows: usize,
    pub(super) heaviest: Heaviest,
    pub(super) sums: [Sums; 2],
    pub(super) ends: [f64; 2],
    /// The sketch or the kept rows, or none once those are too many.
    pub(super) points: Option<Sketch<B>>,
    #[serde(with = "sparse")]
    pub(super) buckets: Vec<B>,
}

impl<B: Bucket> Default for Tally<B> {
    fn default() -> Self {
        Self {
            rows: 0,
            heaviest: Heaviest::default(),
            sums: Default::default(),
            ends: [f64::INFINITY, f64::NEG_INFINITY],
            points: Some(Sketch::default()),
            buckets: Vec::new(),
        }
    }
}

impl<B: Bucket> Tally<B> {
    /// Adds the tally of other rows under the same plan.
    pub fn merge(mut self, mut other: Self) -> Self {
        self.rows += other.rows;
        self.heaviest = self.heaviest.max(other.heaviest);
        self.add_totals(other.sums, other.ends);
        self.points = self.points.zip(other.points).map(|(mut points, other)| {
            points.append(other);
            points
        });
        if self.buckets.len() < other.buckets.len() {
            std::mem::swap(&mut self.buckets, &mut other.buckets);
        }
        self.buckets.iter_mut().zip(other.buckets).for_each(|(sum, other)| *sum = *sum + other);
        self
    }

    /// The total count, which only a sketch knows.
    pub fn total_count(&self) -> i128 {
        self.sums[0].count.saturating_add(self.sums[1].count)
    }

    /// What a pass under [`Plan::Sketch`] found.
    pub(super) fn cells(self) -> Cells<B::Mass> {
        let mut sketch = self.points.unwrap_or_default();
        sketch.compact();
        sketch.finish(self.ends, B::mass)
    }

    fn add_totals(&mut self, sums: [Sums; 2], [low, high]: [f64; 2]) {
        self.sums.iter_mut().zip(sums).for_each(|(sums, other)| sums.add(other));
        self.ends = [self.ends[0].min(low), self.ends[1].max(high)];
    }

    pub fn count(&mut self, plan: &Plan, rows: Rows) {
        self.rows += rows.len();
        match *plan {
            _ if rows.is_empty() => {}
            Plan::Weigh => self.heaviest = self.heaviest.max(rows.heaviest()),
            Plan::Sketch(heaviest) => self.sketch(rows, heaviest),
            Plan::Count { heaviest, ref tree, .. } if tree.levels.is_empty() => {
                self.count_cells(rows, heaviest, tree)
            }
            Plan::Count { heaviest, ref tree, .. } => self.count_open(rows, heaviest, tree),
            Plan::Done => {}
        }
        self.shrink(plan);
    }

    /// Brings the points back within what the plan allows, if they have grown far past it.
    pub fn shrink(&mut self, plan: &Plan) {
        match (plan, &mut self.points) {
            (Plan::Sketch(_), Some(sketch)) if sketch.is_due(MAX_CELLS) => sketch.compact(),
            (&Plan::Count { kept, .. }, Some(points)) if points.is_due(kept.min(1 << 24)) => {
                points.settle();
                self.points.take_if(|points| points.cells.len() > kept);
            }
            _ => {}
        }
    }

    fn sketch(&mut self, rows: Rows, heaviest: Heaviest) {
        let mut sketch = self.points.take().unwrap_or_default();
        let mut funnel = Funnel::for_rows(rows.len());
        let mut ends = (i64::MAX, i64::MIN);
        for_each_block(
            rows,
            #[inline(always)]
            |block| {
                let (dropped, mut keys, (mut low, mut high)) = (sketch.dropped, [0; BLOCK], ends);
                for (key, &score) in keys.iter_mut().zip(block.scores) {
                    *key = cell(score, dropped);
                    (low, high) = (low.min(to_key(score)), high.max(to_key(score)));
                }
                ends = (low, high);
                let (keys, mut add) = (&keys, funnel.adder(dropped, &mut sketch.cells));
                fetching(
                    &[block.scores.as_ptr()],
                    block.len(),
                    #[inline(always)]
                    move |row| {
                        add(Case { key: keys[row], value: B::row(&block, row, heaviest) });
                    },
                );
                if sketch.is_due(MAX_CELLS) {
                    sketch.compact();
                }
            },
        );
        funnel.drain(&mut sketch.cells);
        self.points = Some(sketch);
        self.add_totals(rows.sums(heaviest), [ends.0, ends.1].map(from_key));
    }

    fn count_cells(&mut self, rows: Rows, heaviest: Heaviest, tree: &BucketTree) {
        self.buckets.resize(tree.buckets(), B::default());
        for_each_block(
            rows,
            #[inline(always)]
            |block| {
                let (buckets, cell) = (&mut self.buckets[..], tree.grid.locator());
                // Cells are found before the sums, so that the cache misses of many rows overlap.
                let mut cells = [0; BLOCK];
                tree.place(block.scores, &mut cells);
                fetching(
                    &[block.scores.as_ptr()],
                    block.len(),
                    #[inline(always)]
                    |row| {
                        cells[row] = cell(cells[row]) as u64;
                        let bucket = buckets.as_ptr().wrapping_add(cells[row] as usize);
                        prefetch(bucket);
                        // A large bucket may end in the next cache line.
                        if size_of::<B>() > 16 {
                            prefetch(bucket.wrapping_add(1).wrapping_byte_sub(1));
                        }
                    },
                );
                for (row, &cell) in cells[..block.len()].iter().enumerate() {
                    buckets[cell as usize] = buckets[cell as usize] + B::row(&block, row, heaviest);
                }
            },
        );
    }

    fn count_open(&mut self, rows: Rows, heaviest: Heaviest, tree: &BucketTree) {
        self.buckets.resize(tree.buckets(), B::default());
        let mut funnel = Funnel::for_rows(rows.len() / 16);
        for_each_block(
            rows,
            #[inline(always)]
            |block| {
                let (cell, is_open) = (tree.grid.locator(), tree.levels[0].openness());
                let mut positions = [0; BLOCK];
                tree.place(block.scores, &mut positions);
                // This avoids a branch, which the few open rows would each mispredict.
                let (mut open, mut count) = ([0; BLOCK], 0);
                fetching(
                    &[block.scores.as_ptr()],
                    block.len(),
                    #[inline(always)]
                    |row| {
                        open[count % BLOCK] = row as u16;
                        count += usize::from(is_open(cell(positions[row])));
                    },
                );
                for row in open[..count].iter().map(|&row| usize::from(row)) {
                    let Some(bucket) = tree.bucket(cell(positions[row]), positions[row]) else {
                        continue;
                    };
                    let case = Case::new(block.scores[row], B::row(&block, row, heaviest));
                    self.buckets[bucket] = self.buckets[bucket] + case.value;
                    if let Some(points) = &mut self.points {
                        funnel.adder(32, &mut points.cells)(case);
                    }
                }
            },
        );
        if let Some(points) = &mut self.points {
            funnel.drain(&mut points.cells);
        }
    }
}

#[inline(always)]
fn for_each_block(rows: Rows, mut each: impl FnMut(Rows)) {
    Backend::fastest().run(
        #[inline(always)]
        move || {
            for start in (0..rows.len()).step_by(BLOCK) {
                each(rows.slice(start..rows.len().min(start + BLOCK)));
            }
        },
    );
}

/// Stores only the buckets that have rows, so that a report grows with its rows.
mod sparse {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Bucket;

    pub fn serialize<B: Bucket, S: Serializer>(buckets: &[B], to: S) -> Result<S::Ok, S::Error> {
        let filled = buckets.iter().enumerate().filter(|(_, bucket)| bucket.rows() > 0);
        filled.collect::<Vec<_>>().serialize(to)
    }

    pub fn deserialize<'de, B: Bucket, D: Deserializer<'de>>(from: D) -> Result<Vec<B>, D::Error> {
        let mut buckets = Vec::new();
        for (at, bucket) in Vec::<(usize, B)>::deserialize(from)? {
            buckets.resize(at, B::default());
            buckets.push(bucket);
        }
        Ok(buckets)
    }
}
