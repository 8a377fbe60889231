//! The CORP reliability curve and the score decomposition that it gives.
//!
//! The curve is the isotonic fit of the outcomes on the predictions. With `S` a mean loss,
//! `S(model) = [S(model) - S(curve)] - [S(rate) - S(curve)] + S(rate)`: miscalibration,
//! discrimination and uncertainty (Dimitriadis, Gneiting and Jordan, 2021).

use super::Loss;
use crate::calibration::fit::blocks::blocks;
use crate::calibration::rows::{Case, Rows};
use crate::calibration::sort::in_parts;
use crate::calibration::sums::{Predictions, add};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CurvePoint {
    pub prediction: f64,
    pub estimate: f64,
    pub weight: f64,
}

/// The isotonic fit of the labels at each distinct probability.
pub fn curve(rows: Rows) -> Vec<CurvePoint> {
    let blocks = blocks(rows);
    let mut block = 0;
    let points = rows.pooled_totals().into_iter().map(|point| {
        block += usize::from(point.score > blocks[block].high);
        CurvePoint { prediction: point.score, estimate: blocks[block].rate, weight: point.weight }
    });
    points.collect()
}

/// Neighbours that share one value of an isotonic fit.
#[derive(Clone, Copy)]
pub struct Pool {
    pub start: usize,
    pub weight: f64,
    pub mean: f64,
}

/// Pools adjacent violators (Ayer and others, 1955) among points of a weight and a weighted total.
pub fn pools(points: impl Iterator<Item = [f64; 2]>) -> Vec<Pool> {
    let mut pools: Vec<(usize, [f64; 2])> = Vec::new();
    for (mut start, mut sums) in points.enumerate() {
        // A point that is too light to have a mean joins its neighbour.
        let is_above = |last: [f64; 2], next: [f64; 2]| last[1] * next[0] >= next[1] * last[0];
        while let Some((first, last)) = pools.pop_if(|(_, last)| is_above(*last, sums)) {
            (start, sums) = (first, add(last, sums));
        }
        pools.push((start, sums));
    }
    let pool =
        |(start, [weight, total]): (usize, [f64; 2])| Pool { start, weight, mean: total / weight };
    pools.into_iter().map(pool).collect()
}

/// Each distinct prediction with its weight and the weighted total of its amounts, both scaled.
fn points(rows: &Predictions<f64>) -> Vec<(f64, [f64; 2])> {
    let scale = rows.value_scale();
    let sums = |at: usize| {
        let row = rows.row(at).scaled(scale);
        rows.counted(at, [row.weight, row.weight * row.outcome])
    };
    let point = |ties: &[Case<[f64; 2]>]| {
        (ties[0].score(), ties.iter().map(|case| case.value).fold([0.0; 2], add))
    };
    in_parts(rows.values, sums, |part| Vec::from_iter(part.chunk_by(Case::ties).map(point)))
        .concat()
}

/// The isotonic fit of the amounts at each distinct prediction.
pub fn curve_of_amounts(rows: Predictions<f64>) -> Vec<CurvePoint> {
    let (points, scale) = (points(&rows), rows.value_scale());
    let (pools, mut pool) = (pools(points.iter().map(|point| point.1)), 0);
    let point = |(at, (prediction, [weight, _])): (usize, (f64, [f64; 2]))| {
        pool += usize::from(pools.get(pool + 1).is_some_and(|next| next.start == at));
        CurvePoint {
            prediction,
            estimate: scale.undo(pools[pool].mean),
            weight: rows.weight_scale.undo(weight),
        }
    };
    points.into_iter().enumerate().map(point).collect()
}

/// `score = miscalibration - discrimination + uncertainty`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Decomposition {
    pub score: f64,
    pub miscalibration: f64,
    pub discrimination: f64,
    pub uncertainty: f64,
}

pub fn decompose(rows: Rows, loss: Loss) -> Decomposition {
    let [total, weight] = Predictions::from(rows)
        .sums(|row| [row.weight * loss.binary(row.prediction, row.outcome > 0.0), row.weight]);
    let score = total / weight;

    let blocks = blocks(rows);
    let recalibrated: f64 = blocks.iter().map(|block| block.share * loss.entropy(block.rate)).sum();
    let rate: f64 = blocks.iter().map(|block| block.share * block.rate).sum();
    let uncertainty = loss.entropy(rate.min(1.0));
    // Neither difference can be negative but by rounding.
    Decomposition {
        score,
        miscalibration: (score - recalibrated).max(0.0),
        discrimination: (uncertainty - recalibrated).max(0.0),
        uncertainty,
    }
}

/// Splits the mean squared error. The discrimination is then the variance of the curve.
pub fn decompose_amounts(rows: Predictions<f64>) -> Decomposition {
    let scale = rows.value_scale();
    let [weight, total] = rows.sums(move |row| [row.weight, row.weight * scale.apply(row.outcome)]);
    let mean = total / weight;
    let [score, uncertainty] = rows.sums(move |row| {
        let row = row.scaled(scale);
        [row.prediction, mean].map(|centre| row.weight * (row.outcome - centre).powi(2))
    });
    let pools = pools(points(&rows).into_iter().map(|point| point.1));
    let discrimination: f64 =
        pools.iter().map(|pool| pool.weight * (pool.mean - mean).powi(2)).sum();
    let miscalibration = (score - uncertainty + discrimination).max(0.0);
    let [score, miscalibration, discrimination, uncertainty] =
        [score, miscalibration, discrimination, uncertainty]
            .map(|sum| scale.undo(scale.undo(sum / weight)));
    Decomposition { score, miscalibration, discrimination, uncertainty }
}
