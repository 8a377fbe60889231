//! One end of an interval: full conformal quantile regression on a line, whose slope is from a
//! grid (compare Gibbs, Cherian and Candès, 2025).
//!
//! For a tail `t`, let `m = ⌊t (n + 1)⌋`. For each slope `b`, the intercept `c` is the `m`-th
//! largest of `outcome - b score`, and the loss `L` is `Σ max(e, 0) - t e` over the rows' excesses
//! `e` above that line. A row above the line with the largest `(1 - t) (c + b x) - L` at its score
//! `x` is also above the line of least loss through all `n + 1` rows, and at most `m` rows are.
//!
//! That choice is concave in `b`, so bisection finds every slope that scores near the rows choose.
//! Among those, a score takes the largest `c + b x - L`, whose line is no lower. Further out it
//! takes the next slope that was tried, whose line is no lower either.

use super::pieces::{Piece, continue_with};
use super::tail::{Candidates, RowSums, Tail, Units};
use crate::calibration::interrupt::Interrupt;
use crate::calibration::mass::FixedPoint;
use crate::calibration::rows::OutcomeRows;

const STEEPEST: f64 = 3.0;
/// Far from the rows, each line serves scores up to this many times as far as the one before.
const LADDER: f64 = 4.0;
/// Lifts a line above what rounding could take from it, so that tied outcomes stay inside.
const MARGIN: f64 = 1.0 / (1u64 << 48) as f64;

/// Among the `rows` and one new row, `allowed` may lie above the end.
#[derive(Clone, Copy)]
pub struct Misses {
    pub rows: u64,
    pub allowed: u64,
    /// The share that may miss, before rounding.
    pub tail: f64,
}

/// The line of one slope. Scores are positions in the fixed point of its [`Units`].
struct QuantileLine {
    tail: Tail,
    /// Its `c - L`, but for a term that all slopes share.
    merit: f64,
    /// A score that chooses this line. It rises with the slope.
    pivot: f64,
}

struct SlopeSearch {
    misses: Misses,
    units: Units,
    all: RowSums,
    /// The distance from the lowest score to the highest.
    range: f64,
    /// That distance in fixed point.
    width: f64,
    /// The distance between the slopes of the grid.
    step: f64,
    interrupt: Interrupt,
}

/// Fits the high end of the `rows` times the `sign`, whose scores then run from `lowest` to
/// `highest`.
pub fn high_end(
    rows: OutcomeRows,
    sign: f64,
    [lowest, highest]: [f64; 2],
    misses: Misses,
    interrupt: Interrupt,
) -> Vec<Piece> {
    let (largest, m) = (highest.max(-lowest), misses.allowed as f64);
    // An outcome that lies beyond every line adds the same loss to each, so clipping it keeps the
    // digits of the others.
    let mut candidates = Candidates::new(rows, sign, Units::NONE);
    let middle = candidates.tail(1.0, misses.allowed).intercept;
    let clip = |side: f64| (middle + side * 2.0 * STEEPEST * largest).clamp(f64::MIN, f64::MAX);
    let outcomes = (clip(-1.0), clip(1.0));
    let scale = FixedPoint::fitting(outcomes.1.max(-outcomes.0), 48);
    let units = Units { scale, origin: lowest, outcomes };
    candidates.units = units;

    let steps = ((16.0 * m.sqrt()).ceil() as u64).max(64).next_power_of_two() as f64;
    let search = SlopeSearch {
        misses,
        units,
        all: candidates.sums(),
        range: highest - lowest,
        width: units.position(highest) as f64,
        step: steps.recip(),
        interrupt,
    };
    let tilt = (m * steps / 10.0).floor() / steps;
    let [flattest, middle, steepest] = [(1.0 - tilt).max(0.0), 1.0, (1.0 + tilt).min(STEEPEST)]
        .map(|slope| search.line(&candidates, slope));
    let mut lines = vec![flattest];
    search.extend(&mut lines, middle, &candidates);
    search.extend(&mut lines, steepest, &candidates);
    search.pieces(&lines, largest)
}

