//! The diagram of each prefix of the rows, from one sort, as a backtest needs them.
//!
//! Each sorted row knows the period that added it. A prefix counts its own rows in fixed buckets,
//! closes those that are far from the hull, and reads only the others.

use super::Pruned;
use super::search::{CLOSED, close_far};
use super::sketch::{Cells, Sketch};
use crate::calibration::fit::diagram::{Diagram, pool_ties};
use crate::calibration::lookup::Backend;
use crate::calibration::mass::Counts;
use crate::calibration::rows::{Case, MIN_PARALLEL_ROWS, Rows};
use crate::calibration::sort;
use crate::calibration::weights::{Heaviest, LabelTotals, Sums};

const BUCKET: usize = 32;

/// What the sketch of one prefix gives.
struct Sketched {
    cells: Cells<Counts>,
    total: Counts,
}

/// The rows of all periods, sorted once.
pub struct Growing {
    scores: Vec<f64>,
    /// Twice the period of each sorted row, plus 1 for an event.
    codes: Vec<u16>,
    /// Where each bucket starts, and the last ends. Equal scores share one.
    starts: Vec<usize>,
    prefixes: Vec<Sketched>,
}

impl Growing {
    pub const MAX_PERIODS: usize = 1 << 14;

    /// Takes rows without weights or counts, and the row at which each period `ends`.
    pub fn new(rows: Rows, ends: &[usize]) -> Self {
        assert!(ends.len() <= Self::MAX_PERIODS && rows.weights.is_plain());
        let sort = || {
            let mut periods = Vec::with_capacity(rows.len());
            (0..).zip(ends).for_each(|(period, &end)| periods.resize(end, period));
            sort::parts(rows.scores, |row| 2 * periods[row] + u16::from(rows.events[row]))
        };
        let (parts, prefixes) = rayon::join(sort, || sketches(rows, ends));
        let (scores, codes): (Vec<f64>, _) =
            parts.iter().flatten().map(|case| (case.score(), case.value)).unzip();
        let next = |&start: &usize| {
            let last = *scores.get(start + BUCKET - 1).or(scores[start..].last())?;
            Some(start + scores[start..].partition_point(|&score| score <= last))
        };
        Self { starts: std::iter::successors(Some(0), next).collect(), scores, codes, prefixes }
    }

    /// Prunes the rows up to the end of this period, if there are any.
    pub fn prefix(&self, period: usize) -> Option<Pruned<Counts>> {
        let Sketched { cells, total } = &self.prefixes[period];
        let limit = 2 * period as u16 + 2;
        let mut parts = Vec::with_capacity(self.starts.len());
        Backend::fastest().run(
            #[inline(always)]
            || {
                for (bucket, ends) in self.starts.windows(2).enumerate() {
                    let mass = count(&self.codes[ends[0]..ends[1]], limit);
                    parts.extend((mass.weight > 0).then_some((mass, bucket)));
                }
            },
        );
        close_far(&mut parts);
        let open =
            parts.iter().filter(|part| part.1 != CLOSED).map(|part| part.0.weight as usize + 1);
        let (mut diagram, mut cases) = (Diagram::with_capacity(open.sum()), Vec::new());
        for (mass, bucket) in parts {
            if bucket == CLOSED {
                diagram.pool(mass);
                continue;
            }
            // This avoids a branch, which the rows of later periods would mispredict.
            let (rows, mut kept) = (self.starts[bucket]..self.starts[bucket + 1], 0);
            cases.resize(cases.len().max(rows.len()), Case::new(0.0, 0));
            for (&score, &code) in self.scores[rows.clone()].iter().zip(&self.codes[rows]) {
                cases[kept] = Case::new(score, code);
                kept += usize::from(code < limit);
            }
            let points =
                pool_ties(&cases[..kept], |code| Counts { weight: 1, sum: (code & 1).into() });
            points.for_each(|(score, mass)| diagram.push(score, mass));
        }
        let sums = [total.weight - total.sum, total.sum].map(|rows| Sums::of_plain(rows as usize));
        let label_totals = LabelTotals { heaviest: Heaviest::EQUAL, sums };
        (total.weight > 0).then(|| Pruned {
            hull: None,
            diagram,
            cells: cells.clone(),
            label_totals,
        })
    }
}

/// Counts the rows whose codes are below the `limit`.
#[inline(always)]
fn count(codes: &[u16], limit: u16) -> Counts {
    let add = |(rows, events): (u16, u16), &code: &u16| {
        (rows + u16::from(code < limit), events + (u16::from(code < limit) & code))
    };
    let (blocks, rest) = codes.as_chunks::<BUCKET>();
    let sums = blocks.iter().map(|block| block.iter().fold((0, 0), add));
    sums.chain([rest.iter().fold((0, 0), add)]).fold(Counts::default(), |total, (rows, events)| {
        total + Counts { weight: rows.into(), sum: events.into() }
    })
}

fn sketches(rows: Rows, ends: &[usize]) -> Vec<Sketched> {
    let (mut sketch, mut done) = (Sketch::default(), 0);
    let (mut range, mut total) = ([f64::INFINITY, f64::NEG_INFINITY], Counts::default());
    let after = |&end: &usize| {
        while done < end {
            let next = end.min(done + MIN_PARALLEL_ROWS / 4);
            for row in std::mem::replace(&mut done, next)..next {
                let (score, mass) =
                    (rows.scores[row] + 0.0, Counts { weight: 1, sum: rows.events[row].into() });
                (range, total) = ([range[0].min(score), range[1].max(score)], total + mass);
                sketch.cells.push(Case::new(score, mass));
            }
            sketch.compact();
        }
        Sketched { cells: sketch.finish(range, std::convert::identity), total }
    };
    ends.iter().map(after).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::calibration::fit::binary::BinarySummary;
    use crate::calibration::testing::{TestRows, config};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, ..config() })]

        #[test]
        fn each_prefix_equals_a_fit_of_its_rows(sample in TestRows::any(6000), cuts: [Index; 3]) {
            let rows = Rows { weights: Default::default(), ..sample.rows() };
            let mut ends = [&cuts.map(|cut| cut.index(rows.len() + 1))[..], &[rows.len()]].concat();
            ends.sort();
            let growing = Growing::new(rows, &ends);
            for (period, end) in ends.into_iter().enumerate() {
                let expected = (end > 0).then(|| BinarySummary::of(rows.slice(0..end)));
                let found = growing.prefix(period).map(BinarySummary::from);
                prop_assert_eq!(format!("{found:?}"), format!("{expected:?}"));
            }
        }
    }
}
