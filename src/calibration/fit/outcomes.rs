//! The Venn-Abers bounds of numeric outcomes.

use std::convert::identity;
use std::ops::Range;

use super::corners::{self, Masses};
use super::histogram::Histogram;
use super::positives::{LogSums, Positives};
use super::steps::{Bounds, Staircase};
use super::strays::UsualRange;
use crate::calibration::float::{between, max, share_or_zero, within};
use crate::calibration::lookup::Backend;
use crate::calibration::mass::{FixedPoint, Mass, Outcomes, Slope, Weighted, truncated};
use crate::calibration::rows::{Case, OutcomeRows, Point, join_if_many};
use crate::calibration::sort;
use crate::calibration::sums::in_chunks;
use crate::calibration::weights::Sums;

/// About how many points a guide is told of.
const POINTS: f64 = 1024.0;

/// The ranges that outcomes are clipped to.
#[derive(Debug, Clone, Copy)]
pub struct Clips {
    pub lower: (f64, f64),
    pub upper: (f64, f64),
    pub guide: (f64, f64),
    /// Where outcomes beyond the guide's range lie, as far as the bounds see them.
    pub extremes: (f64, f64),
}

/// What a guide knows of the outcomes at one point, besides their total.
#[derive(Debug, Clone, Copy)]
pub struct Scatter {
    /// The sum of their squares.
    pub squares: f64,
    /// The effective rows that were clipped from below, and from above.
    pub clipped: [f64; 2],
}

/// The bounds of some rows, and what a guide needs to know of them.
pub struct OutcomeSummary {
    pub bounds: Bounds,
    /// The rows without strays, pooled by score. Weights are effective rows, and outcomes are
    /// shares of the guide's range.
    pub points: Vec<Point>,
    /// The scatter of each point.
    pub scatters: Vec<Scatter>,
    /// This is `None` if outcomes can be negative.
    pub positives: Option<Positives>,
    pub scores: Histogram,
}

/// An outcome with a whole weight.
trait WeighedOutcome: Copy + Send + Sync {
    type Mass: Slope;

    fn split(self) -> (f64, i64);
    fn mass(weight: i64, sum: i128) -> Self::Mass;
    fn sums(mass: Self::Mass) -> Weighted;
}

impl WeighedOutcome for f64 {
    type Mass = Outcomes;

    fn split(self) -> (f64, i64) {
        (self, 1)
    }

    fn mass(weight: i64, sum: i128) -> Outcomes {
        Mass { weight, sum }
    }

    fn sums(mass: Outcomes) -> Weighted {
        Mass { weight: mass.weight.into(), sum: mass.sum }
    }
}

impl WeighedOutcome for (f64, i64) {
    type Mass = Weighted;

    fn split(self) -> (f64, i64) {
        self
    }

    fn mass(weight: i64, sum: i128) -> Weighted {
        Mass { weight: weight.into(), sum }
    }

    fn sums(mass: Weighted) -> Weighted {
        mass
    }
}

/// How rows become whole numbers.
#[derive(Clone, Copy)]
struct Precision {
    /// The weight of the heaviest row, and so of the inserted one.
    heaviest: i64,
    /// The weight that is worth one row of evidence.
    unit: f64,
    outcome_bits: u32,
}

impl Precision {
    fn whole(total: usize) -> Self {
        // The hull multiplies a sum of outcomes by a number of rows.
        Self { heaviest: 1, unit: 1.0, outcome_bits: 124 - 2 * ((total + 1).ilog2() + 1) }
    }
}

