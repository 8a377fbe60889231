//! Plans each pass over a group from the tally of the one before.

use super::Pruned;
use super::bucket::Bucket;
use super::sketch::Sketch;
use super::tally::{Plan, Tally};
use super::tree::{BucketTree, Level, stretch};
use crate::calibration::fit::diagram::Diagram;
use crate::calibration::fit::hull::{lower_hull, reaches, totals};
use crate::calibration::lookup::grid::Grid;
use crate::calibration::mass::BinaryMass;
use crate::calibration::weights::{Heaviest, LabelTotals};

/// Smaller buckets cost more to count than they save in sorting.
const ROWS_PER_BUCKET: usize = 48;

/// Where too many rows would be kept, buckets get this small for as long as that closes some.
const FEWEST_ROWS_PER_BUCKET: usize = 4;

/// The number of a bucket whose rows need no order.
pub const CLOSED: usize = usize::MAX;

/// The sizes that bound the memory of a pass over one group.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub buckets: usize,
    /// Distinct scores that a pass keeps while finer buckets might make them fewer.
    pub kept: usize,
}

impl Budget {
    pub const UNLIMITED: Self = Self { buckets: usize::MAX, kept: usize::MAX };
}

/// Neighbouring rows: closed for good, or open and cut into `buckets` for the current pass.
#[derive(Clone, Copy)]
struct Run<M> {
    mass: M,
    buckets: usize,
}

/// The state of one group between passes.
pub struct Search<B: Bucket> {
    plan: Plan,
    /// The result so far, from the sketch on.
    sketched: Option<Pruned<B::Mass>>,
    runs: Vec<Run<B::Mass>>,
}

