//! The Venn-Abers bounds of binary labels.

use super::histogram::Histogram;
use super::prune::{self, Pruned, WeightedBucket};
use super::steps::{Bounds, Staircase};
use crate::calibration::mass::{BinaryMass, Counts};
use crate::calibration::rows::{Point, Rows, join_if_many};
use crate::calibration::weights::LabelTotals;

/// The bounds of some rows, and what a guide needs to know of them.
#[derive(Debug)]
pub struct BinarySummary {
    pub bounds: Bounds,
    /// The rows pooled by score, and weighed in effective rows.
    pub points: Vec<Point>,
    pub scores: Histogram,
    pub label_totals: LabelTotals,
}

impl BinarySummary {
    /// Needs at least one row.
    pub fn of(rows: Rows) -> Self {
        match rows.weights.is_whole() {
            true => prune::in_memory::<Counts>(rows).into(),
            false => prune::in_memory::<WeightedBucket>(rows).into(),
        }
    }
}

impl<M: BinaryMass> From<Pruned<M>> for BinarySummary {
    fn from(Pruned { diagram, hull, cells, label_totals }: Pruned<M>) -> Self {
        // Scaling one label's weights moves no block of an isotonic fit, only its odds.
        let odds = label_totals.heaviest.odds();
        let rate = |block: M| match block.by_label() {
            _ if odds == 1.0 => block.slope(),
            [non_events, events] => odds * events / (odds * events + non_events),
        };
        // Huge counts must not round a bound to certainty, whose odds are infinite.
        let below_one = |block: M| rate(block).min(1f64.next_down());
        let hull = hull.unwrap_or_else(|| diagram.hull());
        let (lower, upper) = join_if_many(
            diagram.corners.len(),
            || Staircase::lower(&diagram, &hull, M::of(-1.0), below_one),
            || Staircase::upper(&diagram, &hull, M::of(1.0), rate),
        );

        let per_unit = label_totals.sums.map(|sums| sums.unit().recip());
        let point = |&(score, mass): &(f64, M)| {
            let [non_events, events] = mass.by_label();
            let total = events * per_unit[1];
            Point { score, weight: non_events * per_unit[0] + total, total }
        };
        Self {
            bounds: Bounds::new(lower, upper),
            points: cells.middles.iter().map(point).collect(),
            scores: cells.histogram(odds),
            label_totals,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calibration::testing::{TestRows, at, config, isotonic_at, probes};
    use crate::calibration::weights::Weights;

    fn fit(rows: Rows) -> Bounds {
        if rows.is_empty() { Bounds::unknown() } else { BinarySummary::of(rows).bounds }
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn equals_the_definition(sample in TestRows::any(40)) {
            let bounds = fit(sample.rows());
            let cases = sample.cases();
            let [non_event, event] = [false, true].map(|label| sample.inserted_weight(Some(label)));
            for score in probes(&sample.scores) {
                let lower = isotonic_at(&cases, (score, 0.0, non_event));
                let upper = isotonic_at(&cases, (score, 1.0, event));
                prop_assert!((at(&bounds.lower, score) - lower).abs() < 1e-12);
                prop_assert!((at(&bounds.upper, score) - upper).abs() < 1e-12);
            }
        }

        #[test]
        fn equal_weights_and_unit_counts_change_nothing(sample in TestRows::any(200)) {
            let [sevens, ones] = [7.0, 1.0].map(|value| vec![value; sample.scores.len()]);
            let with = |weights| fit(Rows { weights, ..sample.rows() });
            let given = Weights { weights: Some(&sevens), counts: Some(&ones) };
            prop_assert_eq!(with(given), with(Weights::default()));
        }

        #[test]
        fn complement_is_the_fit_of_the_other_label(sample in TestRows::any(40)) {
            let other = TestRows {
                scores: sample.scores.iter().map(|score| -score).collect(),
                events: sample.events.iter().map(|event| !event).collect(),
                ..sample.clone()
            };
            let (found, expected) = (fit(sample.rows()).complement(), fit(other.rows()));
            for score in probes(&other.scores) {
                prop_assert!((at(&found.lower, score) - at(&expected.lower, score)).abs() < 1e-15);
                prop_assert!((at(&found.upper, score) - at(&expected.upper, score)).abs() < 1e-15);
            }
        }
    }
}