impl OutcomeSummary {
    /// Needs at least one row.
    pub fn of(rows: OutcomeRows, clips: Clips) -> Self {
        let (all, weights) = (0..rows.scores.len(), rows.weights);
        if weights.is_plain() {
            let parts = sort::parts(rows.scores, |row| rows.outcomes[row]);
            return Self::of_parts(&parts, clips, Precision::whole(all.len()));
        }
        let of_chunk = |chunk: Range<usize>| chunk.map(|row| weights.weight(row)).fold(0.0, max);
        let heaviest = in_chunks(all.len(), of_chunk, max);
        let relative = |row: usize| weights.weight(row) / heaviest;
        let mass = |row: usize| relative(row) * weights.count(row);
        let of_chunk = |chunk: Range<usize>| {
            let mut sums = Sums::default();
            if weights.counts.is_none() {
                let shares = Vec::from_iter(chunk.map(|row| max(relative(row), f64::MIN_POSITIVE)));
                return Backend::fastest().run(
                    #[inline(always)]
                    || Sums::of_weights(&shares),
                );
            }
            chunk.for_each(|row| sums.add_row(relative(row), weights.count(row)));
            sums
        };
        let sums = in_chunks(all.len(), of_chunk, |mut sums, other| {
            sums.add(other);
            sums
        });

        // Whole counts give the bytes of repeated rows.
        let is_whole = sums.weight() < 2e9 && all.clone().all(|row| mass(row).fract() == 0.0);
        let mut precision = Precision::whole(sums.weight() as usize);
        if !is_whole {
            precision.heaviest = FixedPoint::fitting(sums.weight() + 1.0, 62).apply(1.0) as i64;
            precision.outcome_bits = 62;
        }
        precision.unit = sums.unit() * precision.heaviest as f64;
        let weight = |row: usize| ((mass(row) * precision.heaviest as f64) as i64).max(1);
        let parts = sort::parts(rows.scores, |row| (rows.outcomes[row], weight(row)));
        Self::of_parts(&parts, clips, precision)
    }

    fn of_parts<V: WeighedOutcome>(
        parts: &[Vec<Case<V>>],
        clips: Clips,
        precision: Precision,
    ) -> Self {
        let lower = || {
            let clip = Clip::new(clips.lower, precision);
            let new = clip.mass::<V>(clip.low, precision.heaviest);
            let (diagram, hull) = corners::diagram(parts, clip, [Some(new), None]);
            Staircase::lower(&diagram, &hull, new, |block| clip.mean(V::sums(block)))
        };
        let upper = || {
            let clip = Clip::new(clips.upper, precision);
            let new = clip.mass::<V>(clip.high, precision.heaviest);
            let (diagram, hull) = corners::diagram(parts, clip, [None, Some(new)]);
            Staircase::upper(&diagram, &hull, new, |block| clip.mean(V::sums(block)))
        };
        let points = || points(parts, clips.guide, precision.unit);
        let rows = parts.iter().map(Vec::len).sum();
        let ((lower, upper), (points, scatters, positives, scores)) =
            join_if_many(rows, || join_if_many(rows, lower, upper), points);
        Self { bounds: Bounds::new(lower, upper), points, scatters, positives, scores }
    }
}

