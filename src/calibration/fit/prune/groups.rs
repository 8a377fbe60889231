//! Pruning in passes over many groups, whose rows come in batches and may be on other machines.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Bucket, Budget, Plan, Search, Tally, count_in_parts, parts};
use crate::calibration::fit::binary::BinarySummary;
use crate::calibration::mass::{MAX_TOTAL_COUNT, from_fixed};
use crate::calibration::rows::Rows;
use crate::calibration::{Error, Result};

/// The budget of all groups together, which share it by their rows.
const BUDGET: Budget = Budget { buckets: 1 << 21, kept: 1 << 22 };
const LEAST_BUDGET: usize = 64;

/// What a pass found in some rows.
#[derive(Serialize, Deserialize)]
#[serde(bound = "B: Bucket")]
pub struct GroupTallies<B> {
    /// The tally of each group that had rows, with the group's index.
    tallies: Vec<(usize, Tally<B>)>,
    /// A hash of the rows that does not depend on how they are ordered or split.
    checksum: u64,
}

/// Carries out one pass.
pub struct GroupCounter<B> {
    plans: Vec<Plan>,
    /// Each group has `lanes` tallies: several if there are fewer groups than threads.
    tallies: Vec<Tally<B>>,
    lanes: usize,
    checksum: u64,
}

impl<B: Bucket> GroupCounter<B> {
    pub fn new(plans: Vec<Plan>) -> Self {
        let lanes = (parts() / plans.len().max(1)).max(1);
        let tallies = (0..plans.len() * lanes).map(|_| Tally::default()).collect();
        Self { plans, tallies, lanes, checksum: 0 }
    }

    /// The rows of group `i` are `offsets[i]..offsets[i + 1]`.
    pub fn count(&mut self, rows: Rows, offsets: &[usize]) {
        let groups =
            self.tallies.par_chunks_mut(self.lanes).zip(&self.plans).zip(offsets.par_windows(2));
        let count = |(group, ((tallies, plan), ends)): (usize, ((_, _), &[usize]))| {
            let rows = rows.slice(ends[0]..ends[1]);
            match rows.is_empty() {
                true => 0,
                false => {
                    rayon::join(|| count_in_parts(tallies, plan, rows), || checksum(rows, group)).1
                }
            }
        };
        let checksum = groups.enumerate().map(count).reduce(|| 0, u64::wrapping_add);
        self.checksum = self.checksum.wrapping_add(checksum);
    }

    /// Adds what another counter found under this one's plans.
    pub fn absorb(&mut self, report: GroupTallies<B>) {
        self.checksum = self.checksum.wrapping_add(report.checksum);
        for (group, other) in report.tallies {
            let tally = &mut self.tallies[group * self.lanes];
            *tally = std::mem::take(tally).merge(other);
            tally.shrink(&self.plans[group]);
        }
    }

    /// Hands over what was counted, and starts again.
    pub fn report(&mut self) -> GroupTallies<B> {
        let merged = |(group, lanes): (usize, &mut [Tally<B>])| {
            let tally = lanes.iter_mut().map(std::mem::take).reduce(Tally::merge)?;
            (tally.rows > 0).then_some((group, tally))
        };
        let tallies = self.tallies.chunks_mut(self.lanes).enumerate().filter_map(merged).collect();
        GroupTallies { tallies, checksum: std::mem::take(&mut self.checksum) }
    }
}

fn checksum(rows: Rows, group: usize) -> u64 {
    let mix = |hash: u64, value: f64| {
        let product = u128::from(hash ^ (value + 0.0).to_bits()) * 0x9E37_79B9_7F4A_7C15;
        product as u64 ^ (product >> 64) as u64
    };
    let seeds = [1, 2].map(|label| mix(label, group as f64));
    let row = |(row, (&score, &event)): (usize, (&f64, &bool))| {
        let hash = mix(seeds[usize::from(event)], score);
        match rows.weights.is_plain() {
            true => hash,
            false => mix(mix(hash, rows.weights.weight(row)), rows.weights.count(row)),
        }
    };
    rows.scores.iter().zip(rows.events).enumerate().map(row).fold(0, u64::wrapping_add)
}

/// Plans the passes of all groups.
pub struct Planner<B: Bucket> {
    searches: Vec<Search<B>>,
    /// The summary of each group that has rows and is done.
    pub summaries: Vec<Option<BinarySummary>>,
    checksum: Option<u64>,
}

impl<B: Bucket> Planner<B> {
    pub fn new(groups: usize, has_weights: bool) -> Self {
        let searches = (0..groups).map(|_| Search::new(has_weights)).collect();
        Self { searches, summaries: (0..groups).map(|_| None).collect(), checksum: None }
    }

    /// The plans of the next pass, if one is needed.
    pub fn plans(&self) -> Option<Vec<Plan>> {
        let plans = self.searches.iter().map(Search::plan);
        plans.clone().any(|plan| !matches!(plan, Plan::Done)).then(|| plans.cloned().collect())
    }

    /// Takes the report on all rows under the latest plans.
    pub fn advance(&mut self, report: GroupTallies<B>) -> Result<()> {
        if *self.checksum.get_or_insert(report.checksum) != report.checksum {
            return Err(Error::DataChanged);
        }
        let rows: usize = report.tallies.iter().map(|(_, tally)| tally.rows).sum();
        let mut tallies: Vec<Tally<B>> = self.searches.iter().map(|_| Tally::default()).collect();
        for (group, tally) in report.tallies {
            match from_fixed(tally.total_count()) {
                total if total > MAX_TOTAL_COUNT => return Err(Error::TooHeavy(total)),
                _ => tallies[group] = tally,
            }
        }
        let groups = self.searches.par_iter_mut().zip(&mut self.summaries).zip(tallies);
        groups.for_each(|((search, summary), tally)| {
            let share = |all: usize| {
                ((all as f64 * tally.rows as f64 / rows as f64) as usize).max(LEAST_BUDGET)
            };
            let budget = Budget { buckets: share(BUDGET.buckets), kept: share(BUDGET.kept) };
            if let Some(pruned) = search.advance(tally, budget) {
                *summary = Some(pruned.into());
            }
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calibration::mass::Counts;

    #[test]
    fn rows_that_change_are_refused() {
        let rows =
            Rows { scores: &[1.0, 2.0], events: &[false, true], weights: Default::default() };
        let report = |rows: Rows| {
            let mut counter = GroupCounter::<Counts>::new(vec![Plan::Weigh]);
            counter.count(rows, &[0, 2]);
            counter.report()
        };
        for changed in
            [Rows { events: &[true, false], ..rows }, Rows { scores: &[1.0, 3.0], ..rows }]
        {
            let mut planner = Planner::new(1, true);
            planner.advance(report(rows)).unwrap();
            assert_eq!(planner.advance(report(changed)), Err(Error::DataChanged));
        }
    }
}
