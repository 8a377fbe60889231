//! One pass over rows: what to count, and what was counted.

use serde::{Deserialize, Serialize};

use crate::calibration::Result;
use crate::calibration::lookup::{BLOCK, Backend, Index, Query, prefetch};
use crate::calibration::mass::{BinaryMass, Counts, Weighted};
use crate::calibration::rows::{Case, Rows};

/// The rows in a range of scores.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[repr(align(64))]
pub(super) struct Bucket {
    pub low: f64,
    pub high: f64,
    pub counts: Counts,
    pub mass: Weighted,
}

impl Bucket {
    pub const EMPTY: Self = Self {
        low: f64::INFINITY,
        high: f64::NEG_INFINITY,
        counts: Counts { weight: 0, sum: 0 },
        mass: Weighted { weight: 0, sum: 0 },
    };

    pub fn rows(&self) -> usize {
        self.counts.weight as usize
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.low = self.low.min(other.low);
        self.high = self.high.max(other.high);
        self.counts = self.counts + other.counts;
        // The total is checked against its limit when the pass ends.
        self.mass.weight = self.mass.weight.saturating_add(other.mass.weight);
        self.mass.sum = self.mass.sum.saturating_add(other.mass.sum);
    }
}

/// The buckets of one group in one pass.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Cuts {
    /// Where each bucket but the first starts.
    pub edges: Vec<f64>,
    /// For each bucket, whether its rows are kept as well as counted.
    pub keep: Vec<bool>,
}

/// What a pass counts, by group.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan(pub(super) Vec<Cuts>);

impl Plan {
    /// One bucket for each group.
    pub fn first(groups: usize) -> Self {
        Self(vec![Cuts { edges: Vec::new(), keep: vec![false] }; groups])
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Found {
    pub buckets: Vec<Bucket>,
    pub kept: Vec<Case>,
}

/// What a pass found in some of the rows, by group.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally(pub(super) Vec<Found>);

impl Tally {
    /// Adds the tally of other rows under the same plan.
    pub fn merge(&mut self, other: Self) {
        for (found, other) in self.0.iter_mut().zip(other.0) {
            found.buckets.iter_mut().zip(&other.buckets).for_each(|(own, other)| own.add(other));
            found.kept.extend(other.kept);
        }
    }
}

/// Carries out a plan on batches of rows.
pub struct Counter {
    backend: Backend,
    groups: Vec<(Index, Vec<bool>)>,
    pub tally: Tally,
}

impl Counter {
    pub fn new(plan: Plan) -> Result<Self> {
        let empty =
            |cuts: &Cuts| Found { buckets: vec![Bucket::EMPTY; cuts.keep.len()], kept: Vec::new() };
        let tally = Tally(plan.0.iter().map(empty).collect());
        let groups = plan.0.into_iter().map(|cuts| (Index::new(cuts.edges), cuts.keep)).collect();
        Ok(Self { backend: Backend::current()?, groups, tally })
    }

    pub fn count(&mut self, rows: Rows, groups: &[u32]) {
        let unit = Weighted::of(1.0).weight;
        let mut ranks = [0; BLOCK];
        for (block, (scores, groups)) in
            rows.scores.chunks(BLOCK).zip(groups.chunks(BLOCK)).enumerate()
        {
            self.backend.rank(
                |row| &self.groups[groups[row] as usize].0,
                Query { scores, streams: &[], cold: true },
                &mut ranks,
            );
            for (&rank, &group) in ranks.iter().zip(groups) {
                prefetch(&self.tally.0[group as usize].buckets[rank as usize]);
            }
            for (offset, (&score, &group)) in scores.iter().zip(groups).enumerate() {
                let (row, group, rank) =
                    (block * BLOCK + offset, group as usize, ranks[offset] as usize);
                let counts = Counts::of(rows.signed_weight(row));
                let mass = match rows.weights {
                    Some(_) => Weighted::of(rows.signed_weight(row)),
                    None => Weighted { weight: unit, sum: unit * i128::from(counts.sum) },
                };
                let found = &mut self.tally.0[group];
                found.buckets[rank].add(&Bucket { low: score, high: score, counts, mass });
                if self.groups[group].1[rank] {
                    found.kept.push(rows.case(row));
                }
            }
        }
    }
}