impl<B: Bucket> Search<B> {
    pub fn new(has_weights: bool) -> Self {
        let plan = if has_weights { Plan::Weigh } else { Plan::Sketch(Heaviest::EQUAL) };
        Self { plan, sketched: None, runs: Vec::new() }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Takes the tally of all rows under the plan, and gives the result if no pass is left to do.
    /// A group without rows has none.
    pub fn advance(&mut self, tally: Tally<B>, budget: Budget) -> Option<Pruned<B::Mass>> {
        match std::mem::replace(&mut self.plan, Plan::Done) {
            _ if tally.rows == 0 => {}
            Plan::Done => {}
            Plan::Weigh => self.plan = Plan::Sketch(tally.heaviest),
            Plan::Sketch(heaviest) => return self.read_sketch(tally, heaviest, budget),
            Plan::Count { heaviest, mut tree, .. } => match tally.points {
                Some(kept) if !tree.levels.is_empty() => return self.finish(kept),
                _ => {
                    let kept = self.narrow(&mut tree, tally.buckets, budget);
                    self.plan = Plan::Count { heaviest, tree, kept };
                }
            },
        }
        None
    }

    fn read_sketch(
        &mut self,
        tally: Tally<B>,
        heaviest: Heaviest,
        budget: Budget,
    ) -> Option<Pruned<B::Mass>> {
        let Tally { rows, sums, ends, points, .. } = tally;
        let mut sketch = points?;
        sketch.compact();
        let cells = sketch.finish(ends, B::mass);
        let diagram = Diagram::from_points(cells.middles.iter().copied());
        let sketched =
            Pruned { diagram, hull: None, cells, label_totals: LabelTotals { heaviest, sums } };
        if sketch.dropped == 0 {
            return Some(sketched);
        }

        let cells = sketch
            .cells
            .iter()
            .map(|cell| (cell.score().clamp(ends[0], ends[1]), cell.value.rows()));
        let (scores, sizes): (Vec<f64>, Vec<usize>) = ([(ends[0], 0)].into_iter().chain(cells))
            .chain([(ends[1], 0)])
            .map(|(score, rows)| (stretch(score), rows))
            .unzip();
        let grid =
            Grid::weighted(&scores, sizes.into_iter(), budget.buckets.min(rows / ROWS_PER_BUCKET));
        self.runs = vec![Run { mass: B::Mass::default(), buckets: grid.cells() }];
        self.plan =
            Plan::Count { heaviest, tree: BucketTree { grid, levels: Vec::new() }, kept: 0 };
        self.sketched = Some(sketched);
        None
    }

    /// Closes the buckets that the new counts rule out, and cuts the large open ones if they have
    /// too many rows to keep. Gives how many distinct scores the next pass may keep.
    fn narrow(&mut self, tree: &mut BucketTree, mut buckets: Vec<B>, budget: Budget) -> usize {
        buckets.resize(tree.buckets(), B::default());
        // The parts are the closed runs, and the buckets that have rows, each with its number.
        let mut numbered = buckets.iter().enumerate();
        let mut parts = Vec::with_capacity(buckets.len() + self.runs.len());
        for run in &self.runs {
            parts.extend((run.buckets == 0).then_some((run.mass, CLOSED)));
            let filled =
                numbered.by_ref().take(run.buckets).filter(|(_, bucket)| bucket.rows() > 0);
            parts.extend(filled.map(|(at, bucket)| (bucket.mass(), at)));
        }
        close_far(&mut parts);

        let rows = |at: usize| buckets.get(at).map_or(0, |bucket| bucket.rows());
        let open: usize = parts.iter().map(|&(_, at)| rows(at)).sum();
        let is_closing = open < (0..buckets.len()).map(rows).sum::<usize>() / 4 * 3;
        let least = if is_closing { FEWEST_ROWS_PER_BUCKET } else { ROWS_PER_BUCKET };
        let open_bits = tree.open_bits();
        let large =
            |at: usize| if rows(at) >= 4 * least && open_bits[at] > 0 { rows(at) } else { 0 };
        let large_rows: usize = parts.iter().map(|&(_, at)| large(at)).sum();
        let cuts = large_rows > budget.kept;
        let rows_per_part = (large_rows / budget.buckets).max(least);

        let mut level = Level::all_closed(buckets.len());
        self.runs.clear();
        for (mass, at) in parts {
            match self.runs.last_mut() {
                Some(last) if last.buckets == 0 && at == CLOSED => last.mass = last.mass + mass,
                _ if at == CLOSED => self.runs.push(Run { mass, buckets: 0 }),
                _ => {
                    let wanted =
                        if cuts && large(at) > 0 { (large(at) / rows_per_part).max(2) } else { 1 };
                    let bits = wanted.ilog2().min(open_bits[at].into());
                    level.cut(at, u32::from(open_bits[at]) - bits, bits);
                    self.runs.push(Run { mass, buckets: 1 << bits });
                }
            }
        }
        tree.levels.push(level);
        // After a cut, the rows fit only if many tie. Each thread tries, so each gets a quarter.
        if cuts { budget.kept / 4 } else { usize::MAX }
    }

    fn finish(&mut self, mut kept: Sketch<B>) -> Option<Pruned<B::Mass>> {
        kept.settle();
        let mut diagram = Diagram::with_capacity(kept.cells.len() + self.runs.len());
        let mut points = kept.cells.iter().map(|point| (point.score(), point.value.mass()));
        for run in std::mem::take(&mut self.runs) {
            match run.buckets {
                0 => diagram.pool(run.mass),
                _ => diagram.take(&mut points, run.mass),
            }
        }
        Some(Pruned { diagram, ..self.sketched.take()? })
    }
}

/// Closes each part that has no corner, in it or at its ends, within one event of the hull.
///
/// The hull of the parts' ends is on or above the true one, and a part's path is lowest if all its
/// non-events come first.
pub fn close_far<M: BinaryMass>(parts: &mut [(M, usize)]) {
    let margin = M::of(1.0) - M::of(-1.0);
    for edge in lower_hull(totals(parts.iter().map(|part| part.0))).windows(2) {
        let mut total = edge[0].total;
        for (mass, bucket) in &mut parts[edge[0].index..edge[1].index] {
            if !reaches(total + mass.non_events() - margin, edge) {
                *bucket = CLOSED;
            }
            total = total + *mass;
        }
    }
}
