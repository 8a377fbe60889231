//! How far one-vs-rest lets its tables hold the guide.
//!
//! A class's bounds know its own score alone. They mend a guide of the wrong shape, but undo what
//! it learnt from the other scores, and normalising then moves the classes' totals. So the fit tries
//! a few shares of the held guide. It takes the one with the least log loss, each row being left out
//! of its bounds, among those that keep every total. This is the project's own method.

use super::body::Body;
use super::corridor::ScoreScale;
use crate::calibration::fit::guide::{ClassSample, Scaling};
use crate::calibration::float::{exp, log, within};

const SHARES: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];
/// A class's total may differ from the guide's by this share, or by its standard error.
const TOLERANCE: f64 = 0.02;

/// `keys` are the sample's scores as the tables take them, on this `scale`.
pub fn chosen(body: &Body, sample: &ClassSample, keys: &[Vec<f64>], scale: ScoreScale) -> f64 {
    let Some(guide) = &body.scaling else { return 1.0 };
    let (trust, gaps) = (body.trust(scale), body.holding.gaps);
    let (mut losses, mut totals) = ([0.0; SHARES.len()], vec![[0.0; SHARES.len()]; keys.len()]);
    // How far its bounds move each class's probability.
    let mut moves = vec![0.0; keys.len()];
    let all = 0..sample.labels.len();
    Scaling::in_lanes::<8>(
        |_| guide,
        &sample.columns(),
        all,
        |rows, chances| {
            for (lane, row) in rows.enumerate() {
                let (label, mut left_out) = (sample.labels[row] as usize, [0.0; 2]);
                for (class, bounds) in body.tables.iter().enumerate() {
                    let (score, chance) = (keys[class][row], chances[class][lane]);
                    let (lower, upper) = (bounds.lower.at(score), bounds.upper.at(score));
                    let pull = |lower: f64, upper: f64| {
                        let room = gaps * (upper - lower);
                        trust.at(score) * (within(chance, lower - room, upper + room) - chance)
                    };
                    moves[class] = pull(lower, upper);
                    // Without this row, the bound on the side of its label would lie a row further off.
                    let without = match class == label {
                        true => pull(lower - (upper - lower) * (1.0 - lower), upper),
                        false => pull(lower, upper + (upper - lower) * upper),
                    };
                    left_out[0] += without;
                    left_out[1] += without * f64::from(class == label);
                }
                let weight = sample.weights[row] * exp(-sample.shifts[label]);
                let moved: f64 = moves.iter().sum();
                for (at, share) in SHARES.into_iter().enumerate() {
                    let chance =
                        (chances[label][lane] + share * left_out[1]) / (1.0 + share * left_out[0]);
                    losses[at] -= weight * log(chance);
                    let per_sum = weight / (1.0 + share * moved);
                    for (class, totals) in totals.iter_mut().enumerate() {
                        totals[at] += per_sum * (chances[class][lane] + share * moves[class]);
                    }
                }
            }
        },
    );
    let keeps_totals = |&at: &usize| {
        totals.iter().zip(&sample.members).all(|(totals, members)| {
            (totals[at] / totals[0] - 1.0).abs() <= TOLERANCE.max(members.sqrt().recip())
        })
    };
    let best =
        (0..SHARES.len()).filter(keeps_totals).min_by(|&a, &b| losses[a].total_cmp(&losses[b]));
    best.map_or(0.0, |at| SHARES[at])
}