/// Pools neighbouring rows at their mean score. Sums are whole numbers, so the order of tied rows
/// does not matter.
fn points<V: WeighedOutcome>(
    parts: &[Vec<Case<V>>],
    (low, high): (f64, f64),
    unit: f64,
) -> (Vec<Point>, Vec<Scatter>, Option<Positives>, Histogram) {
    let weight_of = |cases: &[Case<V>]| cases.iter().map(|case| case.value.split().1).sum::<i64>();
    let all = parts.iter().map(|part| weight_of(part)).sum::<i64>() as f64;
    let groups = parts.iter().flat_map(|part| part.chunk_by(Case::ties));
    let distinct = groups.clone().map(|ties| (ties[0].score(), weight_of(ties) as f64 / unit));
    let scores = Histogram::of_sorted(distinct.clone(), all / unit, sort::ends(parts), identity);
    let usual = UsualRange::of(distinct, all / unit, identity);
    let is_usual = |ties: &&[Case<V>]| usual.is_none_or(|usual| usual.holds(ties[0].score()));
    let (full, mut logs) = (all / POINTS, (low >= 0.0).then(LogSums::default));
    let (mut closed, mut open) = ((Vec::new(), Vec::new()), PointSums::default());
    groups.filter(is_usual).for_each(|ties| {
        let (tied_weight, score) = (weight_of(ties), ties[0].score());
        if score.is_infinite() {
            closed.extend(open.close(unit));
        }
        open.weight += tied_weight;
        let step = tied_weight as f64 / open.weight as f64;
        open.score =
            if open.weight == tied_weight { score } else { between(open.score, score, step) };
        for (given, weight) in ties.iter().map(|case| case.value.split()) {
            let outcome = within(given, low, high);
            if outcome != given {
                open.clipped[usize::from(given > high)] += weight;
            }
            logs.iter_mut().for_each(|logs| logs.add(outcome / high, weight));
            open.add(share_or_zero((low, high), outcome), weight);
        }
        if score.is_infinite() || open.weight as f64 >= full {
            closed.extend(open.close(unit));
        }
    });
    closed.extend(open.close(unit));
    (closed.0, closed.1, logs.map(|logs| logs.positives(high)), scores)
}

/// The rows of a point so far.
#[derive(Default)]
struct PointSums {
    score: f64,
    weight: i64,
    total: i128,
    squares: i128,
    clipped: [i64; 2],
}

impl PointSums {
    const ONE: f64 = (1u64 << 52) as f64;

    #[inline(always)]
    fn add(&mut self, share: f64, weight: i64) {
        let weighted = |value: f64| i128::from(weight) * i128::from((value * Self::ONE) as i64);
        self.total += weighted(share);
        self.squares += weighted(share * share);
    }

    /// Gives the point if it has rows, and starts the next. An effective row weighs `unit`.
    fn close(&mut self, unit: f64) -> Option<(Point, Scatter)> {
        let Self { score, weight, total, squares, clipped } = std::mem::take(self);
        let [total, squares] = [total, squares].map(|sum| sum as f64 / Self::ONE / unit);
        let clipped = clipped.map(|weight| weight as f64 / unit);
        let point = Point { score, weight: weight as f64 / unit, total };
        (weight > 0).then_some((point, Scatter { squares, clipped }))
    }
}

/// Clips outcomes to a range and converts them to fixed point.
#[derive(Clone, Copy)]
struct Clip {
    low: f64,
    high: f64,
    scale: FixedPoint,
}

impl Clip {
    fn new((low, high): (f64, f64), precision: Precision) -> Self {
        Self {
            low,
            high,
            scale: FixedPoint::fitting(low.abs().max(high.abs()), precision.outcome_bits),
        }
    }

    #[inline(always)]
    fn scaled(self, outcome: f64) -> f64 {
        self.scale.apply(within(outcome, self.low, self.high))
    }

    #[inline(always)]
    fn mass<V: WeighedOutcome>(self, outcome: f64, weight: i64) -> V::Mass {
        V::mass(weight, i128::from(weight) * truncated(self.scaled(outcome)))
    }

    fn mean(&self, block: Weighted) -> f64 {
        self.scale.undo(block.sum.div_euclid(block.weight) as f64).clamp(self.low, self.high)
    }
}

impl<V: WeighedOutcome> Masses<V> for Clip {
    type Mass = V::Mass;

    #[inline(always)]
    fn exact(self, row: V) -> V::Mass {
        self.mass::<V>(row.split().0, row.split().1)
    }

    #[inline(always)]
    fn rough(self, row: V) -> [f64; 2] {
        let (outcome, weight) = (self.scaled(row.split().0), row.split().1 as f64);
        // Truncation matters only to numbers that are small enough for this cast.
        let whole = if outcome.abs() < 1e18 { outcome as i64 as f64 } else { outcome };
        [weight, weight * whole]
    }

    fn rise(self, sum: f64) -> V::Mass {
        V::mass(0, truncated(sum) + 1)
    }
}
