//! The CORP reliability curve and the score decomposition that it gives.

use rayon::prelude::*;

use super::Loss;
use crate::calibration::fit::blocks::blocks;
use crate::calibration::rows::{MIN_PARALLEL_FIT, Rows};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CurvePoint {
    pub probability: f64,
    pub estimate: f64,
    pub weight: f64,
}

/// The isotonic fit of the labels at each distinct probability.
pub fn curve(rows: Rows) -> Vec<CurvePoint> {
    let blocks = blocks(rows);
    let mut block = 0;
    let points = rows.pooled().into_iter().map(|point| {
        block += usize::from(point.score > blocks[block].high);
        CurvePoint { probability: point.score, estimate: blocks[block].rate, weight: point.weight }
    });
    points.collect()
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
    // Fixed chunks, so that the sum does not depend on the number of threads.
    let chunk_loss = |(chunk, scores): (usize, &[f64])| -> f64 {
        let numbered = (chunk * MIN_PARALLEL_FIT..).zip(scores);
        numbered.map(|(row, &p)| rows.weight(row) * loss.binary(p, rows.events[row])).sum()
    };
    let losses: Vec<f64> =
        rows.scores.par_chunks(MIN_PARALLEL_FIT).enumerate().map(chunk_loss).collect();
    let score = losses.iter().sum::<f64>() / rows.total_weight();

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
