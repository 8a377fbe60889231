//! Pointwise bands for the CORP curve, from refits on redrawn outcomes.
//!
//! Each end is a quantile of the refitted curves (Dimitriadis, Gneiting and Jordan, 2021). With
//! clusters, it moves away from the centre by the root of their design effect within `∛n` bins,
//! which is the resolution of an isotonic fit.

use std::iter::repeat_n;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::Band;
use super::bins::{Edges, design_effect};
use super::corp::{CurvePoint, Pool};
use super::label_weights::event_factor;
use super::redraw::{Draws, Redraw};
use super::redraw_amounts::AmountRedraw;
use crate::calibration::float::between;
use crate::calibration::interrupt::Interrupt;
use crate::calibration::mass::{Mass, Slope};
use crate::calibration::rows::Case;
use crate::calibration::sort::in_parts;
use crate::calibration::sums::{Outcome, Predictions, add};
use crate::calibration::weights::shifted;

impl Band {
    fn centre(self, point: &CurvePoint) -> f64 {
        if self == Self::Consistency { point.prediction } else { point.estimate }
    }
}

#[derive(Debug, Clone, Copy, serde::Deserialize)]
pub struct Resampling {
    pub band: Band,
    pub level: f64,
    pub resamples: usize,
    pub seed: u64,
}

/// The lower and upper end of the band at each point of `curve`.
pub fn of_events(
    rows: Predictions<bool>,
    curve: &[CurvePoint],
    options: Resampling,
    interrupt: Interrupt,
) -> Vec<(f64, f64)> {
    // Labels are drawn as they were sampled, and the band is shifted back to the population.
    let odds = event_factor(&rows);
    let (draws, lengths) = draws(&rows, odds);
    let rate = |point| shifted(options.band.centre(point), odds.recip());
    let rates =
        curve.iter().zip(&lengths).flat_map(|(point, &length)| repeat_n(rate(point), length));
    let redraw = Redraw::new(&draws, &lengths, rates.collect());

    let refit = |sums: &mut Vec<f64>, rng: &mut Pcg64Mcg| {
        let hull = redraw.hull(rng, sums);
        // A block too light to change the running total has no slope, and counts as 0.
        let rate =
            |mass: Mass<f64, f64>| if mass.weight > 0.0 { mass.slope().min(1.0) } else { 0.0 };
        hull.windows(2)
            .map(|edge| (edge[0].index, shifted(rate(edge[1].total - edge[0].total), odds)))
            .collect::<Vec<_>>()
    };
    let (mut band, tail) =
        (of_refits(curve.len(), options, interrupt, refit), (1.0 - options.level) / 2.0);

    if options.band == Band::Confidence {
        let mut rest = &draws[..];
        let moments = |&length: &usize| {
            let tied = rest.split_off(..length).unwrap_or_default().iter();
            tied.map(|d| [d.share, d.share * d.share].map(|w| d.labels as f64 * w))
                .fold([0.0; 2], add)
        };
        let moments: Vec<[f64; 2]> = lengths.iter().map(moments).collect();
        let uppers = band.iter_mut().map(|ends| &mut ends.1);
        open_up(uppers.zip(&moments), 0.0, |rows| shifted(1.0 - tail.powf(rows.recip()), odds));
        let lowers = band.iter_mut().map(|ends| &mut ends.0);
        open_up(lowers.zip(&moments).rev(), 1.0, |rows| shifted(tail.powf(rows.recip()), odds));
    }
    widen(&mut band, &rows, curve, options.band, [0.0, 1.0]);
    band
}

/// Gives the ends of a regression's band at each point of `curve`.
pub fn of_amounts(
    rows: Predictions<f64>,
    curve: &[CurvePoint],
    options: Resampling,
    interrupt: Interrupt,
) -> Vec<(f64, f64)> {
    let redraw = AmountRedraw::new(&rows, options.band);
    let step = |pool: Pool| (pool.start, redraw.scale.undo(pool.mean).max(redraw.floor));
    let refit =
        |_: &mut Vec<f64>, rng: &mut Pcg64Mcg| redraw.pools(rng).into_iter().map(step).collect();
    let of_cells = of_refits(redraw.cells(), options, interrupt, refit);
    let mut band =
        Vec::from_iter(curve.iter().map(|point| of_cells[redraw.cell_of(point.prediction)]));
    widen(&mut band, &rows, curve, options.band, [redraw.floor, f64::INFINITY]);
    band
}

