//! The properties of the smooth estimate, for each kind of one score.

use proptest::prelude::*;

use super::{Calibrator, Kind};
use crate::calibration::testing::{TestRows, at, config, predictions, probes};

fn kinds() -> impl Strategy<Value = &'static Kind> {
    prop::sample::select(&["binary", "regression"]).prop_map(|name| Kind::named(name).unwrap())
}

/// Scores whose distinct values are far more than a last bit apart.
fn ordinary() -> impl Strategy<Value = TestRows> {
    let shapes: Vec<fn(f64) -> f64> = vec![
        |u| u,
        |u| (u * 10.0).round() / 10.0,
        |u| (u * 550.0).round() + 300.0,
        |u| ((u + 1e-6) / (1.0 - u)).ln(),
        |u| u.powi(3) / 50.0,
    ];
    TestRows::shaped(400, prop::sample::select(shapes))
        .prop_filter("too few rows", TestRows::is_enough)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, ..config() })]

    #[test]
    fn stays_between_the_exact_bounds_and_never_falls(
        sample in TestRows::any(60).prop_filter("too few rows", TestRows::is_enough),
        kind in kinds(),
    ) {
        let calibrator = sample.fit(kind);
        let bounds = calibrator.map.tables()[0].clone();
        let mut scores = probes(&sample.scores);
        let midpoints = sample.scores.windows(2).map(|pair| pair[0] / 2.0 + pair[1] / 2.0);
        scores.extend(midpoints.filter(|score| !score.is_nan()));
        scores.sort_by(f64::total_cmp);
        let results = predictions(calibrator, &scores);
        prop_assert!(results[2].is_sorted());
        for (row, &score) in scores.iter().enumerate() {
            let [lower, upper, value] = [0, 1, 2].map(|column| results[column][row]);
            prop_assert_eq!((lower, upper), (at(&bounds.lower, score), at(&bounds.upper, score)));
            prop_assert!(lower <= value && value <= upper);
            prop_assert!(kind.name == "regression" || (0.0 < value && value < 1.0));
        }
    }

    #[test]
    fn a_segment_stretches_its_exact_bounds_and_never_falls(
        sample in TestRows::any(40).prop_filter("no rows", |sample| !sample.scores.is_empty()),
        pooled in TestRows::any(60).prop_filter("too few rows", TestRows::is_enough),
        kind in kinds(),
    ) {
        let calibrator = sample.fit_segment(kind, &pooled);
        let (bounds, (a, b)) = (calibrator.map.tables()[0].clone(), calibrator.map.range());
        let mut scores = probes(&[&sample.scores[..], &pooled.scores].concat());
        scores.sort_by(f64::total_cmp);
        let results = predictions(calibrator, &scores);
        prop_assert!(results[2].is_sorted());
        for (row, &score) in scores.iter().enumerate() {
            let [lower, upper, value] = [0, 1, 2].map(|column| results[column][row]);
            prop_assert_eq!(lower, at(&bounds.lower, score).min(value));
            prop_assert_eq!(upper, at(&bounds.upper, score).max(value));
            prop_assert!(a <= value && value <= b);
            prop_assert!(kind.name == "regression" || (0.0 < value && value < 1.0));
        }
    }

    #[test]
    fn descending_is_the_same_map_over_negated_scores(
        sample in TestRows::any(30).prop_filter("too few rows", TestRows::is_enough),
        name in prop::sample::select(&["binary", "regression", "isotonic"]),
    ) {
        let (kind, scores) = (Kind::named(name).unwrap(), probes(&sample.scores));
        let negated: Vec<f64> = scores.iter().map(|score| -score).collect();
        let descending = Calibrator { descending: true, ..sample.fit(kind) };
        prop_assert_eq!(predictions(descending, &negated), predictions(sample.fit(kind), &scores));
    }

    #[test]
    fn rises_strictly_and_ignores_a_last_bit(sample in ordinary(), kind in kinds()) {
        let mut scores = sample.scores.clone();
        scores.sort_by(f64::total_cmp);
        scores.dedup();
        let (low, high) = (scores[0], scores[scores.len() - 1]);
        let (a, b) = sample.fit(kind).map.range();
        prop_assume!(low < high && a < b);
        let grid: Vec<f64> =
            (0..=500).map(|step| low + (high - low) * f64::from(step) / 500.0).collect();
        prop_assert!(predictions(sample.fit(kind), &grid)[2].is_sorted_by(|a, b| a < b));

        let around = &predictions(sample.fit(kind), &probes(&scores))[2];
        prop_assert!(around[..3 * scores.len()].chunks(3).all(|near| near[2] - near[0] < 1e-8));
    }
}
