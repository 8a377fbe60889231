//! How far the running sums of calibrated probabilities would stray, under any weights.
//!
//! A row would weigh `w₀` as a non-event and `w₁ = r w₀` as an event, with `r` from
//! [`super::label_weights`]. It steps up by `u = w₁ (1 - p)` with chance `d / (u + d)`, or else
//! down by `d = w₀ p`, so its variance is `u d`. Each label has its part of the variance:
//!
//! - *As seen*, it is `Σ w p (1 - p) s`, where the step `s` is `1 - p` for events and `p` for
//!   non-events, times the typical weight of that label's own rows.
//! - *As drawn*, it is `Σ u² d / (u + d)` for events, and `Σ u d² / (u + d)` for non-events.
//!
//! A label in surplus takes the first. The label that is short takes the larger, since the rows
//! that did not turn up may have been heavy. Without weights, the parts add up to `Σ p (1 - p)`.

use std::convert::identity;

use super::limits::skew;
use super::running::RunningSums;
use crate::calibration::sums::{Predictions, Row};

/// Each round of damping lowers the variance towards its limit, so stopping early is safe.
const DAMPING_ROUNDS: usize = 3;

pub struct Variance {
    pub total: f64,
    /// The root mean square step of the label in surplus.
    pub jump: f64,
    /// `Σ u d (u - d) / Σ u d`, with `u - d` taken at `p` times observed over expected.
    pub skew: f64,
    /// Whether an outcome had probability 0.
    pub is_refuted: bool,
}

/// A row from the side of the label that is short. Arrays have that label, and then the other.
struct Sides {
    steps: [f64; 2],
    weights: [f64; 2],
    /// The row's `w x²` under its own label, and 0 under the other.
    seen: [f64; 2],
    /// `w p (1 - p)`.
    spread: f64,
    /// The short label's part as drawn, over the square of its weight.
    drawn: f64,
}

impl Variance {
    pub fn of(
        rows: &Predictions<bool>,
        event_factor: f64,
        running: RunningSums,
        ratio: f64,
    ) -> Self {
        let rises = running.rises();
        let order = move |[low, high]: [f64; 2]| if rises { [low, high] } else { [high, low] };
        let (factors, to_non_event) = (order([1.0, event_factor]), event_factor.recip());
        let sides = identity(
            #[inline(always)]
            move |Row { prediction: p, outcome: y, weight }: Row| {
                let steps = order([p, 1.0 - p]);
                let base = weight * ((1.0 - y) + y * to_non_event);
                let [short, surplus] = [0, 1].map(|side| factors[side] * steps[side]);
                Sides {
                    steps,
                    weights: factors.map(|factor| base * factor),
                    seen: order([1.0 - y, y]).map(|is_label| is_label * weight * (y - p) * (y - p)),
                    spread: weight * p * (1.0 - p),
                    drawn: steps[0] * steps[0] * surplus / (short + surplus),
                }
            },
        );

        let typical = typical_weights(rows, sides);
        let [seen, surplus, drawn, jumps, squares, cubes, chance, weight, refuted] = rows.sums(
            #[inline(always)]
            move |row| {
                let Sides { steps, weights, spread, drawn, .. } = sides(row);
                let [short, surplus] = [0, 1].map(|side| typical[side] * steps[side]);
                let [down, up] = order([0, 1].map(|side| weights[side] * steps[side]));
                let ([non_event, event], rate) =
                    (order(weights), (ratio * row.prediction).min(1.0));
                [
                    spread * short,
                    spread * surplus,
                    drawn * weights[0] * weights[0],
                    spread * (short + surplus) * surplus * surplus,
                    up * down,
                    up * down * (event * (1.0 - rate) - non_event * rate),
                    drawn,
                    drawn * weights[0],
                    f64::from(row.prediction == 1.0 - row.outcome),
                ]
            },
        );

        // A heavy row adds much variance, but little to how far its label can fall short. In the
        // Chernoff bound at θ = R / V, a step `s` counts about `1 / (1 + θ s / 2)` of its square.
        // That is applied to the part of each step that is due to a weight above the mean.
        let (mean, mut total) = (weight / chance, surplus + seen.max(drawn));
        let is_weighted = rows.weights.weights.is_some() && chance > 0.0;
        for _ in (0..DAMPING_ROUNDS).filter(|_| is_weighted) {
            let half_theta = running.range() / total / 2.0;
            let [drawn, observed, damped] = rows.sums(move |row| {
                let Sides { steps, weights: [weight, _], seen, drawn, .. } = sides(row);
                let kept = (1.0 + half_theta * (weight - mean).max(0.0) * steps[0]).recip();
                [drawn * weight * weight * kept, seen[0] * weight, seen[0] * weight * kept]
            });
            let lower =
                surplus + if observed > 0.0 { drawn.max(seen * damped / observed) } else { drawn };
            if std::mem::replace(&mut total, lower) < 1.001 * lower {
                break;
            }
        }
        let jump = (jumps / (seen + surplus)).sqrt();
        Self { total, jump, skew: skew(squares, cubes), is_refuted: refuted > 0.0 }
    }
}

/// A row counts by its squared residual, as it does in the variance, since weights may depend on
/// the probability. A label without rows takes the typical weight of all rows.
fn typical_weights(
    rows: &Predictions<bool>,
    sides: impl Fn(Row) -> Sides + Copy + Sync,
) -> [f64; 2] {
    if rows.weights.weights.is_none() {
        return [1.0; 2];
    }
    let sums = rows.sums(move |row| {
        let (Sides { seen: [short, surplus], spread, .. }, w) = (sides(row), row.weight);
        [short, surplus, spread, short * w, surplus * w, spread * w]
    });
    let mean = |at: usize| (sums[at] > 0.0).then(|| sums[at + 3] / sums[at]);
    [0, 1].map(|side| mean(side).or(mean(2)).unwrap_or(1.0))
}