/// Takes the quantiles at so many `points`. `refit` gets scratch space, and gives the first point
/// and the value of each step of one curve.
fn of_refits(
    points: usize,
    options: Resampling,
    interrupt: Interrupt,
    refit: impl Fn(&mut Vec<f64>, &mut Pcg64Mcg) -> Vec<(usize, f64)> + Sync,
) -> Vec<(f64, f64)> {
    let mut seeds = Pcg64Mcg::seed_from_u64(options.seed);
    let generators: Vec<Pcg64Mcg> =
        (0..options.resamples).map(|_| Pcg64Mcg::from_rng(&mut seeds)).collect();
    let mut changes: Vec<_> = generators
        .into_par_iter()
        .enumerate()
        .filter(|_| !interrupt.is_requested())
        .map_init(Vec::new, |scratch, (resample, mut rng)| {
            refit(scratch, &mut rng).into_iter().map(move |(point, value)| (point, resample, value))
        })
        .flatten_iter()
        .collect();
    changes.sort_unstable_by_key(|&(point, ..)| point);

    let tail = (1.0 - options.level) / 2.0;
    let mut values = vec![0.0; options.resamples];
    let mut ranked = values.clone();
    let mut band = Vec::with_capacity(points);
    let mut ends = (0.0, 0.0);
    for changes in changes.chunk_by(|a, b| a.0 == b.0).take_while(|_| !interrupt.is_requested()) {
        band.resize(changes[0].0, ends);
        for &(_, resample, value) in changes {
            replace_in_order(&mut ranked, std::mem::replace(&mut values[resample], value), value);
        }
        ends = (quantile(&ranked, tail), quantile(&ranked, 1.0 - tail));
    }
    band.resize(points, ends);
    band
}

/// Allows for clusters, if there are any, within the `limits` of a mean.
fn widen<Y: Outcome>(
    ends: &mut [(f64, f64)],
    rows: &Predictions<Y>,
    curve: &[CurvePoint],
    band: Band,
    [least, most]: [f64; 2],
) {
    let Some(clusters) = rows.clusters else { return };
    let edges = Edges::of_equal_weight(rows, (rows.values.len() as f64).cbrt().ceil() as usize);
    let squares = edges.squared_residuals(rows, clusters).into_iter().fold([0.0; 2], add);
    let more = design_effect(squares).sqrt() - 1.0;
    for ((lower, upper), point) in ends.iter_mut().zip(curve) {
        *lower = (*lower - more * (band.centre(point) - *lower).max(0.0)).max(least);
        *upper = (*upper + more * (*upper - band.centre(point)).max(0.0)).min(most);
    }
}

/// Labels redrawn at a rate of 0 or 1 never vary, which would close the band on that `certainty`.
/// There it ends at the `exact` binomial limit for the effective rows that are at least as far from
/// it, or at the band's next open end if that is nearer. Each end comes with its `Σ w` and `Σ w²`.
fn open_up<'a>(
    ends: impl Iterator<Item = (&'a mut f64, &'a [f64; 2])>,
    certainty: f64,
    exact: impl Fn(f64) -> f64,
) {
    let mut ends = ends.peekable();
    let closed: Vec<_> =
        std::iter::from_fn(|| ends.next_if(|(end, _)| **end == certainty)).collect();
    let next = ends.next().map_or(1.0 - certainty, |(end, _)| *end);
    let mut sums = [0.0; 2];
    for (end, &moments) in closed.into_iter().rev() {
        sums = add(sums, moments);
        let rows = (sums[0] * sums[0] / sums[1]).max(1.0);
        *end = exact(rows).clamp(certainty.min(next), certainty.max(next));
    }
}

/// What to draw, and how many of those belong to each point. A row draws a label for each row that
/// it stands for, with the weight that it would have as a non-event.
fn draws(rows: &Predictions<bool>, event_factor: f64) -> (Vec<Draws>, Vec<usize>) {
    let heaviest =
        rows.weights.weights.into_iter().flatten().copied().reduce(f64::max).unwrap_or(1.0);
    let of_row = |row: usize| {
        let weight = rows.weights.weight(row) / heaviest;
        let weight = weight / if rows.outcomes[row] { event_factor } else { 1.0 };
        // Rounded, so that weights which differ only by that division are drawn together.
        let weight = f64::from_bits((weight.to_bits() + (1 << 19)) & (u64::MAX << 20));
        let count = rows.weights.count(row);
        let labels = count.round().max(1.0);
        Draws { labels: labels as u64, share: weight * (count / labels) }
    };
    let of_part = |cases: &mut [Case<Draws>]| {
        let mut draws = Vec::new();
        let pool = |ties: &mut [Case<Draws>]| {
            let start = draws.len();
            ties.sort_unstable_by(|a, b| a.value.share.total_cmp(&b.value.share));
            for equal in ties.chunk_by(|a, b| a.value.share == b.value.share) {
                let labels = equal.iter().map(|case| case.value.labels).sum();
                draws.push(Draws { labels, ..equal[0].value });
            }
            draws.len() - start
        };
        let lengths: Vec<usize> = cases.chunk_by_mut(Case::ties).map(pool).collect();
        (draws, lengths)
    };
    let (draws, lengths): (Vec<_>, Vec<_>) =
        in_parts(rows.values, of_row, of_part).into_iter().unzip();
    (draws.concat(), lengths.concat())
}

fn replace_in_order(ranked: &mut [f64], old: f64, new: f64) {
    let (from, to) = (
        ranked.partition_point(|&value| value < old),
        ranked.partition_point(|&value| value < new),
    );
    if to > from {
        ranked.copy_within(from + 1..to, from);
        ranked[to - 1] = new;
    } else {
        ranked.copy_within(to..from, to + 1);
        ranked[to] = new;
    }
}

/// Interpolates linearly, as NumPy and R do by default.
fn quantile(ranked: &[f64], level: f64) -> f64 {
    let position = level * (ranked.len() - 1) as f64;
    let low = ranked[position as usize];
    between(low, ranked.get(position as usize + 1).copied().unwrap_or(low), position.fract())
}
