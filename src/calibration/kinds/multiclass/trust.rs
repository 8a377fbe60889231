//! How far one-vs-rest lets its tables hold the guide.
//!
//! A class's bounds know its own score alone. They mend a guide of the wrong shape, but undo what
//! it learnt from the other scores, and normalising then moves the classes' totals. So the fit
//! tries a few shares of the held guide. It takes the one with the least log loss, each row being
//! left out of its bounds, among those that keep every total. This is the project's own method.

use rayon::prelude::*;

use super::body::Body;
use super::columns::zip_with;
use super::corridor::ScoreScale;
use crate::calibration::fit::guide::{ClassSample, Scaling};
use crate::calibration::fit::steps::Span;
use crate::calibration::float::{exp, log, within};
use crate::calibration::lookup::rank_among;
use crate::calibration::rows::MIN_PARALLEL_ROWS;

const SHARES: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];
/// A class's total may differ from the guide's by this share, or by its standard error.
const TOLERANCE: f64 = 0.02;

/// The distance that one class's bounds move the guide's probability in each row.
struct Pulls {
    actual: Vec<f64>,
    /// The same distances, with each row left out of the bounds.
    left_out: Vec<f64>,
}

/// Chooses the share. `inputs` are the sample's scores as the tables take them, on this `scale`.
pub fn chosen(body: &Body, sample: &ClassSample, inputs: &[Vec<f64>], scale: ScoreScale) -> f64 {
    let Some(guide) = &body.scaling else { return 1.0 };
    let (labels, rows) = (&sample.labels, sample.labels.len());
    let mut chances = vec![Vec::with_capacity(rows); inputs.len()];
    Scaling::in_lanes::<32>(
        |_| guide,
        &sample.columns(),
        0..rows,
        |rows, lanes| {
            chances
                .iter_mut()
                .zip(lanes)
                .for_each(|(column, lane)| column.extend(&lane[..rows.len()]));
        },
    );
    let (trust, gaps) = (body.trust(scale, false), body.holding.gaps);
    let pulls = |class: usize| {
        let spans = Vec::from_iter(body.tables[class].spans());
        let starts = Vec::from_iter(spans[1..].iter().map(|span| span.from));
        // A loop of its own lets the searches overlap.
        let places = Vec::from_iter(inputs[class].iter().map(|&score| rank_among(&starts, score)));
        let of_row = |(row, place): (usize, usize)| {
            let (score, chance, label) = (inputs[class][row], chances[class][row], labels[row]);
            let pull = |lower: f64, upper: f64| {
                let room = gaps * (upper - lower);
                trust.at(score) * (within(chance, lower - room, upper + room) - chance)
            };
            let Span { lower, upper, .. } = spans[place];
            // Without this row, the bound on the side of its label would lie a row further off.
            let left_out = match class == label as usize {
                true => pull(lower - (upper - lower) * (1.0 - lower), upper),
                false => pull(lower, upper + (upper - lower) * upper),
            };
            (pull(lower, upper), left_out)
        };
        let (actual, left_out) = places.into_iter().enumerate().map(of_row).unzip();
        Pulls { actual, left_out }
    };
    let classes = (0..inputs.len()).into_par_iter().with_min_len(MIN_PARALLEL_ROWS.div_ceil(rows));
    let pulls: Vec<Pulls> = classes.map(pulls).collect();
    let (mut actual, mut left_out) = (vec![0.0; rows], vec![0.0; rows]);
    for class in &pulls {
        zip_with(&mut actual, &class.actual, |sum, pull| sum + pull);
        zip_with(&mut left_out, &class.left_out, |sum, pull| sum + pull);
    }

    let weight = |row: usize| sample.weights[row] * exp(-sample.shifts[labels[row] as usize]);
    let weights = Vec::from_iter((0..rows).map(weight));
    let loss = |share: f64| {
        let of_row = |row: usize| {
            let label = labels[row] as usize;
            let chance = chances[label][row] + share * pulls[label].left_out[row];
            -weights[row] * log(chance / (1.0 + share * left_out[row]))
        };
        (0..rows).map(of_row).sum::<f64>()
    };
    let keeps_totals = |&share: &f64| {
        let mut normalised = weights.clone();
        zip_with(&mut normalised, &actual, |weight, moved| weight / (1.0 + share * moved));
        (0..inputs.len()).all(|class| {
            let (mut held, mut free) = (0.0, 0.0);
            for (row, &chance) in chances[class].iter().enumerate() {
                held += normalised[row] * (chance + share * pulls[class].actual[row]);
                free += weights[row] * chance;
            }
            (held / free - 1.0).abs() <= TOLERANCE.max(sample.members[class].sqrt().recip())
        })
    };
    let mut losses = SHARES.map(|share| (loss(share), share));
    losses.sort_by(|a, b| a.0.total_cmp(&b.0));
    losses.into_iter().map(|(_, share)| share).find(keeps_totals).unwrap_or(0.0)
}
