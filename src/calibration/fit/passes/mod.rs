//! The exact binary fit in a few passes, over rows that need not fit in memory or on one machine.
//!
//! Each group starts as one bucket. A pass counts the rows in every bucket. Buckets that cannot
//! come near the hull are then closed, and large open ones are cut finer for the next pass. Once
//! few rows are in large open buckets, a last pass keeps the open buckets' rows for sorting.

mod tally;

use rayon::prelude::*;

use self::tally::{Bucket, Cuts, Found};
pub use self::tally::{Counter, Plan, Tally};
use crate::calibration::Error;
use crate::calibration::Result;
use crate::calibration::fit::binary;
use crate::calibration::fit::buckets::near_hull;
use crate::calibration::fit::diagram::{Diagram, pool_ties};
use crate::calibration::fit::steps::Bounds;
use crate::calibration::float::{from_key, to_key};
use crate::calibration::mass::{BinaryMass, MAX_TOTAL_WEIGHT, Weighted};
use crate::calibration::rows::{self, Case};

/// The sizes that bound the memory of a pass.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    /// New buckets in one pass.
    pub buckets: usize,
    /// Rows of large buckets that the last pass may keep.
    pub kept_rows: usize,
    /// A bucket of no more rows than this is not worth cutting.
    pub small: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { buckets: 1 << 20, kept_rows: 1 << 21, small: 64 }
    }
}

/// One group's result.
#[derive(Debug, PartialEq)]
pub struct Fitted {
    pub rows: usize,
    pub events: usize,
    /// The lowest and highest score.
    pub ends: [f64; 2],
    pub bounds: Bounds,
}

pub enum Progress {
    Next(Plan),
    Done(Vec<Fitted>),
}

/// A bucket as the last pass counted it.
#[derive(Debug, Clone, Copy)]
struct Known {
    bucket: Bucket,
    near: bool,
    /// How many buckets the current pass cuts it into.
    parts: usize,
}

impl Known {
    /// Whether the order of its rows matters. Ties have no order.
    fn is_open(&self) -> bool {
        self.near && self.bucket.low < self.bucket.high
    }
}

/// Plans passes and takes their tallies.
pub struct Fit {
    budget: Budget,
    weighted: bool,
    /// By group; absent before the first pass ends.
    known: Option<Vec<Vec<Known>>>,
    is_last_pass: bool,
}

impl Fit {
    pub fn new(weighted: bool, budget: Budget) -> Self {
        Self { budget, weighted, known: None, is_last_pass: false }
    }

    /// Takes the tally of all rows under the latest plan, starting with [`Plan::first`].
    pub fn advance(&mut self, tally: Tally) -> Result<Progress> {
        let mut known: Vec<Vec<Known>> = match self.known.take() {
            None => {
                tally.0.iter().map(|found| first_look(found.buckets[0])).collect::<Result<_>>()?
            }
            Some(known) => {
                let mut groups = known.iter().zip(&tally.0);
                if !groups.all(|(known, found)| adds_up(known, &found.buckets)) {
                    return Err(Error::DataChanged);
                }
                if self.is_last_pass {
                    let groups = known.into_par_iter().zip(tally.0);
                    let fitted = groups.map(|(known, found)| self.finish(&known, found));
                    return Ok(Progress::Done(fitted.collect()));
                }
                known
                    .iter()
                    .zip(tally.0)
                    .map(|(known, found)| narrow(known, &found.buckets))
                    .collect()
            }
        };

        let Budget { buckets, kept_rows, small } = self.budget;
        let is_large = |known: &Known| known.is_open() && known.bucket.rows() > small;
        let large: usize =
            known.iter().flatten().filter(|k| is_large(k)).map(|k| k.bucket.rows()).sum();
        self.is_last_pass = large <= kept_rows;
        let rows_per_part = (large / buckets).max(small / 4).max(1);

        let plan_group = |known: &mut Vec<Known>| {
            let (mut edges, mut keep) = (Vec::new(), Vec::new());
            for known in known {
                let start = edges.len();
                edges.push(known.bucket.low);
                if is_large(known) && !self.is_last_pass {
                    edges.extend(cut(&known.bucket, known.bucket.rows() / rows_per_part));
                }
                known.parts = edges.len() - start;
                keep.resize(edges.len(), self.is_last_pass && known.is_open());
            }
            edges.remove(0);
            Cuts { edges, keep }
        };
        let plan = Plan(known.iter_mut().map(plan_group).collect());
        self.known = Some(known);
        Ok(Progress::Next(plan))
    }

    fn finish(&self, known: &[Known], found: Found) -> Fitted {
        let total = sum(&found.buckets);
        let kept = rows::sorted(found.kept);
        let bounds = if self.weighted {
            bounds(known, &kept, |bucket| bucket.mass)
        } else {
            bounds(known, &kept, |bucket| bucket.counts)
        };
        Fitted {
            rows: total.rows(),
            events: total.counts.sum as usize,
            ends: [total.low, total.high],
            bounds,
        }
    }
}

fn first_look(bucket: Bucket) -> Result<Vec<Known>> {
    match bucket.mass.weight as f64 / Weighted::UNIT {
        total if total > MAX_TOTAL_WEIGHT => Err(Error::TooHeavy(total)),
        _ => Ok(vec![Known { bucket, near: true, parts: 1 }]),
    }
}

