//! Stray scores, which would choose the slope of an end if they had a say.
//!
//! Among the `n + 1` scores, set aside the `k` lowest and highest. A score is a stray if it lies
//! further from the others than twice their range. Strays are left out, and each counts as a miss.
//! The rule treats all `n + 1` rows alike, so the guarantee holds. But which rows are strays then
//! depends on the new score. This is the project's own method.

use super::quantile::Misses;
use super::tail::{Candidates, Units};
use crate::calibration::fit::steps::mirrored;
use crate::calibration::float::first_where;
use crate::calibration::rows::OutcomeRows;

const REACH: f64 = 2.0;

/// The scores beyond which rows are strays.
pub type Fences = [f64; 2];

/// Lists the fences that hold from each new score on, or nothing if no row is ever a stray. `ends`
/// are the lowest and highest score.
pub fn fences(rows: OutcomeRows, ends: [f64; 2], misses: Misses) -> Option<Vec<(f64, Fences)>> {
    // One miss must be left when both ends have all their strays.
    let k = (misses.rows + 1).div_ceil(100).min((misses.allowed - 1) / 2);
    let ranked = |rank: u64| {
        let scores = OutcomeRows { outcomes: rows.scores, ..rows };
        let end =
            |sign: f64| sign * Candidates::new(scores, sign, Units::NONE).tail(0.0, rank).intercept;
        [end(-1.0), end(1.0)]
    };
    let inner = (k > 0).then(|| ranked(k + 1))?;
    let narrowest = around(inner);
    if ends.iter().all(|&end| is_within(narrowest, end)) {
        return None;
    }
    let far =
        Vec::from_iter(rows.scores.iter().copied().filter(|&score| !is_within(narrowest, score)));
    let outer = ranked(k);
    // A new score beyond the inner ones widens the fences, until it is set aside itself.
    let outwards = |side: usize, sign: f64| {
        let at = |score: f64| {
            let mut inner = inner;
            inner[side] = sign * score;
            around(inner)
        };
        let strays = |score: f64| {
            let fences = at(score);
            far.iter().filter(|&&far| !is_within(fences, far)).count()
        };
        let next = |&score: &f64| {
            let before = strays(score);
            first_where(score, sign * outer[side], |score| strays(score) < before)
        };
        let changes = std::iter::successors(next(&(sign * inner[side])), next);
        let changes = changes.map(|score| (score, at(score)));
        Vec::from_iter([(f64::NEG_INFINITY, narrowest)].into_iter().chain(changes))
    };
    Some(mirrored(&outwards(0, -1.0)).chain(outwards(1, 1.0).into_iter().skip(1)).collect())
}

pub fn is_within([low, high]: Fences, score: f64) -> bool {
    low <= score && score <= high
}

/// Sets fences around a range. They are rounded outwards, so that few new scores move them past a
/// row.
fn around([low, high]: [f64; 2]) -> Fences {
    let range = high - low;
    let exact = [low - REACH * range, high + REACH * range];
    let grid = f64::from_bits(range.to_bits() & u64::MAX << 52) / 2.0;
    match range.is_normal() {
        true => [(exact[0] / grid).floor() * grid, (exact[1] / grid).ceil() * grid],
        false => exact,
    }
}
