//! The entry of a table, which gives a range of scores their bounds and value.

use crate::calibration::fit::steps::Span;

/// What a table gives for a range of scores: the lower and upper bound, and the intercept and
/// slope of the value. A kind with a rule of its own may keep any four numbers there.
#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
pub struct Entry(pub [f64; 4]);

impl Entry {
    pub const NAN: Self = Self([f64::NAN; 4]);

    pub(super) fn flat(span: Span, value: f64) -> Self {
        Self([span.lower, span.upper, value, 0.0])
    }

    /// Draws a line from `start` at the span's first score towards `end` at the score `to`. It is
    /// flat if rounding would take it outside those two.
    pub(super) fn line(span: Span, start: f64, to: f64, end: f64) -> Self {
        let from = span.from;
        // Both ends move inwards by the most that rounding can move them out.
        let steepness = (end - start) / (to - from);
        let slack =
            |score: f64, value: f64| 4.0 * f64::EPSILON * ((steepness * score).abs() + value.abs());
        let first = start + slack(from, start);
        let slope = (end - slack(from, start) - slack(to, end) - first) / (to - from);
        let line = Self([span.lower, span.upper, first - slope * from, slope]);
        let holds = slope > 0.0 && line.at(from)[2] >= start && line.at(to.next_down())[2] <= end;
        if holds { line } else { Self::flat(span, start) }
    }

    /// Gives the same line over negated scores.
    pub(super) fn mirrored(self) -> Self {
        let [lower, upper, intercept, slope] = self.0;
        Self([lower, upper, intercept, 0.0 - slope])
    }

    /// Evaluates the exact bounds and the value at a score.
    #[inline(always)]
    pub fn at(&self, score: f64) -> [f64; 3] {
        let [lower, upper, intercept, slope] = self.0;
        [lower, upper, intercept + slope * finite(score)]
    }
}

/// Clamps to the finite floats. Unlike `f64::clamp`, it takes one instruction for each end.
#[inline(always)]
fn finite(score: f64) -> f64 {
    let score = if score > f64::MIN { score } else { f64::MIN };
    if score < f64::MAX { score } else { f64::MAX }
}

/// Stretches the bounds to reach the value, since an estimate may leave its exact bounds.
#[inline(always)]
pub fn stretched([lower, upper, value]: [f64; 3]) -> [f64; 3] {
    [if value < lower { value } else { lower }, if value > upper { value } else { upper }, value]
}
