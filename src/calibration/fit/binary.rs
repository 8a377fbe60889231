//! The Venn-Abers bounds of binary labels.

use super::buckets;
use super::diagram::Diagram;
use super::steps::{Bounds, Staircase};
use crate::calibration::mass::{BinaryMass, Counts, Weighted};
use crate::calibration::rows::Rows;

pub fn fit(rows: Rows) -> Bounds {
    match rows.weights {
        None => bounds(&buckets::diagram::<Counts>(rows)),
        Some(_) => bounds(&buckets::diagram::<Weighted>(rows)),
    }
}

pub(super) fn bounds<M: BinaryMass>(diagram: &Diagram<M>) -> Bounds {
    let hull = diagram.hull();
    // Huge weights must not round a bound to certainty, whose odds are infinite.
    let below_one = |block: M| block.slope().min(1f64.next_down());
    Bounds {
        lower: Staircase::lower(diagram, &hull, M::of(-1.0), below_one),
        upper: Staircase::upper(diagram, &hull, M::of(1.0), M::slope),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::calibration::testing::{Sample, at, config, isotonic_at, probes};

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn equals_the_definition(sample in Sample::any(40)) {
            let bounds = fit(sample.rows());
            let cases = sample.cases();
            for score in probes(&sample.scores) {
                prop_assert!((at(&bounds.lower, score) - isotonic_at(&cases, score, 0.0)).abs() < 1e-12);
                prop_assert!((at(&bounds.upper, score) - isotonic_at(&cases, score, 1.0)).abs() < 1e-12);
            }
        }

        #[test]
        fn pruning_changes_nothing(sample in Sample::any(3000), size in 1..20usize) {
            let rows = sample.rows();
            let pruned = match rows.weights {
                None => bounds(&buckets::pruned::<Counts>(rows, size)),
                Some(_) => bounds(&buckets::pruned::<Weighted>(rows, size)),
            };
            prop_assert_eq!(pruned, fit(rows));
        }

        #[test]
        fn unit_weights_change_nothing(sample in Sample::any(200)) {
            let ones = vec![1.0; sample.scores.len()];
            let with = |weights| fit(Rows { weights, ..sample.rows() });
            prop_assert_eq!(with(Some(&ones)), with(None));
        }

        #[test]
        fn complement_is_the_fit_of_the_other_label(sample in Sample::any(40)) {
            let other = Sample {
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
