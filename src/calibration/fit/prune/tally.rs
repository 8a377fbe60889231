//! One pass over rows: what to count, and what was counted.

use serde::{Deserialize, Serialize};

use super::bucket::Bucket;
use super::sketch::{Funnel, MAX_CELLS, Sketch, cell};
use super::tree::{Tree, stretch};
use crate::calibration::lookup::{BLOCK, Backend, prefetch};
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
        tree: Tree,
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
        self.points = self.points.zip(other.points).map(|(mut own, other)| {
            own.append(other);
            own
        });
        if self.buckets.len() < other.buckets.len() {
            std::mem::swap(&mut self.buckets, &mut other.buckets);
        }
        self.buckets.iter_mut().zip(other.buckets).for_each(|(own, other)| *own = *own + other);
        self
    }

    /// The total count, which only a sketch knows.
    pub fn total_count(&self) -> i128 {
        self.sums[0].count.saturating_add(self.sums[1].count)
    }

    fn add_totals(&mut self, sums: [Sums; 2], [low, high]: [f64; 2]) {
        self.sums.iter_mut().zip(sums).for_each(|(own, other)| own.add(other));
        self.ends = [self.ends[0].min(low), self.ends[1].max(high)];
    }

    pub fn count(&mut self, plan: &Plan, rows: Rows) {
        self.rows += rows.len();
        match *plan {
            _ if rows.is_empty() => {}
            Plan::Weigh => self.heaviest = self.heaviest.max(rows.heaviest()),
            Plan::Sketch(heaviest) => self.sketch(rows, heaviest),
            Plan::Count { heaviest, ref tree, .. } => self.count_buckets(rows, heaviest, tree),
            Plan::Done => {}
        }
        self.shrink(plan);
    }

    /// Brings the points back within what the plan allows, if they have grown far past it.
    pub fn shrink(&mut self, plan: &Plan) {
        match (plan, &mut self.points) {
            (Plan::Sketch(_), Some(sketch)) if sketch.is_due(MAX_CELLS) => {
                sketch.settle();
                sketch.coarsen();
            }
            (&Plan::Count { kept, .. }, Some(points)) if points.is_due(kept.min(1 << 24)) => {
                points.settle();
                self.points.take_if(|points| points.cells.len() > kept);
            }
            _ => {}
        }
    }

    fn sketch(&mut self, rows: Rows, heaviest: Heaviest) {
        let backend = Backend::current().unwrap_or(Backend::Portable);
        let mut sketch = self.points.take().unwrap_or_default();
        let mut funnel = Funnel::for_rows(rows.len());
        let (mut keys, mut slots) = ([0; BLOCK], [0; BLOCK]);
        let (mut low, mut high) = (i64::MAX, i64::MIN);
        for block in blocks(rows) {
            let dropped = sketch.dropped;
            backend.run(
                #[inline(always)]
                || {
                    for ((key, slot), &score) in keys.iter_mut().zip(&mut slots).zip(block.scores) {
                        *key = cell(score, dropped);
                        *slot = funnel.slot(*key, dropped);
                        let exact = Case::new(score, ()).key;
                        (low, high) = (low.min(exact), high.max(exact));
                    }
                },
            );
            for (row, (&key, &slot)) in keys.iter().zip(&slots).take(block.len()).enumerate() {
                let value = B::row(block.signed_mass(row, heaviest));
                funnel.add(slot, Case { key, value }, &mut sketch.cells);
            }
            if sketch.is_due(MAX_CELLS) {
                sketch.settle();
                sketch.coarsen();
            }
        }
        funnel.drain(&mut sketch.cells);
        self.points = Some(sketch);
        self.add_totals(
            rows.sums(heaviest),
            [low, high].map(|key| Case { key, value: () }.score()),
        );
    }

    fn count_buckets(&mut self, rows: Rows, heaviest: Heaviest, tree: &Tree) {
        let backend = Backend::current().unwrap_or(Backend::Portable);
        self.buckets.resize(tree.buckets(), B::default());
        let (buckets, grid) = (&mut self.buckets[..], &tree.grid);
        let mut funnel = Funnel::for_rows(rows.len());
        let (mut positions, mut found) = ([0; BLOCK], [0; BLOCK]);
        for block in blocks(rows) {
            let positions = &mut positions[..block.len()];
            let bucket_of = |row: usize| B::row(block.signed_mass(row, heaviest));
            backend.run(
                #[inline(always)]
                || {
                    for (position, &score) in positions.iter_mut().zip(block.scores) {
                        *position = grid.ruler.position(stretch(score));
                    }
                    let Some(level) = tree.levels.first() else {
                        // Apart, so that the cache misses of many rows overlap.
                        for (cell, &position) in found.iter_mut().zip(&*positions) {
                            *cell = grid.cell_at(position);
                            prefetch(buckets.as_ptr().wrapping_add(*cell));
                        }
                        for (row, &cell) in found[..block.len()].iter().enumerate() {
                            buckets[cell] = buckets[cell] + bucket_of(row);
                        }
                        return;
                    };
                    // Without a branch, which the few open rows would each mispredict.
                    let mut open = 0;
                    for (row, &position) in positions.iter().enumerate() {
                        found[open] = row;
                        open += usize::from(level.is_open(grid.cell_at(position)));
                    }
                    for &row in &found[..open] {
                        let position = positions[row];
                        let Some(bucket) = tree.bucket(grid.cell_at(position), position) else {
                            continue;
                        };
                        let case = Case::new(block.scores[row], bucket_of(row));
                        buckets[bucket] = buckets[bucket] + case.value;
                        if let Some(points) = &mut self.points {
                            funnel.add(funnel.slot(case.key, 32), case, &mut points.cells);
                        }
                    }
                },
            );
        }
        if let Some(points) = &mut self.points {
            funnel.drain(&mut points.cells);
        }
    }
}

fn blocks(rows: Rows<'_>) -> impl Iterator<Item = Rows<'_>> {
    (0..rows.len())
        .step_by(BLOCK)
        .map(move |start| rows.slice(start..rows.len().min(start + BLOCK)))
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
