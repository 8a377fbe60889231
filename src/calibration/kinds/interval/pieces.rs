//! An end of an interval, as straight pieces over the scores.

use crate::calibration::fit::steps::{Start, rank};
use crate::calibration::float::first_where;

/// From a score on, the end is `intercept + slope * score`. The first piece starts at -inf.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Piece {
    pub from: f64,
    pub intercept: f64,
    pub slope: f64,
}

impl Start for Piece {
    fn start(&self) -> f64 {
        self.from
    }
}

/// Evaluates a piece. A level one ignores an infinite score, whose product with 0 would be NaN.
#[inline(always)]
pub fn on_line(intercept: f64, slope: f64, score: f64) -> f64 {
    intercept + slope * if slope == 0.0 && !score.is_nan() { 0.0 } else { score }
}

/// Skips the pieces that end before a score, so that the first one left holds it.
pub fn starting_at(pieces: &[Piece], score: f64) -> &[Piece] {
    &pieces[rank(pieces, score) - 1..]
}

/// Makes the `pieces` follow the `next` ones from a score on.
pub fn continue_with(pieces: &mut Vec<Piece>, from: f64, next: &[Piece]) {
    for &piece in starting_at(next, from) {
        let from = piece.from.max(from);
        if from < f64::INFINITY {
            pieces.truncate(pieces.partition_point(|piece| piece.from < from));
            pieces.push(Piece { from, ..piece });
        }
    }
}

/// Replaces the parts beyond the bounds by level pieces, so that no row needs clipping.
pub fn clipped(pieces: &[Piece], a: f64, b: f64) -> Vec<Piece> {
    let mut kept: Vec<Piece> = Vec::with_capacity(pieces.len());
    for (at, &piece) in pieces.iter().enumerate() {
        let last = pieces.get(at + 1).map_or(f64::INFINITY, |next| next.from.next_down());
        let value = |score| on_line(piece.intercept, piece.slope, score);
        let starts = [
            (value(piece.from) < a).then_some(piece.from),
            first_where(piece.from, last, |score| value(score) >= a),
            first_where(piece.from, last, |score| value(score) > b),
        ];
        for (from, (intercept, slope)) in
            starts.into_iter().zip([(a, 0.0), (piece.intercept, piece.slope), (b, 0.0)])
        {
            let Some(from) = from else { continue };
            kept.pop_if(|last| last.from == from);
            kept.push(Piece { from, intercept, slope });
        }
    }
    kept.dedup_by_key(|piece| (piece.intercept, piece.slope));
    kept
}