impl SlopeSearch {
    fn line(&self, candidates: &Candidates, slope: f64) -> QuantileLine {
        let tail @ Tail { intercept, above, tied, .. } =
            candidates.tail(slope, self.misses.allowed);
        let Units { scale, origin, .. } = self.units;
        let (t, n) = (self.misses.tail, self.misses.rows as f64);
        let (at_origin, leverage) = (
            scale.apply(intercept) + slope * scale.apply(origin),
            above.scores as f64 - t * self.all.scores as f64,
        );
        // The rows on the line share what those above it leave of the misses.
        let left_over = t * (n + 1.0) - 1.0 - above.rows as f64;
        QuantileLine {
            tail,
            merit: at_origin * (t - left_over) - above.outcomes as f64 + slope * leverage,
            pivot: -(leverage + left_over * (tied.scores as f64 / tied.rows as f64)) / (1.0 - t),
        }
    }

    /// Measures how far a line's pivot is from the middle of the scores.
    fn offset(&self, line: &QuantileLine) -> f64 {
        line.pivot - self.width / 2.0
    }

    /// Scores within this offset get the very line that they choose.
    fn near(&self) -> f64 {
        1.5 * self.width
    }

    /// Adds the lines that matter after the last of the `lines`, and then the `right` one.
    fn extend(&self, lines: &mut Vec<QuantileLine>, right: QuantileLine, candidates: &Candidates) {
        let left = &lines[lines.len() - 1];
        let (from, to) = (self.offset(left), self.offset(&right));
        let is_fine = (from > self.near() && to <= LADDER * from)
            || (to < -self.near() && from >= LADDER * to);
        let steps = (right.tail.slope - left.tail.slope) / self.step;
        if steps < 2.0 || from >= to || is_fine || self.interrupt.is_requested() {
            return lines.push(right);
        }
        let narrowed = candidates.between([&left.tail, &right.tail], self.range);
        let candidates = narrowed.as_ref().unwrap_or(candidates);
        let middle = self.line(candidates, left.tail.slope + (steps / 2.0).floor() * self.step);
        self.extend(lines, middle, candidates);
        self.extend(lines, right, candidates);
    }

    /// Joins the lines into pieces. No score of the rows is larger in size than `largest`.
    fn pieces(&self, lines: &[QuantileLine], largest: f64) -> Vec<Piece> {
        let Units { scale, origin, .. } = self.units;
        let score = |position: f64| scale.undo(position + scale.apply(origin));
        let piece = |from: f64, line: &QuantileLine| {
            let Tail { intercept, slope, .. } = line.tail;
            let margin = MARGIN * intercept.abs() + MARGIN * slope * largest;
            Piece { from, intercept: (intercept + margin).min(f64::MAX), slope }
        };
        let first = lines.iter().rposition(|line| self.offset(line) < -self.near());
        let beyond = |&at: &usize| self.offset(&lines[at]) > self.near();
        let last = (first.unwrap_or(0)..lines.len()).find(beyond).unwrap_or(lines.len() - 1);
        let start = |at: Option<usize>| match at {
            Some(at) => score(lines[at].pivot).next_up(),
            None => f64::NEG_INFINITY,
        };

        let mut pieces = Vec::new();
        for (at, line) in lines[..first.unwrap_or(0)].iter().enumerate() {
            let from = start(Some(at).filter(|&at| at > 0));
            continue_with(&mut pieces, from, &[piece(f64::NEG_INFINITY, line)]);
        }
        let near = envelope(&lines[first.unwrap_or(0)..=last]);
        let near = Vec::from_iter(near.into_iter().map(|(from, line)| piece(score(from), line)));
        continue_with(&mut pieces, start(first.filter(|&at| at > 0)), &near);
        for pair in lines[last..].windows(2) {
            continue_with(&mut pieces, score(pair[0].pivot), &[piece(f64::NEG_INFINITY, &pair[1])]);
        }
        pieces
    }
}

/// Finds the position from which each line has the largest `c + b x - L`. The slopes must rise.
fn envelope(lines: &[QuantileLine]) -> Vec<(f64, &QuantileLine)> {
    let mut kept: Vec<(f64, &QuantileLine)> = Vec::with_capacity(lines.len());
    for line in lines {
        let mut from = f64::NEG_INFINITY;
        while let Some(&(start, last)) = kept.last() {
            from = (last.merit - line.merit) / (line.tail.slope - last.tail.slope);
            if from > start {
                break;
            }
            kept.pop();
        }
        kept.push((from, line));
    }
    kept
}
