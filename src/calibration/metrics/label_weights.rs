//! Whether weights follow the label, as they do when one label was down-sampled.
//!
//! Each row of the rarer label is paired with the other label's rows at the nearest probabilities,
//! below and above. If their log weights differ by more than three standard errors, an event weighs
//! `r` times what a non-event would in its place, where `r` is the ratio of the pairs' total
//! weights. Otherwise `r` is 1.

use std::mem::take;

use crate::calibration::float::log;
use crate::calibration::lookup::Backend;
use crate::calibration::rows::Case;
use crate::calibration::sort::in_parts;
use crate::calibration::sums::{Predictions, Row, add};
use crate::calibration::weights::ratio;

const STANDARD_ERRORS: f64 = 3.0;

/// A row's weight, negated for a non-event, and its count.
pub type Weighed = [f64; 2];
/// The number of some rows, and the sums of their log weights, its squares and their weights.
type Moments = [f64; 4];
/// The mean log weight and the mean weight of the commoner label at one probability.
type Partner = [f64; 2];

pub fn weighed(rows: &Predictions<bool>, row: usize) -> Weighed {
    let Row { weight, outcome, .. } = rows.row(row);
    [weight.copysign(outcome - 0.5), rows.weights.count(row)]
}

pub fn are_events_rarer(rows: &Predictions<bool>) -> bool {
    rows.sums(|row| [row.outcome - 0.5])[0] <= 0.0
}

/// The factor `r`.
pub fn event_factor(rows: &Predictions<bool>) -> f64 {
    if rows.weights.weights.is_none() {
        return 1.0;
    }
    let rarer = are_events_rarer(rows);
    let parts = in_parts(rows.values, |row| weighed(rows, row), |part| Pairs::of(part, rarer));
    Pairs::event_factor(parts, rarer)
}

/// The pairs within some sorted rows, and what the rows beside them need to find theirs.
#[derive(Default)]
pub struct Pairs {
    /// The first partner, and the rarer rows below it.
    first: Option<(Moments, Partner)>,
    last: Option<Partner>,
    /// The rarer rows above the last partner.
    unpaired: Moments,
    /// The `Moments` of the differences in log weight, and then the partners' weight.
    sums: [f64; 5],
}

impl Pairs {
    pub fn of(cases: &[Case<Weighed>], rarer: bool) -> Self {
        let mut pairs = Self::default();
        let mut logs: Vec<f64> = cases.iter().map(|case| case.value[0].abs()).collect();
        Backend::fastest().run(
            #[inline(always)]
            || logs.iter_mut().for_each(|weight| *weight = log(*weight)),
        );
        let mut logs = logs.into_iter();
        for ties in cases.chunk_by(Case::ties) {
            let [mut rare, mut common] = [[0.0; 4]; 2];
            for (&Case { value: [signed, count], .. }, log) in ties.iter().zip(&mut logs) {
                let terms = [1.0, log, log * log, signed.abs()];
                let rare_count = if (signed > 0.0) == rarer { count } else { 0.0 };
                rare = add(rare, terms.map(|term| rare_count * term));
                common = add(common, terms.map(|term| (count - rare_count) * term));
            }
            if common[0] > 0.0 {
                let partner = [common[1] / common[0], common[3] / common[0]];
                pairs.meet(partner);
                pairs.pair(rare, partner);
            } else {
                pairs.unpaired = add(pairs.unpaired, rare);
            }
        }
        pairs
    }

    #[inline(always)]
    fn meet(&mut self, partner: Partner) {
        let unpaired = take(&mut self.unpaired);
        match self.last.replace(partner) {
            Some(last) => self.pair(unpaired, add(last, partner).map(|sum| sum / 2.0)),
            None => self.first = Some((unpaired, partner)),
        }
    }

    #[inline(always)]
    fn pair(&mut self, [rows, logs, squares, weight]: Moments, [log, mean]: Partner) {
        let squares = squares - log * (2.0 * logs - rows * log);
        self.sums = add(self.sums, [rows, logs - rows * log, squares, weight, rows * mean]);
    }

    /// Estimates the factor from the parts of the rows, in order.
    pub fn event_factor(parts: impl IntoIterator<Item = Self>, rarer: bool) -> f64 {
        let mut all = Self::default();
        for part in parts {
            if let Some((below, partner)) = part.first {
                all.unpaired = add(all.unpaired, below);
                all.meet(partner);
                all.last = part.last;
            }
            (all.unpaired, all.sums) = (add(all.unpaired, part.unpaired), add(all.sums, part.sums));
        }
        let (Some((below, first)), Some(last)) = (all.first, all.last) else { return 1.0 };
        all.pair(below, first);
        all.pair(all.unpaired, last);

        let [rows, differences, squares, rare_weights, partners] = all.sums;
        let mean = differences / rows;
        let variance = (squares / rows - mean * mean) / (rows - 1.0);
        if rows < 2.0 || mean * mean <= STANDARD_ERRORS.powi(2) * variance {
            return 1.0;
        }
        ratio(if rarer { [partners, rare_weights] } else { [rare_weights, partners] })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calibration::testing::config;

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn parts_give_the_factor_of_the_whole(
            mut rows in prop::collection::vec((0..40u8, prop::bool::weighted(0.3), 1.0..2.0), 1..200),
            width in 1..40u8,
        ) {
            rows.sort_by_key(|row| row.0);
            let case = |&(score, event, weight): &(u8, bool, f64)| {
                Case::new(score.into(), [if event { weight } else { -9.0 * weight }, 1.0])
            };
            let cases: Vec<_> = rows.iter().map(case).collect();
            let parts = cases.chunk_by(|a, b| a.score() as u8 / width == b.score() as u8 / width);
            let found = Pairs::event_factor(parts.map(|part| Pairs::of(part, true)), true);
            let whole = Pairs::event_factor([Pairs::of(&cases, true)], true);
            prop_assert!((found - whole).abs() < 1e-12);
            let events = rows.iter().filter(|row| row.1).count();
            prop_assert!(events < 5 || events == rows.len() || (0.05..0.25).contains(&whole));
        }
    }
}