fn sum(buckets: &[Bucket]) -> Bucket {
    let mut total = Bucket::EMPTY;
    buckets.iter().for_each(|bucket| total.add(bucket));
    total
}

/// Each bucket of the last pass, with its parts in this one.
fn with_parts<'a>(
    known: &'a [Known],
    mut buckets: &'a [Bucket],
) -> impl Iterator<Item = (&'a Known, &'a [Bucket])> {
    known.iter().map(move |known| (known, buckets.split_off(..known.parts).unwrap_or_default()))
}

fn adds_up(known: &[Known], buckets: &[Bucket]) -> bool {
    with_parts(known, buckets).all(|(known, parts)| sum(parts) == known.bucket)
}

/// Closes the buckets that the new counts rule out, and joins closed neighbours.
fn narrow(known: &[Known], buckets: &[Bucket]) -> Vec<Known> {
    let near = near_hull(&buckets.iter().map(|bucket| bucket.mass).collect::<Vec<_>>());
    // Joined buckets look as if they could dip far, so what was closed stays closed.
    let parts = with_parts(known, buckets)
        .flat_map(|(known, parts)| parts.iter().map(|&bucket| Known { bucket, ..*known }));
    let mut narrowed: Vec<Known> = Vec::new();
    for (part, near) in parts.zip(near) {
        let near = near && part.near;
        match narrowed.last_mut() {
            Some(_) if part.bucket.rows() == 0 => {}
            Some(last) if !last.near && !near => last.bucket.add(&part.bucket),
            _ => narrowed.push(Known { near, ..part }),
        }
    }
    narrowed
}

/// Edges that cut a bucket into about `parts`. Half are even in the score and half in its bits,
/// so that both spread and piled-up scores come apart.
fn cut(bucket: &Bucket, parts: usize) -> Vec<f64> {
    let Bucket { low, high, .. } = *bucket;
    let parts = (parts / 2).max(2);
    let span = i128::from(to_key(high)) - i128::from(to_key(low)) + 1;
    let edges_at = |part: usize| {
        let share = part as f64 / parts as f64;
        let key = i128::from(to_key(low)) + span * part as i128 / parts as i128;
        // The offset keeps the two kinds apart where both are even.
        let offset = share - 0.5 / parts as f64;
        [from_key(key as i64), low * (1.0 - offset) + high * offset]
    };
    let inside = |edge: &f64| low < *edge && *edge <= high;
    let mut edges: Vec<f64> = (1..=parts).flat_map(edges_at).filter(inside).collect();
    edges.sort_unstable_by(f64::total_cmp);
    edges.dedup();
    edges
}

fn bounds<M: BinaryMass>(known: &[Known], kept: &[Case], mass: impl Fn(&Bucket) -> M) -> Bounds {
    let mut diagram = Diagram::with_capacity(kept.len() + known.len());
    let mut points = pool_ties(kept, M::of);
    for known in known.iter().filter(|known| known.bucket.rows() > 0) {
        let mass = mass(&known.bucket);
        if known.is_open() {
            diagram.take(&mut points, mass);
        } else if known.near {
            diagram.push(known.bucket.low, mass);
        } else {
            diagram.pool(mass);
        }
    }
    binary::bounds(&diagram)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calibration::rows::Rows;
    use crate::calibration::testing::{Sample, config};

    /// Counts each group on a counter of its own, as separate machines would.
    fn tally(plan: &Plan, groups: &[Rows]) -> Tally {
        let mut total = Counter::new(plan.clone()).unwrap().tally;
        for (group, &rows) in groups.iter().enumerate() {
            let mut counter = Counter::new(plan.clone()).unwrap();
            counter.count(rows, &vec![group as u32; rows.len()]);
            total.merge(counter.tally);
        }
        total
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn equals_the_fit_in_memory(
            samples in [Sample::any(3000), Sample::any(5)],
            buckets in 1..400usize,
            kept_rows in 0..300usize,
            small in 1..30usize,
        ) {
            let groups = samples.each_ref().map(Sample::rows);
            let weighted = groups.iter().any(|rows| rows.weights.is_some());
            let mut fit = Fit::new(weighted, Budget { buckets, kept_rows, small });
            let mut plan = Plan::first(2);
            let fitted = loop {
                match fit.advance(tally(&plan, &groups)).unwrap() {
                    Progress::Next(next) => plan = next,
                    Progress::Done(fitted) => break fitted,
                }
            };
            let in_memory = |rows: Rows| {
                let scores = rows.scores.iter().copied();
                let ends = [scores.clone().fold(f64::INFINITY, f64::min), scores.fold(f64::NEG_INFINITY, f64::max)];
                Fitted { rows: rows.len(), events: rows.count_events(), ends, bounds: binary::fit(rows) }
            };
            prop_assert_eq!(fitted, groups.map(in_memory));
        }
    }

    #[test]
    fn rows_that_change_are_refused() {
        let rows = Rows { scores: &[1.0, 2.0], events: &[false, true], weights: None };
        for changed in
            [Rows { events: &[true, true], ..rows }, Rows { scores: &[1.0, 3.0], ..rows }]
        {
            let (mut fit, plan) = (Fit::new(false, Budget::default()), Plan::first(1));
            let Ok(Progress::Next(plan)) = fit.advance(tally(&plan, &[rows])) else { panic!() };
            assert!(matches!(fit.advance(tally(&plan, &[changed])), Err(Error::DataChanged)));
        }
    }
}
