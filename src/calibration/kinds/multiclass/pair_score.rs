//! The one score that a pair of classes makes of its two.

use super::columns::zip_with;
use crate::calibration::lookup::Backend;

/// Turns the non-event's scores into those of the pair.
pub fn to_pair_scores(backend: Backend, non_event: &mut [f64], event: &[f64], logits: bool) {
    match logits {
        true => backend.run(
            #[inline(always)]
            || zip_with(non_event, event, pair_margin),
        ),
        false => backend.run(
            #[inline(always)]
            || zip_with(non_event, event, pair_score),
        ),
    }
}

/// A score that orders as `event / (non_event + event)` does, but does not round to 1 when a
/// model is confident. It is NaN unless both inputs are finite and not negative.
#[inline(always)]
fn pair_score(non_event: f64, event: f64) -> f64 {
    let valid = |score: f64| (0.0..f64::INFINITY).contains(&score);
    let (small, large) = if non_event < event { (non_event, event) } else { (event, non_event) };
    let ratio = (large / small).copysign(event - non_event);
    let ratio = if non_event == event { 0.0 } else { ratio };
    if valid(non_event) & valid(event) { ratio } else { f64::NAN }
}

/// The pair's score for logits, of which only -inf may be infinite.
#[inline(always)]
pub fn pair_margin(non_event: f64, event: f64) -> f64 {
    let margin = if non_event == event { 0.0 } else { event - non_event };
    if (non_event < f64::INFINITY) & (event < f64::INFINITY) { margin } else { f64::NAN }
}

/// Turns a [`pair_score`] into `event / (non_event + event)`.
pub fn share(ratio: f64) -> f64 {
    match ratio {
        ..=-1.0 => 1.0 / (1.0 - ratio),
        1.0.. => 1.0 / (1.0 + 1.0 / ratio),
        _ => 0.5,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pair_scores_keep_their_order_at_the_extremes() {
        let rising = [
            (1.0, -0.0),
            (1.0, 1e-30),
            (0.6, 0.4),
            (0.0, 0.0),
            (1e-20, 1.0),
            (1e-30, 1.0),
            (-0.0, 1.0),
        ];
        assert!(rising.map(|(a, b)| pair_score(a, b)).is_sorted_by(|a, b| a < b));
        for bad in [-1.0, f64::INFINITY, f64::NAN] {
            assert!(pair_score(bad, 0.5).is_nan() && pair_score(0.5, bad).is_nan());
        }
    }
}
